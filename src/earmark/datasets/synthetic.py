"""A small made-up data set, so that a first run needs no download."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

RATE = 16000
CLIP_S = 2.0
_TIME = np.arange(round(RATE * CLIP_S)) / RATE


def _tone(hz: np.ndarray, harmonics: int = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hz) / RATE
    return np.sum([np.sin(k * phase) / k for k in range(1, harmonics + 1)], axis=0)


def _seconds_since_onset(rng: Generator, slowest_hz: float, fastest_hz: float) -> np.ndarray:
    return (_TIME + rng.random()) % (1 / rng.uniform(slowest_hz, fastest_hz))


def _noise(rng: Generator, slope: float) -> np.ndarray:
    spectrum = np.fft.rfft(rng.standard_normal(len(_TIME)))
    noise = np.fft.irfft(spectrum * (np.arange(len(spectrum)) + 100.0) ** slope)
    return noise / float(noise.std())


def _bird(rng: Generator) -> np.ndarray:
    since, note_s = _seconds_since_onset(rng, 2, 5), rng.uniform(0.06, 0.15)
    hz = rng.uniform(2500, 4500) + rng.uniform(-1500, 1500) * np.minimum(since / note_s, 1)
    envelope = np.sin(np.pi * np.minimum(since / note_s, 1))
    return _tone(hz) * envelope


def _engine(rng: Generator) -> np.ndarray:
    hz = rng.uniform(50, 130) * (1 + rng.uniform(-0.1, 0.1) * _TIME)
    return _tone(hz, harmonics=20) + 0.2 * _noise(rng, -1)


def _knock(rng: Generator) -> np.ndarray:
    since = _seconds_since_onset(rng, 1.5, 5)
    ring = np.sin(2 * np.pi * rng.uniform(150, 700) * since) + 0.3 * _noise(rng, -0.5)
    return ring * np.exp(-since * rng.uniform(30, 80))


def _rain(rng: Generator) -> np.ndarray:
    drops = rng.standard_normal(len(_TIME)) * (rng.random(len(_TIME)) < rng.uniform(0.002, 0.01))
    return 0.05 * _noise(rng, rng.uniform(-0.3, 0.3)) + drops


def _siren(rng: Generator) -> np.ndarray:
    swing = np.sin(2 * np.pi * (rng.uniform(0.5, 3) * _TIME + rng.random()))
    return _tone(rng.uniform(600, 1200) * (1 + rng.uniform(0.1, 0.3) * swing), harmonics=3)


SOUNDS: dict[str, Callable[[Generator], np.ndarray]] = {
    "bird": _bird,
    "engine": _engine,
    "knock": _knock,
    "rain": _rain,
    "siren": _siren,
}


def write_recording(path: Path, rng: Generator) -> list[tuple[float, str]]:
    """Write each class twice over a steady background.

    Args:
        path: The audio file to write.
        rng: The source of all random draws.

    Returns:
        The start, in seconds, and the label of each sound.
    """
    labels = rng.permutation([*SOUNDS, *SOUNDS]).tolist()
    audio = 0.01 * np.concatenate([_noise(rng, -0.7) for _ in range(3 * len(labels) + 2)])
    starts_s = [round(6 * number + rng.uniform(3, 5), 1) for number in range(len(labels))]
    for start_s, label in zip(starts_s, labels, strict=True):
        sound = SOUNDS[label](rng)
        audio[round(start_s * RATE) :][: len(sound)] += (
            sound / sound.std() * rng.uniform(0.03, 0.05)
        )
    soundfile.write(path, audio / np.abs(audio).max() / 2, RATE)
    return list(zip(starts_s, labels, strict=True))


def write_clip(path: Path, label: str, rng: Generator) -> None:
    """Write to `path` a sound of the class `label`, with a level and background from `rng`."""
    sound = SOUNDS[label](rng)
    background = _noise(rng, rng.uniform(-1, 0)) * 10 ** (-rng.uniform(5, 25) / 20)
    mix = sound / sound.std() + background
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, mix / np.abs(mix).max() * 10 ** (-rng.uniform(2, 25) / 20), RATE)
