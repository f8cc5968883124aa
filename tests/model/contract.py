"""What the bus promises, in memory and with no thought for speed. Times are whole seconds."""

from dataclasses import dataclass, field


@dataclass
class Message:
    id: int
    payload: bytes
    region: str
    key: str | None
    idempotency_key: str | None
    published_at: int
    routed_to: set
    rejected_by: set


@dataclass(eq=False)
class Lease:
    deadline: int


@dataclass
class Delivery:
    message: Message
    due_at: int
    visible_at: int
    attempts: int = 0
    lease: Lease | None = None

    def is_live(self, now):
        return self.lease is not None and now < self.lease.deadline


@dataclass
class Subscription:
    name: str
    max_attempts: int
    lease_seconds: int
    retry_seconds: int = 0
    region: str | None = None
    paused: bool = False
    # By message id, in the order of joining, which is each key's order of delivery.
    pending: dict = field(default_factory=dict)
    # Attempts and last error, by message id.
    dead: dict = field(default_factory=dict)
    done: set = field(default_factory=set)

    def accepts(self, region):
        return self.region in (None, region)

    def admit(self, message, due_at):
        self.done.discard(message.id)
        self.dead.pop(message.id, None)
        self.pending[message.id] = Delivery(message, due_at, visible_at=due_at)

    def eligible(self, now):
        ids, held_keys = set(), set()
        for id_, delivery in self.pending.items():
            key = delivery.message.key
            if key not in held_keys and not delivery.lease and delivery.visible_at <= now:
                ids.add(id_)
            if key:
                held_keys.add(key)
        return set() if self.paused else ids

    def lease(self, id_, now):
        delivery = self.pending[id_]
        delivery.attempts += 1
        delivery.lease = Lease(now + self.lease_seconds)
        return delivery

    def held(self, leases, now):
        return [d for d in self.pending.values() if d.lease in leases and d.is_live(now)]

    def ack(self, delivery):
        del self.pending[delivery.message.id]
        self.done.add(delivery.message.id)

    def nack(self, delivery, now, delay, error):
        delivery.lease = None
        delivery.visible_at = now + (self.retry_seconds if delay is None else delay)
        if delivery.attempts >= self.max_attempts:
            del self.pending[delivery.message.id]
            self.dead[delivery.message.id] = (delivery.attempts, error)

    def hand_back(self, delivery):
        delivery.lease = None
        delivery.attempts -= 1

    def lapsed(self, now):
        return [d for d in self.pending.values() if d.lease and not d.is_live(now)]

    def discard(self, id_):
        del self.dead[id_]
        self.done.add(id_)

    def purge(self):
        self.done.update(self.pending)
        self.pending.clear()

    def counters(self, now):
        ready = [d for d in self.pending.values() if not d.is_live(now)]
        return {
            "ready": len(ready),
            "inflight": len(self.pending) - len(ready),
            "done": len(self.done),
            "dead": len(self.dead),
            "oldest": max([0, *(now - d.due_at for d in ready)]),
        }


@dataclass
class Topic:
    now: int = 0
    messages: dict = field(default_factory=dict)
    subscriptions: dict = field(default_factory=dict)

    def first_use(self, idempotency_key):
        uses = (m for m in self.messages.values() if m.idempotency_key == idempotency_key)
        return next(uses, None) if idempotency_key else None

    def publish(self, id_, payload, region, key, idempotency_key, delay):
        routed_to = {name for name, s in self.subscriptions.items() if s.accepts(region)}
        rejected_by = self.subscriptions.keys() - routed_to
        message = self.messages[id_] = Message(
            id_, payload, region, key, idempotency_key, self.now, routed_to, rejected_by
        )
        for name in routed_to:
            self.subscriptions[name].admit(message, self.now + delay)
        return message

    def expire(self):
        for subscription in self.subscriptions.values():
            for delivery in subscription.lapsed(self.now):
                subscription.nack(delivery, self.now, None, "expired")

    def replayable(self, subscription):
        return [
            message
            for message in self.messages.values()
            if message.id not in subscription.pending
            and subscription.accepts(message.region)
            and subscription.name not in message.rejected_by
        ]

    def removable(self, before):
        needed = {id_ for s in self.subscriptions.values() for id_ in (*s.pending, *s.dead)}
        return {m.id for m in self.messages.values() if m.published_at < before} - needed

    def remove(self, ids):
        for id_ in ids:
            del self.messages[id_]
