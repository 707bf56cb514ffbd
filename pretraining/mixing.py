"""Endless training audio: the corpus's segments, altered and mixed as in real recordings."""

import io
import math

import numpy as np
import soundfile
import soxr
from corpus import Corpus
from scipy.signal import lfilter

from earmark.embeddings.channel_simulator import (
    ChannelSimulator,
    db_to_amplitude,
    log_uniform,
    quantised,
)
from earmark.models.builtin_constants import RATE

_CONDITIONS = ChannelSimulator(1 << 16)
_BANK = 256  # The number of prepared rooms, equalisers and noises.


class Mixer:
    """Makes examples of `samples` samples.

    Args:
        corpus: The sounds.
        samples: At most about 3 s.
        balance: From 0, where all segments are equally likely, to 1, where all clusters are.
        synthetic: The weight of a synthetic segment, where a recorded one has 1.
    """

    def __init__(self, corpus: Corpus, samples: int, balance: float, synthetic: float) -> None:
        self._corpus, self._samples = corpus, samples
        seconds = np.diff(corpus.segments[:, 1:])[:, 0] / RATE
        weights = np.where(corpus.is_synthetic, synthetic, 1.0) * np.minimum(seconds, 3) ** 0.5
        weights /= (np.bincount(corpus.clusters, weights)[corpus.clusters] + 1e-9) ** balance
        self._any = np.cumsum(weights)
        self._long = np.cumsum(weights * (seconds > 3))
        self._members = [
            np.flatnonzero(corpus.clusters == n) for n in range(corpus.clusters.max() + 1)
        ]
        rng = np.random.default_rng(0)
        self._equalisers = [_CONDITIONS.equaliser(rng) for _ in range(_BANK)]
        self._rooms = [_CONDITIONS.room(rng) for _ in range(_BANK)]
        self._noises = [_CONDITIONS.noise(rng) for _ in range(_BANK)]

    def example(self, rng: np.random.Generator) -> np.ndarray:
        """Return one sound, a few at once, a crowd of similar ones, or a whole scene."""
        kind = rng.choice(["one", "few", "crowd", "scene"], p=[0.45, 0.22, 0.06, 0.27])
        first = self._draw(self._long if kind == "scene" else self._any, rng)
        if kind == "crowd":
            alike = self._members[self._corpus.clusters[first]]
            others = rng.choice(alike, rng.integers(3, 9))
        else:
            number = {"one": 0, "few": rng.integers(1, 3), "scene": rng.integers(1, 5)}[kind]
            others = [self._draw(self._any, rng) for _ in range(number)]
        audio = self._source(first, rng)
        for other in others:
            audio += self._source(other, rng) * db_to_amplitude(rng.uniform(-18, 3))
        is_distant = kind in ("scene", "crowd")
        if rng.random() < (0.8 if is_distant else 0.45):
            response = self._equalisers[rng.integers(_BANK)]
            if rng.random() < 0.7:
                response = response * self._rooms[rng.integers(_BANK)]
            audio = _CONDITIONS.filtered(audio, response)
        if is_distant or rng.random() < 0.65:
            under_db = rng.uniform(-8, 22) if is_distant else rng.uniform(5, 55)
            noise = self._noises[rng.integers(_BANK)][
                rng.integers(_CONDITIONS.size - self._samples) :
            ]
            audio += noise[: self._samples] * audio.std() * db_to_amplitude(-under_db)
        return self._recorded(audio, rng)

    def degraded(self, audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an example as another room, microphone, line or codec would have passed it on."""
        peak, chances = np.abs(audio).max(), np.array([0.35, 0.25, 0.3, 0.15, 0.06])
        chosen = rng.random(len(chances)) < chances
        chosen[rng.choice(len(chances), p=chances / chances.sum())] |= not chosen.any()
        has_room, has_microphone, is_narrow, is_noisy, is_compressed = chosen
        responses = [self._rooms[rng.integers(_BANK)]] * int(has_room)
        responses += [self._equalisers[rng.integers(_BANK)]] * int(has_microphone)
        if is_narrow:
            responses += [_CONDITIONS.band_pass(*log_uniform(rng, (80, 2800), (400, 6500)))]
        if responses:
            audio = _CONDITIONS.filtered(audio, math.prod(responses))
        audio = audio / (np.abs(audio).max() + 1e-20)
        if is_noisy:
            audio = quantised(audio, log_uniform(rng, 15, 500))
        if is_compressed:
            file, level = io.BytesIO(), rng.uniform(0.8, 0.95)  # 16 to 40 kbit/s.
            soundfile.write(
                file,
                audio / 2,
                RATE,
                format="MP3",
                bitrate_mode="CONSTANT",
                compression_level=level,
            )
            file.seek(0)
            audio = 2 * soundfile.read(file, dtype="float32")[0][-len(audio) :]
        return audio * peak

    def _recorded(self, audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Add what recorders and editors do: clipping, a narrow band, padding, a low gain."""
        audio /= np.abs(audio).max() + 1e-12
        if rng.random() < 0.04:
            audio = np.tanh(audio * np.float32(log_uniform(rng, 2, 20)))
        if rng.random() < 0.07:
            band_hz = log_uniform(rng, 50, 400), log_uniform(rng, 2500, 7000)
            audio = _CONDITIONS.filtered(audio, _CONDITIONS.band_pass(*band_hz))
        if rng.random() < 0.1:
            audio[rng.integers(self._samples // 8, self._samples) :] = 0
        # The gain control stops at 80 dB, so these come out as quiet as after a louder sound.
        return audio * db_to_amplitude(-rng.uniform(75, 110)) if rng.random() < 0.15 else audio

    def _draw(self, cumulative: np.ndarray, rng: np.random.Generator) -> int:
        return int(cumulative.searchsorted(rng.random() * cumulative[-1]))

    def _source(self, segment: int, rng: np.random.Generator) -> np.ndarray:
        """Return a segment at another speed and at unit power, cut or repeated to length."""
        package, start, end = self._corpus.segments[segment]
        speed = np.exp(rng.normal(0, rng.choice([0.05, 0.2, 0.5]))).clip(0.35, 2)
        needed = int(self._samples * speed) + 8
        start += rng.integers(max(end - start - needed, 0) + 1)
        stored = np.asarray(self._corpus.audio[package][start : min(end, start + needed)], "f4")
        sound = soxr.resample(stored, RATE * speed, RATE, "QQ")[: self._samples]
        if rng.random() < 0.4:
            sound = lfilter(np.float32([1]), np.float32([1, -rng.uniform(-0.7, 0.95)]), sound)
        sound = sound[:: -1 if rng.random() < 0.03 else 1] / (sound.std() + 1e-3)
        audio, spare = np.zeros(self._samples, np.float32), self._samples - len(sound)
        if spare < self._samples // 4 or rng.random() < 0.3:
            audio[(place := rng.integers(spare + 1)) : place + len(sound)] = sound
            return audio
        period, jitter = len(sound) * log_uniform(rng, 0.5, 1.5), log_uniform(rng, 0.005, 0.5)
        period += RATE * log_uniform(rng, 0.02, 0.8)
        place = round(rng.uniform(0, min(period, spare) / 2))
        while place < self._samples:
            part = sound[: self._samples - place]
            audio[place : place + len(part)] += part * db_to_amplitude(
                rng.normal(0, 1 + 8 * jitter)
            )
            place += round(period * np.exp(rng.normal(0, jitter)))
        return audio
