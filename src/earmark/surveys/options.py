"""How a survey is summarised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from earmark.errors import UsageError
from earmark.surveys.periods import parse_zone


@dataclass(frozen=True)
class SurveyOptions:
    """How recordings become sites and occasions. A wrong value raises `UsageError`.

    Attributes:
        site: `folder1`, `folder2` and so on for a level of folders, or `prefix` for what comes
            before the date in a file's name. By default, the first level at which folders differ.
        timezone: The zone of the results, such as `Europe/Berlin` or `+10:00`. By default, each
            recording's own clock.
        recorder_timezone: The zone of clock times that state none. By default, that of the results.
        occasion: Whether an occasion of the detection histories is a `night`, from noon to noon,
            or a `date`. By default a night, unless over two thirds of the effort is from 6 to 18 h.
        occasion_days: How many nights or dates make one occasion.
        classes: The classes to report. By default, all.
    """

    site: str | None = None
    timezone: str | None = None
    recorder_timezone: str | None = None
    occasion: Literal["night", "date"] | None = None
    occasion_days: int = 1
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        """Check the values."""
        for zone in filter(None, (self.timezone, self.recorder_timezone)):
            parse_zone(zone)
        if self.recorder_timezone and not self.timezone:
            raise UsageError("--recorder-timezone needs --timezone, the zone to convert to.")
        if self.occasion not in (None, "night", "date"):
            raise UsageError(f"An occasion is a night or a date, not '{self.occasion}'.")
        if not 1 <= self.occasion_days <= 366:
            raise UsageError(f"An occasion lasts 1 to 366 days, not {self.occasion_days}.")
