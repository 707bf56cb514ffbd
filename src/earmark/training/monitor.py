"""A quick look at accuracy during training, for plots. Reported scores come from the export."""

import numpy as np
import torch

from earmark.datasets.clips import PRESENT, Indices, Targets
from earmark.models.spec import SoundModel
from earmark.training.features import Features


@torch.no_grad()
def quick_accuracy(
    model: SoundModel, features: Features, clips: Indices, targets: Targets
) -> float:
    """Return the accuracy of `model`, from 0 to 1, on the first window of each of `clips`.

    `clips` are indices into `features` and `targets`.
    """
    hits = 0
    for some in np.array_split(clips, len(clips) // 32 + 1):
        rows = features.bounds[some, None] + np.arange(model.front_end.window_frames)
        batch = torch.from_numpy(features.frames[rows]).permute(0, 2, 3, 1)
        logits = model.network(model.standardize(batch.to(model.standardize.floor)))["logits"]
        hits += int((targets[some, logits.argmax(1).cpu().numpy()] == PRESENT).sum())
    return hits / len(clips)
