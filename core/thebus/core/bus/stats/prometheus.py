"""The metrics in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from thebus.core.base.models import Model
from thebus.core.bus.stats.models import (
    DatabaseMetrics,
    Metrics,
    SubscriptionMetrics,
    TopicMetrics,
)


@dataclass
class Snapshot:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def bus_gauges(metrics: Metrics) -> Iterator[Metric]:
    queues, labels = metrics.subscriptions + metrics.internal, ["subscription", "topic", "mode"]
    yield from gauges("subscription", SubscriptionMetrics, queues, labels)
    yield from gauges("topic", TopicMetrics, metrics.topics, ["topic"])
    yield from gauges("database", DatabaseMetrics, [metrics.database], [])


def gauges(
    prefix: str, kind: type[Model], items: Sequence[Model], labels: list[str]
) -> Iterator[GaugeMetricFamily]:
    """A gauge for each number in the model, described as its field is."""
    for name, field in kind.model_fields.items():
        if field.annotation in (int, int | None, bool):
            gauge = GaugeMetricFamily(
                f"thebus_{prefix}_{name}", field.description or "", None, labels
            )
            for item in items:
                if (value := getattr(item, name)) is not None:
                    gauge.add_metric([getattr(item, label) for label in labels], value)
            yield gauge


def as_prometheus(*families: Iterable[Metric]) -> bytes:
    return generate_latest(Snapshot(chain(*families)))
