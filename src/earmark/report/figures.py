"""Figures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLUMNS, _MAX_PANELS, _RANGE_DB = 5, 50, 80


def accuracy_by_epoch(curves: Mapping[str, Sequence[float]]) -> bytes:
    """Plot named `curves` of each epoch's accuracy, which is from 0 to 1."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(np.arange(len(curve)) + 1, 100 * np.array(curve), marker=".", label=name)
    axes.set(xlabel="Epoch", ylabel="Test accuracy (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    return as_png(figure)


def spectrograms(images_db: Mapping[str, np.ndarray], duration_s: float) -> bytes:
    """Plot a panel for each class of `images_db`, `(bands, frames)` over `duration_s`."""
    shown = dict(islice(images_db.items(), _MAX_PANELS))
    rows = -(-len(shown) // _COLUMNS)
    figure = Figure(figsize=(2.6 * _COLUMNS, 2.2 * rows), layout="constrained")
    for number, (label, image) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        extent = (0, duration_s, 0, len(image))
        axes.imshow(
            image,
            "magma",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=image.max() - _RANGE_DB,
        )
        axes.set_title(label, parse_math=False)
    figure.supxlabel("Seconds")
    figure.supylabel("Mel band")
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    """Render `figure` as a PNG."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
