"""What is read from a model for each chunk of audio: class scores, or embeddings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.inference.chunks import Chunk, WindowSpec
from earmark.inference.model_info import EMBEDDING, LOGITS, STEP_LOGITS, WINDOW_LOGITS, Floats
from earmark.inference.session import ModelSession

ABSENT_LOGIT = -20.0
# A step counts as audible if there is sound within this many steps of it.
_AUDIBLE_STEPS = 2


class Readout[Part](Protocol):
    """How to cut audio for a model, which outputs to ask for, and what to make of them."""

    def window_spec(self, session: ModelSession) -> WindowSpec:
        """Return how the windows are laid over the audio."""

    def outputs(self, session: ModelSession) -> list[str]:
        """Return the names of the model's outputs that are needed."""

    def collect(self, session: ModelSession, chunk: Chunk, outputs: list[Samples]) -> Part:
        """Return the result for a chunk, given its rows of the outputs."""


def read_chunks[Part](
    session: ModelSession, readout: Readout[Part], chunks: Sequence[Chunk]
) -> list[Part]:
    """Run the model on chunks, with one call for all whose inputs have the same length.

    Args:
        session: The model.
        readout: What to read.
        chunks: They may come from different recordings.

    Returns:
        One result for each chunk, in order.
    """
    spec, names = readout.window_spec(session), readout.outputs(session)
    inputs = [chunk.model_input(spec) for chunk in chunks]
    by_length: dict[int, list[int]] = defaultdict(list)
    for index, audio in enumerate(inputs):
        by_length[audio.shape[2]].append(index)
    parts = {}
    for indices in by_length.values():
        batch = np.concatenate([inputs[i] for i in indices]) if indices[1:] else inputs[indices[0]]
        outputs, end = session.run(batch, names), 0
        for index in indices:
            rows = slice(end, end := end + len(inputs[index]))
            parts[index] = readout.collect(session, chunks[index], [one[rows] for one in outputs])
    return [parts[index] for index in range(len(chunks))]


@dataclass(frozen=True)
class ChunkScores:
    """A model's logits for one chunk.

    Attributes:
        chunk: The audio that was scored.
        logits: `(windows, classes)`.
        audible: Whether each window holds more than silence.
        step_logits: `(steps, classes)`, continuing those of the previous chunk. Step `i` is centred
            on sample `i * hop / steps_per_hop`. `None` if not asked for, or if there are none.
        step_audible: Whether there is sound near each step.
        step_levels_db: The level around each step, in dB relative to full scale.
    """

    chunk: Chunk
    logits: Samples
    audible: NDArray[np.bool_]
    step_logits: Samples | None = None
    step_audible: NDArray[np.bool_] | None = None
    step_levels_db: Samples | None = None


@dataclass(frozen=True)
class ScoreReadout:
    """Reads the logits of each window and, with `with_steps`, those of each step too."""

    with_steps: bool = False

    def window_spec(self, session: ModelSession) -> WindowSpec:
        """Return the model's own windows."""
        return session.window_spec

    def outputs(self, session: ModelSession) -> list[str]:
        """Return the sliding outputs if the model has them."""
        if not session.window_spec.context:
            return [LOGITS]
        has_steps = self.with_steps and STEP_LOGITS in session.outputs
        return [WINDOW_LOGITS, STEP_LOGITS] if has_steps else [WINDOW_LOGITS]

    def collect(self, session: ModelSession, chunk: Chunk, outputs: list[Samples]) -> ChunkScores:
        """Drop the scores of the chunk's context, and mark its silence."""
        spec = session.window_spec
        lead = (chunk.start - chunk.origin) // spec.hop
        has_sound = _amplitudes(chunk, spec.hop) >= session.info.silence_peak
        audible = _any_within(has_sound, 0, spec.audible_hops - 1)[lead : lead + chunk.windows]
        if not spec.context:
            return ChunkScores(chunk, outputs[0], audible)
        by_window, *by_step = outputs
        logits = by_window[0, lead : lead + chunk.windows]
        if not by_step:
            return ChunkScores(chunk, logits, audible)
        # Each window brings the step at its end, and the first one also the steps before that.
        reach, each = spec.window // spec.hop, session.info.steps_per_hop
        end = each * (lead + chunk.windows + reach)
        if chunk.is_last:
            end = each * chunk.unpadded // spec.hop + 1
        steps = slice(each * (lead + reach) if chunk.start else 0, end)
        near_sound = _any_within(has_sound, _AUDIBLE_STEPS, _AUDIBLE_STEPS - 1)
        step_audible = near_sound.repeat(each)[steps]
        step_logits = np.where(
            step_audible[:, None], by_step[0][0, steps], np.float32(ABSENT_LOGIT)
        )
        levels_db = _levels_db(chunk, spec.hop).repeat(each)[steps]
        return ChunkScores(chunk, logits, audible, step_logits, step_audible, levels_db)


@dataclass(frozen=True)
class EmbeddingReadout:
    """Reads the embeddings of windows that follow each other without overlap."""

    def window_spec(self, session: ModelSession) -> WindowSpec:
        """Return windows whose hop is their length."""
        info = session.info
        return WindowSpec(info.window, info.window, 0, info.channels)

    def outputs(self, session: ModelSession) -> list[str]:
        """Return the embedding's name."""
        return [EMBEDDING]

    def collect(
        self, session: ModelSession, chunk: Chunk, outputs: list[Samples]
    ) -> tuple[Samples, Floats]:
        """Return the embeddings `(windows, features)`, and each window's start in seconds."""
        info = session.info
        return outputs[0], (chunk.start + info.window * np.arange(chunk.windows)) / info.sample_rate


def _amplitudes(chunk: Chunk, hop: int) -> Samples:
    """Half of each hop's peak-to-peak range, so that a constant offset is silence too."""
    samples = chunk.samples[: chunk.unpadded]
    amplitudes = np.zeros(len(chunk.samples) // hop + 1, np.float32)
    starts = np.arange(0, len(samples), hop)
    highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
    amplitudes[: len(starts)] = (highs - lows).max(1) / 2
    return amplitudes


def _any_within(flags: NDArray[np.bool_], before: int, after: int) -> NDArray[np.bool_]:
    return np.convolve(flags, np.ones(before + after + 1))[after : after + len(flags)] > 0


def _levels_db(chunk: Chunk, hop: int) -> Samples:
    """The mean power of the four hops around each step."""
    hops = len(chunk.samples) // hop
    power = chunk.samples[: hops * hop].reshape(hops, -1).var(1)
    around = power.take(np.arange(hops + 1) + np.arange(-2, 2)[:, None], mode="clip").sum(0) / 4
    return 10 * np.log10(around + 1e-20)
