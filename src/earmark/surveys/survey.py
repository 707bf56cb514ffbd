"""Counts and effort by site, date, night and hour."""

import functools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from earmark.datasets.labels import spelling_key
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, some
from earmark.report.text import table
from earmark.surveys.counted import counted_events
from earmark.surveys.detections import Detections
from earmark.surveys.effort import SiteHour, measure_effort
from earmark.surveys.history import DetectionHistory
from earmark.surveys.options import SurveyOptions
from earmark.surveys.periods import night_of
from earmark.surveys.sampling import Indices
from earmark.surveys.sites import sites_of, sites_with_overlap
from earmark.surveys.thresholds import UNREACHED
from earmark.surveys.verdicts import Verdicts

PERIODS: dict[str, Callable[[datetime], Any]] = {
    "date": datetime.date,
    "night": night_of,
    "hour": lambda time: time.hour,
}
KEYS = ("site", *PERIODS)
MEASURES = ("label", "events", "confirmed", "event_seconds", "hours", "events_per_hour")
# A model with more classes is a general one, and only those that it detected are reported.
_MAX_LISTED_CLASSES = 100
_CLOCK_SOURCES = (
    "A clock time comes from a recorder's metadata, or from a name such as 20240501_233000.wav."
)


class Survey:
    """The result of `earmark.summarize`: events and effort, which can be tabulated in any way.

    Args:
        verdicts: The recordings, their events, and what a review said about those.
        thresholds: The least confidence of an unreviewed event, by class.
        options: How to form sites and occasions.

    Attributes:
        labels: The classes that are reported.
        sites: The sites, in the order of their names.
        occasion: `night` or `date`: the unit of the detection histories.
        occasion_days: How many of those make an occasion.
        has_clock_times: Whether any recording has one.
        notes: What was counted, and how.
        warnings: What may make the result wrong.
    """

    def __init__(
        self, verdicts: Verdicts, thresholds: Mapping[str, float], options: SurveyOptions
    ) -> None:
        detections, recordings = verdicts.detections, verdicts.detections.recordings
        sites = sites_of([one.path for one in recordings], detections.roots, options.site)
        self._effort = measure_effort(detections, sites, options)
        counted = counted_events(verdicts, thresholds)
        detected = np.union1d(detections.events["label"], counted.classes).tolist()
        self.labels = _reported(counted.labels, detected, options.classes)
        places = {label: place for place, label in enumerate(self.labels)}
        place_of = np.array([places.get(label, -1) for label in counted.labels], int)
        classes = place_of[counted.classes]
        positions, self._classes = counted.positions[classes >= 0], classes[classes >= 0]
        self._confirmed, events = counted.confirmed[classes >= 0], detections.events[positions]
        self._cells = self._effort.cell_of_event[positions]
        self._lengths_s = events["end"] - events["start"]
        self.sites = sorted(set(sites), key=_natural_order)
        self.has_clock_times = any(one.began for one in recordings)
        self.occasion = options.occasion or self._usual_occasion()
        self.occasion_days = options.occasion_days
        self.notes = list(self._notes(verdicts, thresholds, options))
        self.warnings = list(_warnings(detections, sites, options))
        if added := counted.labels[len(detections.labels) :]:
            self.warnings.append(f"The review adds classes, so check their names: {some(added)}.")

    def counts(self, by: str | Iterable[str] = "site") -> list[dict[str, Any]]:
        """Count the events of each class wherever something was recorded.

        Args:
            by: Any of `site`, `date`, `night` and `hour`, as a list or with commas.

        Returns:
            Rows that `pandas.DataFrame` takes. After the keys they have `label`, `events`,
            `confirmed` (those that a review confirmed), `event_seconds`, `hours` (the effort) and
            `events_per_hour`. A date, night or hour is `None` for recordings with no clock time.

        Raises:
            UsageError: A key is unknown.
            EarmarkError: A key needs clock times, and no recording has one.
        """
        keys = parse_keys(by)
        return [dict(zip((*keys, *MEASURES), row, strict=True)) for row in self.rows(keys)]

    def rows(self, keys: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """Yield the values of `counts` one row at a time, for `keys` from `parse_keys`."""
        self.check_keys(keys)
        ranks = {site: rank for rank, site in enumerate(self.sites)}

        def group(cell: SiteHour) -> tuple[Any, ...]:
            return tuple(
                cell.site if k == "site" else cell.hour and PERIODS[k](cell.hour) for k in keys
            )

        def order(values: tuple[Any, ...]) -> list[Any]:
            return [(value is None, ranks.get(value, value)) for value in values]

        groups, numbers = _numbered(list(map(group, self._effort.cells)), order)
        hours = np.bincount(numbers, self._effort.seconds) / 3600
        totals = (
            self._totals(numbers, len(groups), weights)
            for weights in (None, self._confirmed, self._lengths_s)
        )
        for values, effort, *own in zip(groups, hours.tolist(), *totals, strict=True):
            for label, events, confirmed, seconds in zip(
                self.labels, *(o.tolist() for o in own), strict=True
            ):
                measures = events, int(confirmed), round(seconds, 2), round(effort, 6)
                yield *values, label, *measures, round(events / effort, 4)

    def shown_rows(self, keys: Sequence[str], label: str | None = None) -> Iterator[list[str]]:
        """Yield a header and the `rows` for `keys` as text, of all classes or of one `label`."""
        yield [*keys, *MEASURES]
        for *cells, seconds, hours, rate in self.rows(keys):
            if label in (None, cells[len(keys)]):
                texts = ["-" if cell is None else str(cell) for cell in cells]
                yield [*texts, f"{seconds:.1f}", f"{hours:.2f}", f"{rate:.2f}"]

    def text(self, by: str | Iterable[str] = "site") -> str:
        """Return the `counts`, grouped `by` those keys, as an aligned table."""
        keys = parse_keys(by)
        return table(list(self.shown_rows(keys)), left=len(keys) + 1)

    def __str__(self) -> str:
        return self.text()

    def history(self, label: str | None) -> DetectionHistory:
        """Return the events of the class `label` by site and occasion, or with `None` of any.

        Raises:
            UsageError: The class is not reported.
            EarmarkError: No recording has a clock time.
        """
        if label is not None and label not in self.labels:
            raise UsageError(f"There is no class '{label}', only {some(self.labels, 20)}.")
        sites, occasions, places = self._grid
        size, shape = len(sites) * len(occasions), (len(sites), len(occasions))
        hours = np.bincount(places, self._effort.seconds, size + 1)[:size].reshape(shape) / 3600
        own = slice(None) if label is None else self._classes == self.labels.index(label)
        events = np.bincount(places[self._cells[own]], minlength=size + 1)[:size].reshape(shape)
        gaps: np.ndarray = np.where(hours > 0, 0, np.nan)
        return DetectionHistory(sites, occasions, hours + gaps, gaps + events)

    @functools.cached_property
    def _grid(self) -> tuple[list[str], list[date], Indices]:
        """The sites and occasions, and each site-hour's place among them or else one past them."""
        self.check_keys([self.occasion])
        cells, length = self._effort.cells, timedelta(self.occasion_days)
        timed = [(n, c.site, PERIODS[self.occasion](c.hour)) for n, c in enumerate(cells) if c.hour]
        first = min(day for *_, day in timed)
        sites, rows = _numbered([site for _, site, _ in timed], _natural_order)
        occasions, columns = _numbered([day - (day - first) % length for *_, day in timed])
        places = np.full(len(cells), len(sites) * len(occasions))
        places[[number for number, *_ in timed]] = rows * len(occasions) + columns
        return sites, occasions, places

    def _totals(self, group_of_cell: Indices, groups: int, weights: Any) -> np.ndarray:
        """`(groups, labels)`: the sum of the events' weights."""
        places = group_of_cell[self._cells] * len(self.labels) + self._classes
        shape = groups, len(self.labels)
        return np.bincount(places, weights, math.prod(shape)).reshape(shape)

    def check_keys(self, keys: Iterable[str]) -> None:
        """Raise `EarmarkError` if one of `keys` needs clock times, and no recording has one."""
        if not self.has_clock_times and not PERIODS.keys().isdisjoint(keys):
            raise EarmarkError(
                "No recording has a clock time, so events can be counted only by site. "
                + _CLOCK_SOURCES
            )

    def _usual_occasion(self) -> str:
        hours = np.array([cell.hour.hour if cell.hour else -1 for cell in self._effort.cells])
        by_day_s = self._effort.seconds[(hours >= 6) & (hours < 18)].sum()
        return "date" if by_day_s > 2 / 3 * self._effort.seconds[hours >= 0].sum() else "night"

    def _notes(
        self, verdicts: Verdicts, thresholds: Mapping[str, float], options: SurveyOptions
    ) -> Iterator[str]:
        detections, hours = verdicts.detections, self._effort.seconds.sum() / 3600
        yield (
            f"{count(len(self._classes), 'event')} in "
            f"{count(len(detections.recordings), 'recording')}, {hours:.2f} hours, at "
            f"{count(len(self.sites), 'site')}: {some(self.sites)}."
        )
        if decided := int(verdicts.decided.sum()):
            right, moved = int(verdicts.correct.sum()), len(verdicts.relabelled)
            yield (
                f"Of {count(decided, 'reviewed detection')}, {right} were confirmed, {moved} "
                f"relabelled and {decided - right - moved} rejected."
            )
        unreviewed = np.unique(detections.events["label"][~verdicts.decided]).tolist()
        waiting = [name for n in unreviewed if (name := detections.labels[n]) in self.labels]
        if raw := [label for label in waiting if label not in thresholds]:
            yield f"Every unreviewed detection of {some(raw)} is counted, with no threshold."
        if strict := [label for label in waiting if thresholds.get(label) == UNREACHED]:
            yield f"Only confirmed detections of {some(strict)} are counted."
        if self.has_clock_times:
            zone = f"in {options.timezone}" if options.timezone else "as recorded"
            yield (
                f"Times are {zone}. A night runs from noon to noon, and has the date of its "
                "evening. An occasion is "
                f"{count(self.occasion_days, self.occasion)}."
            )


def parse_keys(by: str | Iterable[str]) -> list[str]:
    """Return the keys to count by, from a list or from text with commas.

    Raises:
        UsageError: One is unknown.
    """
    names = (by if isinstance(by, str) else ",".join(by)).casefold().replace(",", " ").split()
    if unknown := [name for name in names if name not in KEYS]:
        raise UsageError(f"Counts are by {', '.join(KEYS)}, not by '{unknown[0]}'.")
    return list(dict.fromkeys(names))


def _warnings(
    detections: Detections, sites: Sequence[str], options: SurveyOptions
) -> Iterator[str]:
    recordings = detections.recordings
    if untimed := [Path(one.path).name for one in recordings if not one.began]:
        yield (
            f"No clock time is known for {len(untimed)} of {count(len(recordings), 'recording')} "
            f"({some(untimed, 3)}). They count for their site, but for no date, night, hour or "
            f"occasion. {_CLOCK_SOURCES}"
        )
    if not options.timezone and any(
        r.began and r.began.utcoffset() == timedelta() for r in recordings
    ):
        yield "Clock times are in UTC. For local dates, nights and hours, give the time zone."
    if overlapping := sites_with_overlap(recordings, sites):
        yield (
            f"Recordings overlap in time at {some(overlapping)}, and all of them count. If "
            "they are copies, remove those. If they are of different sites, say what names a site."
        )


def _reported(labels: Sequence[str], detected: Sequence[int], chosen: Sequence[str]) -> list[str]:
    spelled = {spelling_key(label): label for label in labels}
    if unknown := [name for name in chosen if spelling_key(name) not in spelled]:
        raise UsageError(f"There is no class '{unknown[0]}', only {some(labels, 20)}.")
    if chosen:
        return list(dict.fromkeys(spelled[spelling_key(name)] for name in chosen))
    return list(labels) if len(labels) <= _MAX_LISTED_CLASSES else [labels[n] for n in detected]


def _numbered(
    values: Sequence[Hashable], order: Callable[[Any], Any] | None = None
) -> tuple[list[Any], Indices]:
    """The distinct values in order, and the position of each value among them."""
    distinct = sorted(set(values), key=order or (lambda value: value))
    numbers = {value: number for number, value in enumerate(distinct)}
    return distinct, np.array([numbers[value] for value in values], np.intp)


def _natural_order(name: str) -> tuple[list[Any], str]:
    """Puts `site2` before `site10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
