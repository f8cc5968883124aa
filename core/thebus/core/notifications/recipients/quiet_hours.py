"""When a recipient's quiet hours end, on a wall clock that may skip or repeat."""

from bisect import bisect_left
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

SECOND = timedelta(seconds=1)


def quiet_until(now: datetime, start: time, end: time, zone: ZoneInfo) -> datetime | None:
    """The instant, in UTC, at which the window around `now` ends. None outside the window."""
    local = now.astimezone(zone)
    clock = local.time()
    if not (start <= clock < end if start < end else not end <= clock < start):
        return None
    # Yesterday too, because a clock may go back across midnight.
    ends = (datetime.combine(local.date() + timedelta(days), end) for days in (-1, 0, 1))
    return min(instant for wall in ends for instant in instants(wall, zone) if instant > now)


def instants(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """Each time that the clock shows `wall`, or else the moment when it jumps over it."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return [first, second]
    # In a gap the two readings swap places, and the jump lies between them.
    seconds = bisect_left(
        range((first - second) // SECOND),
        wall,
        key=lambda n: (second + n * SECOND).astimezone(zone).replace(tzinfo=None),
    )
    return [second + seconds * SECOND]
