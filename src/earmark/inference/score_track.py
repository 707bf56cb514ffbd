"""Each class's confidence along a stream, one value for each step."""

from typing import NamedTuple

import numpy as np

from earmark.inference.model_info import STEP_LOGITS, Calibration, Floats, sigmoid
from earmark.inference.readouts import ChunkScores
from earmark.inference.session import ModelSession

# The background level is the running median of this many steps.
_RECENT_STEPS = 125
# A step this far above it keeps its logits, which move by 1 for each further `_FULL_EFFECT_DB`.
_ORDINARY_DB, _FULL_EFFECT_DB = 3.0, 3.0


class StepScores(NamedTuple):
    """Scores from 0 to 1, each of shape `(steps, classes)`.

    Attributes:
        scores: For opening an event.
        release_scores: For keeping one open. They lack the penalty for not standing out, which a
            long sound would otherwise bring on itself.
    """

    scores: Floats
    release_scores: Floats


class ScoreTrack:
    """Turns chunks' scores into `StepScores`. Step `i` lasts from `edge_s(i)` to the next.

    For a `timeline`, and for a model without `step_logits`, a step has the mean of the windows
    that cover it, or else, if the session must not wait for those, the score of the first.
    """

    def __init__(self, session: ModelSession, timeline: bool = False) -> None:
        info = self._info = session.info
        self.by_steps = STEP_LOGITS in session.outputs and not timeline
        self._steps_per_hop = info.steps_per_hop if self.by_steps else 1
        self.step_s = info.hop / (info.sample_rate * self._steps_per_hop)
        self._calibration = info.calibration if timeline else Calibration()
        span = max(1, round(info.window / info.hop))
        # Without averaging, the first window also stands for the steps before its last one.
        self._span, self._early_steps = (span, 0) if session.averages_windows else (1, span - 1)
        # One more column counts the windows, of which there are fewer at both ends.
        self._recent: Floats = np.zeros((self._span - 1, len(info.labels) + 1))
        self._level_prior = _LevelPrior()

    def edge_s(self, step: int) -> float:
        """Return the time in seconds at which a step begins."""
        halves, info = max(0, 2 * step - self.by_steps), self._info
        return halves * info.hop / (2 * info.sample_rate * self._steps_per_hop)

    def push(self, part: ChunkScores) -> StepScores:
        """Take the next chunk, and return the scores of the steps that it completes."""
        if part.step_logits is None or part.step_levels_db is None or not self.by_steps:
            scores = self._calibration.probabilities(part.logits, self._info.multi_label)
            counted = np.column_stack([scores * part.audible[:, None], np.ones(len(scores))])
            early, self._early_steps = counted[:1].repeat(self._early_steps, 0), 0
            return self._overlap_average(np.concatenate([early, counted]))
        if not self._info.favours_prominent:
            return StepScores(scores := sigmoid(part.step_logits), scores)
        effect = self._level_prior.push(part.step_levels_db)[:, None]
        return StepScores(*(sigmoid(part.step_logits + one) for one in (effect, effect.clip(0))))

    def finish(self) -> StepScores:
        """Return the scores of the steps under the last window."""
        return self._overlap_average(np.zeros_like(self._recent[: 0 if self.by_steps else None]))

    def _overlap_average(self, rows: Floats) -> StepScores:
        joined = np.concatenate([self._recent, rows])
        self._recent = joined[len(rows) :]
        totals = np.concatenate([np.zeros_like(joined[:1]), joined.cumsum(0)])
        sums = totals[self._span :] - totals[: -self._span]
        means = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
        return StepScores(means, means)


class _LevelPrior:
    """A logit offset: -1 for a step at the background level, up to 1 for one 6 dB above it.

    A model that was shown no background takes some backgrounds for its steady classes. That a
    sound stands out from what came before is evidence that it is not the background.
    """

    def __init__(self) -> None:
        self._past = np.zeros(0, np.float32)

    def push(self, levels_db: Floats) -> Floats:
        joined = np.concatenate([self._past, levels_db])
        ends = np.arange(len(self._past), len(joined)) + 1
        sizes = np.minimum(ends, _RECENT_STEPS)
        # Padding with infinity sorts last, so the medians at the start ignore it.
        padded = np.concatenate([np.full(_RECENT_STEPS, np.inf, np.float32), joined])
        recent = np.sort(padded[ends[:, None] + np.arange(_RECENT_STEPS)])
        usual = recent[np.arange(len(ends)), [(sizes - 1) // 2, sizes // 2]].sum(0) / 2
        effect = ((levels_db - usual - _ORDINARY_DB) / _FULL_EFFECT_DB).clip(-1, 1)
        # The penalty ramps in at the start, where the background level is not yet known.
        known = (2 * (ends - 1) / _RECENT_STEPS - 0.5).clip(0, 1)
        self._past = joined[-_RECENT_STEPS:]
        return np.maximum(effect, -known)
