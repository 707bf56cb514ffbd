"""Clock time in the units of a survey: hours, dates and nights."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from earmark.errors import UsageError

_OFFSET = re.compile(r"(?:UTC|GMT)?(?:([-+])(0?\d|1[0-4])(?::?([0-5]\d))?)?", re.IGNORECASE)


def clock_hours(
    began: datetime, duration_s: float, zone: tzinfo | None = None
) -> Iterator[tuple[datetime, float, float]]:
    """Cut a recording at each full hour of the clock.

    Args:
        began: When it began. A time without a zone is taken as it is.
        duration_s: Its length in seconds.
        zone: The zone to convert to, with its changes to and from summer time.

    Yields:
        The hour on the clock, without a zone, and the seconds of the recording at which that hour
        begins and ends.
    """
    zone, elapsed = zone or began.tzinfo, timedelta()
    while (start_s := elapsed.total_seconds()) < duration_s:
        now = (
            (began.astimezone(UTC) + elapsed).astimezone(zone) if began.tzinfo else began + elapsed
        )
        hour = now.replace(minute=0, second=0, microsecond=0, tzinfo=None)
        elapsed += hour + timedelta(hours=1) - now.replace(tzinfo=None)
        yield hour, start_s, min(elapsed.total_seconds(), duration_s)


def night_of(time: datetime) -> date:
    """Return the date of the evening of the night, from noon to noon, that holds a clock time."""
    return (time - timedelta(hours=12)).date()


def parse_zone(name: str) -> tzinfo:
    """Return the zone for a name such as `Europe/Berlin`, or an offset such as `+10:00`.

    Raises:
        UsageError: There is no such zone.
    """
    from zoneinfo import ZoneInfo

    if name and (offset := _OFFSET.fullmatch(name)):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * int(f"{sign}1"))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise UsageError(
            f"'{name}' is not a time zone. Give one such as Europe/Berlin or +10:00."
        ) from None
