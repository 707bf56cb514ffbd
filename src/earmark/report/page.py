"""`report.html`: one file that needs no network and runs no script."""

import base64
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark import __version__
from earmark.report import study_text, text

MAX_MATRIX_CLASSES = 60
_CHART_POINTS = 120


@dataclass(frozen=True)
class Example:
    """A misclassified clip, with its spectrogram as a PNG and, optionally, its sound as an MP3."""

    name: str
    label: str
    answer: str
    confidence: float
    picture: bytes
    sound: bytes | None


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix."""

    labels: Sequence[str]
    counts: np.ndarray
    """A row for each true class, and a column for each answer."""
    totals: np.ndarray
    """The number of clips in each true class."""
    is_whole: bool
    """False if there are so many classes that only those with the most errors are shown."""


@dataclass(frozen=True)
class ReportDetails:
    """What a report shows beyond the metrics."""

    matrix: Matrix | None = None
    losses: Mapping[str, Sequence[float]] = field(default_factory=dict)
    reliability: Sequence[Sequence[float]] = ()
    breakdowns: Mapping[str, Sequence[tuple[str, int, float]]] = field(default_factory=dict)
    findings: Sequence[Any] = ()
    examples: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    is_slowed: bool = False

    @property
    def has_audio(self) -> bool:
        """Whether any example can be played."""
        return any(one.sound for examples in self.examples.values() for one in examples)


def render(metrics: Mapping[str, Any], details: ReportDetails) -> bytes:
    """Return the HTML page for a run's or a study's `metrics` and `details`, in UTF-8."""
    template = _templates().get_template("study.html" if "study" in metrics else "run.html")
    page = template.render(m=metrics, d=details, version=__version__)
    return page.encode(errors="backslashreplace")


@functools.cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("earmark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": text.percent, "data": _data_url, "curve": _curve}
    templates.globals |= {"text": text, "study_text": study_text}
    return templates


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _curve(values: Sequence[float], top: float) -> str:
    """Return `values`, from 0 to `top`, as the points of an SVG line in a chart of 300 by 200."""
    places = np.unique(np.linspace(0, len(values) - 1, _CHART_POINTS).round().astype(int))
    return " ".join(
        f"{300 * (place + 1) / len(values):.1f},{200 * (1 - values[place] / (top or 1)):.1f}"
        for place in places
    )
