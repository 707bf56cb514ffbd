"""Compare the package's 8-bit encoder with the checkpoint that it was made from, in floats.

The accuracy is that of `probe.py`, so each set's first fold is left out.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from distil import load_student
from probe import scores
from release import Starter
from torch import Tensor

from earmark.audio.convert import convert
from earmark.datasets.load import load_data
from earmark.datasets.options import DataOptions
from earmark.datasets.reading import visit_readable_clips
from earmark.embeddings.builtin import builtin_encoder
from earmark.embeddings.level_normalized_mel import step_levels
from earmark.embeddings.step_encoder import StepEncoder
from earmark.estimators.step_head import pooled
from earmark.inference.model_info import AUDIO
from earmark.models.builtin_constants import (
    FEATURES,
    LEVELS,
    RATE,
    RECEPTIVE_RADIUS_STEPS,
    STEP_FRAMES,
)
from earmark.onnx_export.convert import trace


class FloatEncoder(Starter):
    """Gives the outputs of a `StepEncoder`."""

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        features, levels = self.front_end(audio)
        _, *depths = self.network(features)
        steps = torch.cat([maps.flatten(1, 2) for maps in depths], 1).transpose(1, 2)
        return steps, step_levels(levels, STEP_FRAMES)


def embedder(encoder: StepEncoder) -> Callable[..., tuple[Tensor, float]]:
    """Return a visitor that gives a clip's pooled activations, and the encoder's CPU seconds."""

    def embedded(_, recording, blocks):
        audio = np.concatenate(list(convert(blocks, recording.sample_rate, RATE, 1)))[:, 0]
        started = time.thread_time()
        features, levels = map(torch.from_numpy, encoder.encode(audio[None, None]))
        spent_s = time.thread_time() - started
        return pooled(features.sqrt(), levels), spent_s

    return embedded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("sets", type=Path, nargs="+", help="data with folds")
    given = parser.parse_args()
    module, outputs = FloatEncoder(load_student(given.checkpoint)).eval(), [FEATURES, LEVELS]
    content = trace(module, {AUDIO: torch.zeros(2, 1, RATE)}, outputs, [AUDIO, *outputs])
    encoders = StepEncoder("float", content, RECEPTIVE_RADIUS_STEPS), builtin_encoder()
    for path in given.sets:
        clips = [clip for clip in load_data(path, DataOptions()).dataset.clips if clip.fold != "1"]
        classes = np.unique([clip.labels[0] for clip in clips], return_inverse=True)[1]
        for encoder in encoders:
            found = visit_readable_clips(clips, embedder(encoder), path.name)
            rows, spent_s = zip(*found, strict=True)
            whole, few = scores(torch.cat(rows), classes, np.array([clip.fold for clip in clips]))
            print(f"{path.name}, {encoder.name}: {whole:.1f} ({few:.1f}) in {sum(spent_s):.1f} s")


if __name__ == "__main__":
    main()
