"""Changes to a waveform that leave its class as it is."""

import numpy as np
from scipy.signal import lfilter, resample_poly

from earmark.audio.decode import Samples

_SPEED_STEPS, _SPEED_RANGE = 50, 8
_SPARED, _NOISY = 0.3, 0.5
_NOISE_UNDER_DB = (10, 40)


def coloured(samples: Samples, pole: float) -> Samples:
    """Duller for a pole near 1, and brighter below 0, at the same power."""
    filtered = lfilter([1], [1, -pole], samples)
    return (filtered * samples.std() / (filtered.std() + 1e-12)).astype(np.float32)


def augment_waveform(samples: Samples, rng: np.random.Generator) -> Samples:
    """At another speed and colour, at another place in the window, and half the time over noise."""
    size, step = len(samples), rng.integers(-_SPEED_RANGE, _SPEED_RANGE + 1)
    changed = resample_poly(samples, _SPEED_STEPS, _SPEED_STEPS + step * (rng.random() > _SPARED))
    changed = np.roll(np.pad(changed, (0, max(size - len(changed), 0))), rng.integers(size))
    loudest = np.clip(np.abs(changed).argmax() - size // 2, 0, len(changed) - size)
    changed = coloured(changed[loudest : loudest + size], rng.uniform(-0.5, 0.7))
    if rng.random() < _NOISY:
        noise = coloured(rng.standard_normal(size, np.float32), 1 - 10 ** rng.uniform(-2, 0))
        changed += noise * changed.std() * 10 ** (-rng.uniform(*_NOISE_UNDER_DB) / 20)
    return changed
