"""The plots of a survey and of a validation, as PNG bytes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from earmark.report.figures import as_png
from earmark.surveys.history import DetectionHistory
from earmark.surveys.logistic import Floats, logit
from earmark.surveys.survey import Survey
from earmark.surveys.thresholds import UNREACHED
from earmark.surveys.validation import ClassValidation, Target

_BLUE, _RED, _GREY = "#2563a8", "#c2402a", "#d4d4d4"
# Only zero is white, so that the faintest activity shows.
_COLOURS = LinearSegmentedColormap.from_list("blues", ["#bcd6f2", _BLUE, "#0b1f3d"]).with_extremes(
    bad=_GREY, under="white"
)
_MAX_SITE_NAMES, _MAX_DATE_TICKS = 40, 6
_SCORE_TICKS = np.array([0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.999, 0.9999])
_DRAWING = threading.Lock()  # Matplotlib is not safe for threads, and the server has several.


def activity_plot(survey: Survey, label: str) -> bytes:
    """Plot a class's events per recorded hour: by the hour of the day, and by site and occasion."""
    history = survey.history(label)
    rates = {
        row["hour"]: row["events_per_hour"]
        for row in survey.counts("hour")
        if row["label"] == label
    }
    hours = np.roll(np.arange(24), 12 if survey.occasion == "night" else 0).tolist()
    with _figure(label, 2.2 + _height(history)) as figure:
        above, below = figure.subplots(2, height_ratios=[1.7, _height(history) - 0.7])
        above.bar(np.arange(24) + 0.5, [rates.get(hour, 0) for hour in hours], 0.9, color=_BLUE)
        for place in (place for place, hour in enumerate(hours) if hour not in rates):
            above.axvspan(place, place + 1, color=_GREY, linewidth=0)
        above.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in [*hours[::3], hours[0]]])
        above.set(xlim=(0, 24), ylim=(0, None), ylabel="Events per hour")
        above.set_xlabel("Time of day, over all sites (grey: not recorded)")
        _draw_grid(below, survey, history, history.events / history.hours, "Events per hour")
        return as_png(figure)


def effort_plot(survey: Survey) -> bytes:
    """Plot the hours that were recorded, by site and occasion."""
    history = survey.history(None)
    with _figure("Recording effort", _height(history)) as figure:
        _draw_grid(figure.subplots(), survey, history, history.hours, "Hours recorded")
        return as_png(figure)


def validation_plot(result: ClassValidation, target: Target) -> bytes:
    """Plot the decisions, the curve and the threshold of a class that has `curves`."""
    assert result.curves is not None
    assert result.threshold is not None
    curves, (threshold, low, high) = result.curves, result.threshold
    with _figure(
        f"{result.label}: {result.correct.sum()} of {len(result.correct)} correct", 4
    ) as figure:
        axes, places = figure.subplots(), logit(curves.scores)
        for values, colour, name in (
            (curves.probability, _BLUE, "Chance that a detection with this score is correct"),
            (curves.precision, "#2b8a4b", "Precision of those with at least this score"),
        ):
            axes.plot(places, values[0], color=colour, label=name)
            axes.fill_between(places, *values[1:], color=colour, alpha=0.15, linewidth=0)
        axes.plot(logit(result.scores), result.correct, "|k", markersize=9, label="Reviewed")
        axes.axhline(target.value, color="grey", linestyle=":")
        if threshold < UNREACHED:
            name = f"Threshold for {target}: {threshold:g}"
            axes.axvline(float(logit(np.array(threshold))), color=_RED, label=name)
            ends = logit(np.array([low, min(high, curves.scores[-1])]))
            axes.axvspan(*ends, color=_RED, alpha=0.08, linewidth=0)
        limits = axes.get_xlim()
        axes.set_xticks(logit(_SCORE_TICKS), [f"{tick:g}" for tick in _SCORE_TICKS])
        axes.set(xlim=limits, xlabel="Confidence, on a logit scale (shaded: 95% intervals)")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return as_png(figure)


@contextmanager
def _figure(title: str, height_in: float) -> Iterator[Figure]:
    with _DRAWING:
        figure = Figure(figsize=(8, height_in), layout="constrained")
        figure.suptitle(title, parse_math=False)
        yield figure


def _height(history: DetectionHistory) -> float:
    """Of a grid of sites with its labels, in inches."""
    return 1.8 + 0.18 * min(len(history.sites), _MAX_SITE_NAMES)


def _draw_grid(
    axes: Axes, survey: Survey, history: DetectionHistory, values: Floats, unit: str
) -> None:
    """Dates are to scale, so occasions on which no site was recorded show as gaps."""
    starts, length = history.occasions, timedelta(survey.occasion_days)
    edges: Sequence[Any] = sorted({*starts, *(start + length for start in starts)})
    grid = np.full((len(values), len(edges) - 1), np.nan)
    grid[:, np.searchsorted(dates.date2num(edges), dates.date2num(starts))] = values
    rows, top = np.arange(len(values) + 1), float(np.nanmax(values)) or 1.0
    mesh = axes.pcolormesh(edges, rows, grid, cmap=_COLOURS, vmin=top * 1e-9, vmax=top)
    axes.figure.colorbar(mesh, ax=axes, label=unit, pad=0.02)
    step = -(-len(values) // _MAX_SITE_NAMES)
    axes.set_yticks(rows[:-1:step] + 0.5, history.sites[::step], parse_math=False)
    axes.invert_yaxis()
    occasions = (edges[-1] - edges[0]) // length
    ticks = [edges[0] + n * length for n in range(0, occasions, -(-occasions // _MAX_DATE_TICKS))]
    axes.set_xticks(dates.date2num(ticks) + length.days / 2, [tick.isoformat() for tick in ticks])
    period = f"First {survey.occasion} of {length.days}" if length.days > 1 else survey.occasion
    axes.set_xlabel(f"{period.capitalize()} (grey: not recorded; white: none)")
