"""Enqueues a kind for each matching event on its topic."""

from uuid import UUID, uuid5

from thebus.core.base.errors import InvalidError, TemplateMissingError
from thebus.core.base.names import OUTCOMES_TOPIC, RESERVED
from thebus.core.bus.catalog.filters import MISSING, Subject, parse_path
from thebus.core.bus.consumer.handling import DONE, Terms, dead
from thebus.core.bus.deliveries.settling import Outcome
from thebus.core.bus.messages.history import Message
from thebus.core.notifications.enqueue.enqueuer import Enqueuer
from thebus.core.notifications.kinds.library import Library

PREFIX = f"{RESERVED}trigger."
SERVICE = f"{RESERVED}triggers"  # no token can have it
NAMESPACE = UUID("6f0f6b0e-6d1c-4a53-9a5e-0b7a3c1d52e4")
# Ends the key of whatever an outcome has triggered. Its own outcome triggers nothing, or else one
# notification could set off others for ever.
ECHO = "ec40ec40ec40"


class Triggers:
    def __init__(self, library: Library, enqueuer: Enqueuer) -> None:
        self._library = library
        self._enqueuer = enqueuer

    async def take_event(self, terms: Terms, attempt: int, message: Message) -> Outcome:
        kind = await self._library.named(terms.name.removeprefix(PREFIX))
        if not (kind and kind.recipients_path):
            return DONE  # the trigger has just been removed
        event = Subject(message.headers, message.payload)
        # The same on every attempt and after a replay, so nobody is notified twice.
        key = uuid5(NAMESPACE, f"{kind.name} {message.id}")
        if terms.topic == OUTCOMES_TOPIC:
            if str(event.value(parse_path("payload.sourceMessageId"))).endswith(ECHO):
                return DONE
            key = UUID(key.hex[: -len(ECHO)] + ECHO)
        people = event.value(parse_path(kind.recipients_path))
        if people is MISSING:
            return dead(f"the event has no {kind.recipients_path}")
        if people == []:
            return DONE
        try:
            fields = {
                "kind": kind.name,
                "recipientUserIds": people if isinstance(people, list) else [people],
                "payload": message.payload,
            }
            await self._enqueuer.accept(SERVICE, key, fields, message.traceparent)
        except (InvalidError, TemplateMissingError) as error:
            return dead(str(error))
        return DONE
