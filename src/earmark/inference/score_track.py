"""Each class's confidence along a stream, one value for each hop."""

from typing import NamedTuple

import numpy as np

from earmark.inference.chunk_scores import ChunkScores
from earmark.inference.model_info import STEP_LOGITS, Calibration, Floats
from earmark.inference.session import ModelSession

_RECENT_STEPS = 125
_ORDINARY_DB, _FULL_EFFECT_DB = 3.0, 3.0


class StepScores(NamedTuple):
    scores: Floats
    """`(steps, classes)`"""
    holding: Floats
    """For keeping an event open. A sound that goes on is not doubted for having become usual."""


class ScoreTrack:
    """Turns chunks' scores into `StepScores`. Step `i` lasts from `edge_s(i)` to the next.

    For a `timeline`, and for a model without `step_logits`, a step has the mean of the windows
    that cover it.
    """

    def __init__(self, session: ModelSession, timeline: bool = False) -> None:
        info = self._info = session.info
        self.by_steps = STEP_LOGITS in session.outputs and not timeline
        self.step_s = info.hop / info.sample_rate
        self._calibration = info.calibration if timeline else Calibration()
        self._span = max(1, round(info.window / info.hop))
        # One more column counts the windows, of which there are fewer at both ends.
        self._recent: Floats = np.zeros((self._span - 1, len(info.labels) + 1))
        self._prominence = _Prominence()

    def edge_s(self, step: int) -> float:
        return max(0, 2 * step - self.by_steps) * self._info.hop / (2 * self._info.sample_rate)

    def push(self, windows: ChunkScores) -> StepScores:
        if windows.step_logits is None or windows.step_levels_db is None or not self.by_steps:
            scores = self._calibration.probabilities(windows.logits, self._info.multi_label)
            counted = np.column_stack([scores * windows.audible[:, None], np.ones(len(scores))])
            return self._covered(counted)
        logits, effect = windows.step_logits, np.zeros((len(windows.step_logits), 1))
        if self._info.favours_prominent:
            effect[:, 0] = self._prominence.push(windows.step_levels_db)
        shifted = (logits + effect, logits + effect.clip(0))
        return StepScores(*(Calibration().probabilities(one, multi_label=True) for one in shifted))

    def finish(self) -> StepScores:
        return self._covered(np.zeros_like(self._recent[: 0 if self.by_steps else None]))

    def _covered(self, rows: Floats) -> StepScores:
        joined = np.concatenate([self._recent, rows])
        self._recent = joined[len(rows) :]
        totals = np.concatenate([np.zeros_like(joined[:1]), joined.cumsum(0)])
        sums = totals[self._span :] - totals[: -self._span]
        means = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
        return StepScores(means, means)


class _Prominence:
    """From -1 for a step as loud as the recent past to 1 for one that is 6 dB louder.

    A model that was shown no background takes some backgrounds for its steady classes. That a
    sound stands out from what came before is evidence that it is not the background.
    """

    def __init__(self) -> None:
        self._past = np.zeros(0, np.float32)

    def push(self, levels_db: Floats) -> Floats:
        joined = np.concatenate([self._past, levels_db])
        ends = np.arange(len(self._past), len(joined)) + 1
        sizes = np.minimum(ends, _RECENT_STEPS)
        # What comes before the stream sorts last, so each median is of the steps that there are.
        padded = np.concatenate([np.full(_RECENT_STEPS, np.inf, np.float32), joined])
        recent = np.sort(padded[ends[:, None] + np.arange(_RECENT_STEPS)])
        usual = recent[np.arange(len(ends)), [(sizes - 1) // 2, sizes // 2]].sum(0) / 2
        effect = ((levels_db - usual - _ORDINARY_DB) / _FULL_EFFECT_DB).clip(-1, 1)
        # At the start there is no past to hold against a sound.
        known = (2 * (ends - 1) / _RECENT_STEPS - 0.5).clip(0, 1)
        self._past = joined[-_RECENT_STEPS:]
        return np.maximum(effect, -known)
