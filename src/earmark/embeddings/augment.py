"""Changes to a waveform that leave its class as it is."""

import numpy as np
from scipy.signal import lfilter, resample_poly

from earmark.audio.decode import Samples

# The speed changes by up to 8 fiftieths.
_SPEED_STEPS, _SPEED_RANGE = 50, 8
# The shares of windows that keep their speed, and that get noise.
_SAME_SPEED, _NOISY = 0.3, 0.5
_NOISE_UNDER_DB = (10, 40)


def coloured(samples: Samples, pole: float) -> Samples:
    """Apply a one-pole filter at equal power: duller for a pole near 1, and brighter below 0."""
    filtered = lfilter([1], [1, -pole], samples)
    return (filtered * samples.std() / (filtered.std() + 1e-12)).astype(np.float32)


def augment_waveform(samples: Samples, rng: np.random.Generator) -> Samples:
    """Change a window's speed, position and spectral tilt, and half the time add noise."""
    size, step = len(samples), rng.integers(-_SPEED_RANGE, _SPEED_RANGE + 1)
    changed = resample_poly(
        samples, _SPEED_STEPS, _SPEED_STEPS + step * (rng.random() > _SAME_SPEED)
    )
    changed = np.roll(np.pad(changed, (0, max(size - len(changed), 0))), rng.integers(size))
    loudest = np.clip(np.abs(changed).argmax() - size // 2, 0, len(changed) - size)
    changed = coloured(changed[loudest : loudest + size], rng.uniform(-0.5, 0.7))
    if rng.random() < _NOISY:
        noise = coloured(rng.standard_normal(size, np.float32), 1 - 10 ** rng.uniform(-2, 0))
        changed += noise * changed.std() * 10 ** (-rng.uniform(*_NOISE_UNDER_DB) / 20)
    return changed
