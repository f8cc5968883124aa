"""For statements that take `thebus.lock_notifications` outside any batcher."""

import asyncpg

from thebus.core.base.database import Database


async def in_turn(db: Database, sql: str, *arguments: object) -> asyncpg.Record:
    """One at a time, or a burst of them would wait for the lock on every connection."""
    async with db.turn("notifications"):
        return await db.row(sql, *arguments)
