from datetime import datetime
from typing import Any

from pydantic import Field

from thebus.core.base.models import Model
from thebus.core.bus.catalog.models import (
    LeaseSeconds,
    MaxAttempts,
    RetentionDays,
    RetryPolicy,
)


class Topic(Model):
    name: str
    retention: str = Field(examples=["30 days"])
    retention_days: RetentionDays
    messages: int
    """How many are stored."""
    created_at: datetime
    payload_schema: dict[str, Any] | None = Field(None, alias="schema")
    """Present only if the topic has one."""


class Queue(Model):
    ready: int
    """Waiting, whether due, delayed or behind their ordering key."""
    inflight: int
    """Under a live lease."""
    done: int
    """Acked, or dropped by an admin."""
    dead: int
    """Out of attempts."""


class Subscription(Model):
    name: str
    topic: str
    mode: str
    """`pull` or `push`."""
    max_attempts: MaxAttempts
    lease_seconds: LeaseSeconds
    retry: RetryPolicy | None = None
    filter: dict[str, Any] | None = None
    """Present only if the subscription has one."""
    paused: bool
    endpoint_url: str | None = None
    """For push; shown without credentials."""
    push_timeout_seconds: int | None = None
    """For push."""
    max_concurrency: int | None = None
    """For push."""
    created_at: datetime
    queue: Queue
    oldest_ready_seconds: int
    """How long the oldest in `ready` has been due."""


class SubscriptionMetrics(Queue):
    subscription: str
    topic: str
    mode: str
    """`pull` or `push`."""
    oldest_ready_seconds: int
    """How long the oldest in `ready` has been due. This is the one to alert on."""
    oldest_lease_seconds: int
    """The age of the oldest live lease."""


class TopicMetrics(Model):
    topic: str
    messages: int
    """How many are stored."""
    bytes: int
    """Of payloads, headers and keys, before compression."""
    oldest_seconds: int
    """The age of the oldest stored message."""
    pinned_by: list[str]
    """Subscriptions with unfinished or dead deliveries, whose messages retention spares."""


class Totals(Model):
    topics: int
    subscriptions: int
    messages: int
    ready: int
    inflight: int
    dead: int


class DatabaseMetrics(Model):
    oldest_snapshot_seconds: int
    """The age of the oldest transaction that holds back vacuum."""
    disk_free_bytes: int | None = None
    """For the embedded database."""


class Metrics(Model):
    totals: Totals
    subscriptions: list[SubscriptionMetrics]
    internal: list[SubscriptionMetrics]
    """The bus's own subscriptions, for contacts, triggers and dispatch."""
    topics: list[TopicMetrics]
    database: DatabaseMetrics
