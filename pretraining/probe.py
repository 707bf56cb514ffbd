"""Compare checkpoints by a ridge classifier on their frozen features.

Each set's first fold is left out, and the accuracy is cross-validated over its other folds: with
all their clips, and with five clips a class.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from distil import load_student
from torch import Tensor
from torch.nn import functional

from earmark.audio.convert import convert
from earmark.datasets.load import load_data
from earmark.datasets.options import DataOptions
from earmark.datasets.reading import visit_readable_clips
from earmark.embeddings.level_normalized_mel import LevelNormalizedMel, step_levels
from earmark.models.builtin_constants import FRAME_LENGTH, HOP_LENGTH, RATE, STEP_FRAMES
from earmark.training.hardware import choose_hardware

_RIDGE, _SHOTS, _DRAWS = 0.3, 5, 10


def read_set(path: Path, cache: Path) -> tuple[list[tuple[Tensor, Tensor]], np.ndarray, np.ndarray]:
    """Return the spectrogram and levels, the class and the fold of each clip after fold 1."""
    stored = cache / f"{path.name}.pt"
    if not stored.exists():
        clips = [clip for clip in load_data(path, DataOptions()).dataset.clips if clip.fold != "1"]
        front_end = LevelNormalizedMel(FRAME_LENGTH, HOP_LENGTH)

        def transformed(_, recording, blocks):
            audio = np.concatenate(list(convert(blocks, recording.sample_rate, RATE, 1)))[:, 0]
            padded = np.pad(audio, (0, max(4 * RATE - len(audio), 0)))
            return front_end(torch.from_numpy(padded)[None, None])

        inputs = visit_readable_clips(clips, transformed, path.name)
        torch.save((inputs, [c.labels[0] for c in clips], [c.fold for c in clips]), stored)
    inputs, labels, folds = torch.load(stored)
    return inputs, np.unique(labels, return_inverse=True)[1], np.array(folds)


@torch.no_grad()
def embed(network: torch.nn.Module, inputs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Pool every depth over time, by a loudness-weighted mean and by the maximum."""
    rows, hardware = [], choose_hardware("cpu", "auto")
    for first in range(0, len(inputs), 16):
        batch = inputs[first : first + 16]
        frames = min(levels.shape[-1] for _, levels in batch)
        features, levels = (torch.cat([one[n][..., :frames] for one in batch]) for n in (0, 1))
        with hardware.autocast():
            early, *others = network(features)
        steps = torch.cat([maps.flatten(1, 2) for maps in (early[..., ::2], *others)], 1).float()
        weights = (0.5 * step_levels(levels, STEP_FRAMES).transpose(1, 2)).softmax(-1)
        rows.append(torch.cat([(steps * weights).sum(-1), steps.amax(-1)], 1).sqrt())
    return torch.cat(rows)


def accuracy(rows: Tensor, classes: np.ndarray, fit: np.ndarray, test: np.ndarray) -> float:
    """Fit kernel ridge regression to the clips `fit`, and return its accuracy on `test`."""
    deviation, mean = torch.std_mean(rows[fit], 0)
    known, new = (
        functional.normalize((rows[part] - mean) / (deviation + 0.05 * deviation.mean()))
        for part in (fit, test)
    )
    wanted = functional.one_hot(torch.from_numpy(classes[fit])).float()
    weights = torch.linalg.solve(known @ known.T + _RIDGE * torch.eye(len(fit)), wanted)
    return float(np.mean((new @ (known.T @ weights)).argmax(1).numpy() == classes[test]))


def scores(rows: Tensor, classes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the mean accuracy in percent with all clips, and with a few of each class."""
    rng, found = np.random.default_rng(0), []
    for fold in np.unique(folds):
        fit, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        by_class = [fit[classes[fit] == one] for one in np.unique(classes)]
        draws = [np.hstack([rng.permutation(c)[:_SHOTS] for c in by_class]) for _ in range(_DRAWS)]
        few = np.mean([accuracy(rows, classes, draw, test) for draw in draws])
        found.append((accuracy(rows, classes, fit, test), few))
    return 100 * np.mean(found, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the working folder of pretraining")
    parser.add_argument("checkpoints", type=Path, nargs="+")
    parser.add_argument("--sets", type=Path, nargs="+", required=True, help="data with folds")
    given = parser.parse_args()
    sets = [read_set(path, given.folder) for path in given.sets]
    for checkpoint in given.checkpoints:
        network = load_student(checkpoint).network
        found = [scores(embed(network, inputs), *rest) for inputs, *rest in sets]
        cells = [f"{whole:.1f} ({few:.1f})" for whole, few in found]
        print(checkpoint.stem, *cells, f"mean {np.mean(found):.1f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
