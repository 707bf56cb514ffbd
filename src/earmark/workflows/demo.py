"""`demo`: make a small set, train on it, and answer for new clips."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from earmark.data.synthetic import SOUNDS, write_clip
from earmark.errors import UsageError
from earmark.inference.classifier import Prediction, load
from earmark.messages import log
from earmark.workflows.run_folder import Run
from earmark.workflows.train import train

_CLIPS_A_CLASS, _EPOCHS, _FOLDS = 30, 25, 3


@dataclass(frozen=True)
class Demo:
    run: Run
    new_clips: Path
    predictions: list[Prediction]


def demo(folder: Path | None = None) -> Demo:
    if folder is None:
        names = (Path("earmark-demo" + f"-{number}" * (number > 1)) for number in count(1))
        folder = next(name for name in names if not name.exists())
    clips, new_clips, out = (folder / name for name in ("clips", "new", "run"))
    if taken := [path for path in (clips, new_clips, out) if path.exists()]:
        raise UsageError(f"{taken[0]} already exists. Give the demo a new folder.")
    log.info(f"Making synthetic sounds in {clips}. They are not recordings, and are easy to learn.")
    rng = np.random.default_rng(0)
    for label in SOUNDS:
        for number in range(1, _CLIPS_A_CLASS + 1):
            write_clip(clips / label / f"{label}_{number:02}.wav", label, rng)
        write_clip(new_clips / f"{label}.wav", label, rng)
    run = train(clips, out, epochs=_EPOCHS, folds=_FOLDS)
    model = load(run)
    return Demo(run, new_clips, [model.predict(new_clips / f"{label}.wav") for label in SOUNDS])
