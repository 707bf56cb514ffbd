"""How long each site was recorded in each hour of the clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from earmark.surveys.detections import Detections
from earmark.surveys.logistic import Floats
from earmark.surveys.options import SurveyOptions
from earmark.surveys.periods import clock_hours, parse_zone
from earmark.surveys.sampling import Indices


class SiteHour(NamedTuple):
    """The unit that all counts are added up from. `hour` is `None` where no clock time is known."""

    site: str
    hour: datetime | None


@dataclass(frozen=True)
class Effort:
    """The site-hours in which anything was recorded.

    Attributes:
        cells: The site-hours.
        seconds: `(cells,)`: how much was recorded in each.
        cell_of_event: `(events,)`: the one in which each event begins.
    """

    cells: list[SiteHour]
    seconds: Floats
    cell_of_event: Indices


def measure_effort(detections: Detections, sites: Sequence[str], options: SurveyOptions) -> Effort:
    """Divide every recording, whose site is the one at its position in `sites`, by the hour."""
    zone = parse_zone(options.timezone) if options.timezone else None
    assumed = parse_zone(options.recorder_timezone) if options.recorder_timezone else zone
    numbers: dict[SiteHour, int] = {}
    cells, lengths_s, events = list[int](), list[float](), detections.events
    cell_of_event = np.zeros(len(events), np.intp)
    ends = np.bincount(events["recording"], minlength=len(sites)).cumsum().tolist()
    for one, site, first, last in zip(detections.recordings, sites, [0, *ends], ends, strict=False):
        pieces: Sequence[tuple[datetime | None, float, float]] = [(None, 0.0, one.duration_s)]
        if one.began:
            began = one.began.replace(tzinfo=one.began.tzinfo or assumed)
            pieces = list(clock_hours(began, one.duration_s, zone))
        own = [numbers.setdefault(SiteHour(site, hour), len(numbers)) for hour, *_ in pieces]
        cells += own
        lengths_s += [end_s - start_s for _, start_s, end_s in pieces]
        if first < last:
            edges = [start_s for _, start_s, _ in pieces[1:]]
            places = np.searchsorted(edges, events["start"][first:last], "right")
            cell_of_event[first:last] = np.array(own)[places]
    return Effort(list(numbers), np.bincount(cells, lengths_s).astype(float), cell_of_event)
