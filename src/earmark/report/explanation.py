"""The picture that `explain` draws."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.audio.decode import Samples
from earmark.report import media
from earmark.report.figures import as_png

_CAPSULES_SHOWN = 24


@dataclass(frozen=True)
class Explanation:
    """Which times and frequencies led a model to predict `label` with `confidence`."""

    label: str
    confidence: float
    start: float
    end: float
    """With `start`, the window that scores highest for `label`, in seconds."""
    top_hz: float
    """The upper edge of the spectrogram."""
    spectrogram_db: Samples
    """`(columns, rows)`, from low to high frequencies."""
    importance: Samples
    """Like the spectrogram, from 0 to 1: how much hiding each part lowers the score."""
    band_votes: list[tuple[str, float, float]]
    """For each SubSpectralNet band from the lowest: its best class, its share and `label`'s."""
    routing: Samples | None
    """`(frames, capsules)` of a capsule model's first routing."""
    activations: Samples | None
    """`(capsules,)` of that routing."""

    @property
    def peak(self) -> tuple[float, float]:
        """The time in seconds and the frequency in Hz with the highest importance."""
        column, row = np.unravel_index(self.importance.argmax(), self.importance.shape)
        share = (column + 0.5) / len(self.importance)
        hz = media.row_edges_hz(self.top_hz)[row : row + 2].mean()
        return float(self.start + share * (self.end - self.start)), float(hz)

    def __str__(self) -> str:
        seconds, hz = self.peak
        return (
            f"{self.label} ({self.confidence:.2f}), most of all for {hz:.0f} Hz at {seconds:.2f} s."
        )


def picture(found: Explanation, name: str) -> bytes:
    """Draw the explanation `found` as a PNG, with the recording's `name` in the title."""
    extra = bool(found.band_votes) + (found.routing is not None)
    figure = Figure(figsize=(9, 5 + 2.5 * extra), layout="constrained")
    figure.suptitle(f"{name}: {found.label} ({found.confidence:.2f})", parse_math=False)
    plain_axes, importance_axes, *rest = figure.subplots(2 + extra)
    _spectrogram(plain_axes, found, "magma", "What the model heard")
    _spectrogram(
        importance_axes, found, "gray_r", "What drove the answer: hiding the orange parts lowers it"
    )
    tint = np.zeros((*found.importance.T.shape, 4))
    tint[...] = (1.0, 0.45, 0.0, 0.0)
    tint[..., 3] = 0.7 * found.importance.T**2
    importance_axes.imshow(
        tint, aspect="auto", origin="lower", extent=(found.start, found.end, 0, 1)
    )
    if found.band_votes:
        _votes(rest[0], found)
    if found.routing is not None and found.activations is not None:
        _routing(rest[-1], found, found.routing, found.activations)
    return as_png(figure)


def _spectrogram(axes: Axes, found: Explanation, colours: str, title: str) -> None:
    levels, extent = found.spectrogram_db.T, (found.start, found.end, 0, 1)
    floor = levels.max() - media.RANGE_DB
    axes.imshow(levels, colours, aspect="auto", origin="lower", extent=extent, vmin=float(floor))
    heights = np.linspace(0, 1, 5)
    axes.set_yticks(heights, [f"{found.top_hz * height**2:.0f}" for height in heights])
    axes.set(title=title, xlabel="Seconds", ylabel="Hz")


def _votes(axes: Axes, found: Explanation) -> None:
    numbers = np.arange(len(found.band_votes)) + 1
    bars = axes.barh(numbers, [own for *_, own in found.band_votes], color="#e8873a")
    votes = [f"votes {best} ({share:.2f})" for best, share, _ in found.band_votes]
    axes.bar_label(bars, votes, padding=4, parse_math=False)
    axes.set(xlim=(0, 1.35), xticks=[0, 0.5, 1], yticks=numbers, ylabel="Band, from the lowest")
    axes.set_title(f"Each band's own confidence in {found.label}", parse_math=False)


def _routing(axes: Axes, found: Explanation, routing: Samples, activations: Samples) -> None:
    busiest = np.argsort(-routing.max(0))[:_CAPSULES_SHOWN]
    shown = busiest[routing[:, busiest].argmax(0).argsort()]
    extent = (found.start, found.end, -0.5, len(shown) - 0.5)
    axes.imshow(routing[:, shown].T, "Blues", aspect="auto", origin="lower", extent=extent)
    axes.set_yticks(range(len(shown)), [f"{n} ({activations[n]:.2f})" for n in shown], fontsize=6)
    axes.set(
        title="Which frames went to which capsules", xlabel="Seconds", ylabel="Capsule (activation)"
    )
