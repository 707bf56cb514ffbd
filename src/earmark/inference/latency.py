"""A model that answers live audio sooner, by hearing less of what follows each moment."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from earmark.audio.decode import Samples
from earmark.errors import UsageError
from earmark.inference.model_info import STEP_LOGITS
from earmark.inference.session import ModelSession

# Seconds for a microphone's block, the resampler's delay and the model's work.
_OVERHEAD_S = 0.1
_MIN_HOP_S, _MAX_LATENCY_S = 0.1, 3600.0


class LowLatencySession(ModelSession):
    """Shares the model of `session`, and scores a sound within `latency_s` of its onset.

    A step's score comes from its own logits, with a shorter lookahead. For a `timeline`, and for a
    model without such logits, it comes from the one window that ends with the step.

    Raises:
        UsageError: The model's steps are too long for that.
    """

    def __init__(self, session: ModelSession, latency_s: float, timeline: bool) -> None:
        vars(self).update(vars(session))
        info, spec = session.info, session.window_spec
        if spec.context:
            by_steps = STEP_LOGITS in session.outputs and not timeline
            # The first step that a sound fills is centred up to a step and a half after its onset.
            before = 3 * spec.hop // (2 * info.steps_per_hop) if by_steps else spec.hop
            # Finer steps come a hop at a time.
            least = spec.hop if by_steps and info.steps_per_hop > 1 else 1
        else:
            by_steps, before, least = False, 0, min(spec.hop, round(_MIN_HOP_S * info.sample_rate))
        least_s = math.ceil(100 * (_OVERHEAD_S + (before + least) / info.sample_rate) - 1e-6) / 100
        if not least_s <= latency_s <= _MAX_LATENCY_S:
            raise UsageError(
                f"This model's latency can be from {least_s:g} to {_MAX_LATENCY_S:g} s, "
                f"not {latency_s:g}."
            )
        budget = max(round((latency_s - _OVERHEAD_S) * info.sample_rate) - before, least)
        if not spec.context:
            self.window_spec = replace(spec, hop=min(spec.hop, budget))
            self.info = replace(info, hop=self.window_spec.hop)
        elif by_steps:
            # Steps need not wait for a whole window, though the model takes no less than one.
            context = max(spec.context, math.ceil(spec.window / spec.hop) * spec.hop)
            lookahead = min(spec.after, budget)
            self.window_spec = replace(spec, window=spec.hop, context=context, lookahead=lookahead)
        else:
            self.window_spec = replace(spec, lookahead=min(spec.after, budget))
        self.averages_windows = False

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        """Return the named outputs. Audio that is shorter than a window is padded with silence."""
        missing = max(0, self.info.window - audio.shape[2])
        return super().run(np.pad(audio, [(0, 0), (0, 0), (0, missing)]), outputs)
