"""A convolutional encoder of audio of any length, which gives features every 160 ms."""

import functools
import hashlib
import math
from dataclasses import dataclass, replace

import torch
from scipy.signal import firwin, kaiserord
from torch import nn

from earmark.audio.decode import Samples
from earmark.inference.chunks import WindowSpec
from earmark.inference.model_info import AUDIO
from earmark.inference.session import OnnxSession
from earmark.models.builtin_constants import FEATURES, FUTURE_S, LEVELS, PAST_S, RATE, STEP, TOP_HZ
from earmark.onnx_export.convert import trace
from earmark.onnx_export.graphs import join


@dataclass(frozen=True)
class StepEncoder:
    """A frozen encoder that runs in ONNX Runtime. Safe to call from several threads.

    Attributes:
        name: What messages call it.
        content: An ONNX model from `audio` `(batch, 1, samples)` to the outputs of `encode`.
        receptive_radius_steps: Its convolutions see less far than this to either side.
        other_sounds: Pooled roots of its activations for all kinds of sound, `(sounds, features)`,
            from which a head learns what is not its classes.
    """

    name: str
    content: bytes
    receptive_radius_steps: int
    other_sounds: Samples | None = None

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the model."""
        return hashlib.sha256(self.content).hexdigest()

    def encode(self, audio: Samples) -> tuple[Samples, Samples]:
        """Encode `audio` `(batch, 1, samples)`, in `samples // STEP + 1` steps.

        Returns:
            The activations at several depths, side by side, `(batch, steps, features)`. None is
            negative, and they do not depend on the audio's gain. Then the natural log of each
            step's peak magnitude, `(batch, steps, 1)`.
        """
        features, levels = self._session.run(audio, [FEATURES, LEVELS])
        return features, levels

    @functools.cached_property
    def _session(self) -> OnnxSession:
        return OnnxSession(self.content, self.name, threads=1)


def with_decimator(encoder: StepEncoder) -> StepEncoder:
    """Return `encoder` for audio at twice its sample rate."""
    # Flat up to the encoders' 7.5 kHz, and 80 dB down where it would fold back into that band.
    length, beta = kaiserord(80, 2 * (RATE / 2 - TOP_HZ) / RATE)
    taps = firwin(length | 1, 0.5, window=("kaiser", beta))
    layer = nn.Conv1d(1, 1, len(taps), stride=2, padding=len(taps) // 2, bias=False)
    layer.load_state_dict({"weight": torch.from_numpy(taps)[None, None]})
    # An odd last sample is dropped, so that the steps are those of the full rate.
    module = nn.Sequential(nn.ConstantPad1d((0, -1), 0), layer)
    decimator = trace(module, {AUDIO: torch.zeros(2, 1, 2 * STEP)}, ["halved"], [AUDIO])
    return replace(encoder, content=join(decimator, encoder.content, {AUDIO: "halved"}))


def window_spec_for(
    window: int, receptive_radius_steps: int, sample_rate: int = RATE
) -> WindowSpec:
    """Return how a model on a step encoder scans audio.

    Args:
        window: In samples at the encoder's rate.
        receptive_radius_steps: How far the model sees to either side, without the gain control.
        sample_rate: That of the model's input, and of the result.
    """
    before, after = (
        receptive_radius_steps + math.ceil(s * RATE / STEP) for s in (PAST_S, FUTURE_S)
    )
    factor = sample_rate // RATE
    hop = factor * STEP
    return WindowSpec(factor * window, hop, before * hop, channels=1, lookahead=after * hop)
