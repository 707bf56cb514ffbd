"""Finding out whether classes differ in the order of their sounds, which a pooled window loses."""

from dataclasses import dataclass, field

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.datasets.clips import PRESENT, Indices
from earmark.datasets.corpus import Corpus
from earmark.embeddings.builtin import builtin_encoder
from earmark.estimators.step_head import pooled
from earmark.estimators.training_windows import visit_windows
from earmark.models.builtin_constants import RATE

_MAX_CLIPS, _RIDGE = 128, 0.3
# Trends must cut the error to this share. On everyday sounds and scenes they raise it instead.
_ERROR_SHARE = 0.9


@dataclass
class OrderCheck:
    """Compares two ridge classifiers on the built-in encoder, by their leave-one-out error.

    One has the mean of each activation over a window, and the other also its linear trend in time.
    """

    corpus: Corpus
    _summaries: dict[tuple[int, int], Samples] = field(default_factory=dict, init=False)
    """The `_mean_and_trend` of each window length and clip that was read."""

    def order_matters(self, clips: Indices, window_s: float) -> bool:
        """Return whether trends within `window_s` help on a sample of these training `clips`."""
        corpus, window = self.corpus, round(window_s * RATE)
        # Digests are as good as random, and give all partitions nearly the same sample.
        sample = sorted(clips.tolist(), key=lambda index: corpus.stats[index].digest)[:_MAX_CLIPS]
        if missing := [index for index in sample if (window, index) not in self._summaries]:
            found = visit_windows(
                RATE,
                window,
                [corpus.clips[index] for index in missing],
                [corpus.stats[index] for index in missing],
                lambda _, windows, __: _mean_and_trend(windows),
                "Choosing a model",
            )
            self._summaries.update(zip(((window, one) for one in missing), found, strict=True))
        summaries = np.stack([self._summaries[window, index] for index in sample], axis=1)
        means, trends = map(_cosine_kernel, summaries)
        wanted = (corpus.targets[sample] == PRESENT).astype(np.float32)
        with_trends = leave_one_out_error((means + trends) / 2, wanted)
        return with_trends < _ERROR_SHARE * leave_one_out_error(means, wanted)


def leave_one_out_error(kernel: Samples, wanted: Samples) -> float:
    """Return kernel ridge regression's sum of squared leave-one-out errors (the PRESS statistic).

    `kernel` is `(rows, rows)`, and `wanted` is `(rows, outputs)`.
    """
    # The constant in the kernel stands for an intercept.
    inverse = np.linalg.inv(kernel + 1 + _RIDGE * np.eye(len(kernel)))
    return float(np.square(inverse @ wanted / inverse.diagonal()[:, None]).sum())


def _mean_and_trend(windows: Samples) -> Samples:
    """Return `(2, features)` for the loudest of `windows`, with steps weighted by loudness."""
    loudest = windows[[windows.var((1, 2)).argmax()]]
    features, levels = map(torch.from_numpy, builtin_encoder().encode(loudest))
    roots, times = features.sqrt(), torch.arange(float(levels.shape[1]))[None, :, None]
    times -= pooled(times, levels)
    times /= pooled(times**2, levels).sqrt() + 1e-6
    return torch.cat([pooled(roots, levels), pooled(roots * times, levels)]).numpy()


def _cosine_kernel(rows: Samples) -> Samples:
    """Return the cosines between `rows`, after each column is standardised."""
    spread = rows.std(0)
    scores = (rows - rows.mean(0)) / (spread + 0.05 * spread.mean() + 1e-6)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-12
    return scores @ scores.T
