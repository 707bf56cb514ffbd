"""What a model says about one chunk: for each window and, where it can, for each step."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.inference.chunks import Chunk, WindowSpec
from earmark.inference.model_info import LOGITS, STEP_LOGITS, WINDOW_LOGITS
from earmark.inference.session import ModelSession

ABSENT_LOGIT = -20.0
_AUDIBLE_STEPS = 2


@dataclass(frozen=True)
class ChunkScores:
    logits: Samples
    """`(windows, classes)`"""
    audible: NDArray[np.bool_]
    step_logits: Samples | None = None
    """`(steps, classes)`, going on from the last chunk's. Step `i` is around sample `i * hop`."""
    step_audible: NDArray[np.bool_] | None = None
    step_levels_db: Samples | None = None


def score_chunk(session: ModelSession, chunk: Chunk, with_steps: bool = False) -> ChunkScores:
    info, window_spec = session.info, session.window_spec
    lead = (chunk.start - chunk.origin) // window_spec.hop
    heard = _swings(chunk, window_spec.hop) >= info.silence_peak
    span = -(-window_spec.window // window_spec.hop) + (window_spec.context > 0)
    audible = _any_within(heard, 0, span - 1)[lead : lead + chunk.windows]
    if not window_spec.context:
        return ChunkScores(session.run(separate_windows(chunk, window_spec), [LOGITS])[0], audible)
    wanted = [WINDOW_LOGITS, STEP_LOGITS][: 1 + (with_steps and STEP_LOGITS in session.outputs)]
    by_window, *by_step = session.run(np.ascontiguousarray(chunk.samples.T)[None], wanted)
    logits = by_window[0, lead : lead + chunk.windows]
    if not by_step:
        return ChunkScores(logits, audible)
    # Each window brings the step at its end, and the first one also the steps before that.
    reach = window_spec.window // window_spec.hop
    end = chunk.heard // window_spec.hop + 1 if chunk.is_last else lead + chunk.windows + reach
    own = slice(lead + reach if chunk.start else 0, end)
    sounding = _any_within(heard, _AUDIBLE_STEPS, _AUDIBLE_STEPS - 1)[own]
    step_logits = np.where(sounding[:, None], by_step[0][0, own], np.float32(ABSENT_LOGIT))
    return ChunkScores(
        logits, audible, step_logits, sounding, _levels_db(chunk, window_spec.hop)[own]
    )


def separate_windows(chunk: Chunk, window_spec: WindowSpec) -> Samples:
    """`(windows, channels, samples)`"""
    windows = sliding_window_view(
        chunk.samples[chunk.start - chunk.origin :], window_spec.window, axis=0
    )
    return np.ascontiguousarray(windows[:: window_spec.hop][: chunk.windows])


def _swings(chunk: Chunk, hop: int) -> Samples:
    """Half of each hop's range, so that a constant offset is silence too."""
    samples, swings = chunk.samples[: chunk.heard], np.zeros(len(chunk.samples) // hop + 1, "f4")
    starts = np.arange(0, len(samples), hop)
    highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
    swings[: len(starts)] = (highs - lows).max(1) / 2
    return swings


def _any_within(flags: NDArray[np.bool_], before: int, after: int) -> NDArray[np.bool_]:
    return np.convolve(flags, np.ones(before + after + 1))[after : after + len(flags)] > 0


def _levels_db(chunk: Chunk, hop: int) -> Samples:
    """Of the four hops around each step."""
    hops = len(chunk.samples) // hop
    power = chunk.samples[: hops * hop].reshape(hops, -1).var(1)
    around = power.take(np.arange(hops + 1) + np.arange(-2, 2)[:, None], mode="clip").sum(0) / 4
    return 10 * np.log10(around + 1e-20)
