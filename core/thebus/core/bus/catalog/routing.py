"""What publishing needs to know of each topic, cached.

The cache needs no expiry: each publish checks its version under the topic's lock.
"""

from dataclasses import dataclass

from sqlmodel import col, select

from thebus.core.base.database import Database
from thebus.core.bus.catalog.filters import Filter
from thebus.core.bus.catalog.lookup import find_topic
from thebus.core.bus.catalog.schemas import PayloadCheck
from thebus.core.bus.catalog.tables import SubscriptionRow


@dataclass(frozen=True, eq=False)
class Routing:
    name: str
    topic_id: int
    version: int
    payloads: PayloadCheck
    unfiltered: int
    """How many subscriptions take every message."""
    filters: dict[int, Filter]
    """The others, by id."""


class Routings:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._cache: dict[str, Routing] = {}

    async def of(self, name: str) -> Routing:
        if name not in self._cache:
            async with self._db.turn((self, name)):
                if name not in self._cache:
                    self._cache[name] = await self._load(name)
        return self._cache[name]

    def forget(self, routing: Routing) -> None:
        if self._cache.get(routing.name) is routing:
            del self._cache[routing.name]

    async def is_current(self, routing: Routing) -> bool:
        same = "select from thebus.topics where id = $1 and version = $2"
        return len(await self._db.fetch(same, routing.topic_id, routing.version)) == 1

    async def _load(self, name: str) -> Routing:
        async with self._db.transaction() as session:
            # The version is read first, so a change between the two reads shows as stale.
            topic = await find_topic(session, name)
            query = select(SubscriptionRow).where(col(SubscriptionRow.topic_id) == topic.id)
            subscriptions = (await session.exec(query)).all()
        filters = {s.id: Filter(s.filter) for s in subscriptions if s.filter is not None}
        check = PayloadCheck(topic.payload_schema)
        unfiltered = len(subscriptions) - len(filters)
        return Routing(name, topic.id, topic.version, check, unfiltered, filters)
