"""Procedural sounds, for kinds of source that the packages have few recordings of."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.signal import fftconvolve, lfilter

from earmark.embeddings.channel_simulator import log_uniform
from earmark.models.builtin_constants import RATE

SAMPLES = 4 * RATE
_TIMES = np.arange(SAMPLES) / RATE


def _contour(rng, samples, knots):
    """A smooth curve through standard normal values."""
    values = rng.standard_normal(max(round(knots), 2))
    return PchipInterpolator(np.linspace(0, samples, len(values)), values)(np.arange(samples))


def _resonate(signal, hz, quality):
    radius = np.exp(-np.pi * hz / quality / RATE)
    return lfilter([1, 0, -1], [1, -2 * radius * np.cos(2 * np.pi * hz / RATE), radius**2], signal)


def _unit(signal):
    return signal / (signal.std() + 1e-12)


def _body(rng, signal, low_hz=100, high_hz=7000, qualities=(1, 30)):
    """Pass a signal through a few random resonances."""
    peaks = log_uniform(rng, low_hz, high_hz, rng.integers(2, 8))
    parts = (_unit(_resonate(signal, hz, log_uniform(rng, *qualities))) for hz in peaks)
    return _unit(sum(part * log_uniform(rng, 0.2, 1) for part in parts))


def _harmonics(hz, amplitudes):
    phase = 2 * np.pi * np.cumsum(hz) / RATE
    phase = (phase % (2 * np.pi)).astype(np.float32)
    partials = enumerate(amplitudes, 1)
    return sum(size * np.sin(n * phase) * (n * hz < RATE / 2) for n, size in partials)


def _pulses(hz):
    return np.diff(np.floor(np.cumsum(hz) / RATE), prepend=0)


def _sequence(rng, make, period_s, jitter):
    """Repeat what `make` returns, more or less regularly and with some pauses."""
    signal, start = np.zeros(SAMPLES), round(rng.uniform(0, 0.3) * RATE)
    pauses = rng.choice([0, 0.1, 0.3])
    while start < SAMPLES:
        sound = make()[: SAMPLES - start]
        signal[start : start + len(sound)] += sound * np.exp(rng.normal(0, 0.1 + jitter))
        gap_s = period_s * np.exp(rng.normal(0, jitter)) + rng.random() * (rng.random() < pauses)
        start += max(round(gap_s * RATE), 16)
    return signal


def _envelope(rng, samples):
    return np.sin(np.pi * np.linspace(0, 0.999, samples) ** log_uniform(rng, 0.3, 2)) ** 0.7


def bird(rng):
    """Whistles, chirps and trills from a small repertoire."""
    pitch, length_s = log_uniform(rng, 500, 6000), log_uniform(rng, 0.02, 0.5)
    partials = log_uniform(rng, 0.02, 0.8) ** np.arange(rng.integers(1, 6))

    def syllable():
        samples = round(length_s * RATE * rng.uniform(0.6, 1.4))
        trill = np.sin(2 * np.pi * log_uniform(rng, 15, 200) * _TIMES[:samples])
        sweep = _contour(rng, samples, rng.integers(2, 6)) * log_uniform(rng, 0.03, 0.35)
        depth = rng.choice([0, 1]) * rng.uniform(0, 0.15)
        tone = _harmonics(pitch * np.exp(sweep + depth * trill), partials)
        return tone * _envelope(rng, samples) * (1 + 5 * depth * trill)

    repertoire = [syllable() for _ in range(rng.integers(1, 6))]
    period_s = length_s * rng.uniform(1.1, 3)
    return _sequence(rng, lambda: repertoire[rng.integers(len(repertoire))], period_s, 0.15)


def insect(rng):
    """Stridulation and croaks: pulses that ring at one frequency, in chirps."""
    rate = log_uniform(rng, 12, 250) * np.exp(0.02 * _contour(rng, SAMPLES, 8))
    gate = (_TIMES * log_uniform(rng, 0.5, 8) + rng.random()) % 1 < rng.uniform(0.2, 1.2)
    burst = rng.standard_normal(round(log_uniform(rng, 2, 200)))
    strokes = fftconvolve(_pulses(rate) * gate, burst)[:SAMPLES]
    hz, quality = log_uniform(rng, 700, 7500), log_uniform(rng, 3, 60)
    return _resonate(_resonate(strokes, hz, quality), hz, quality)


def voice(rng):
    """Cries, barks and buzzes: a rough glottal source through formants."""
    pitch, length_s = log_uniform(rng, 80, 900), log_uniform(rng, 0.08, 2.5)
    formants = np.cumsum(rng.uniform(0.5, 1.5, 4)) * log_uniform(rng, 500, 1600)
    roughness, breath = log_uniform(rng, 0.002, 0.15), log_uniform(rng, 0.01, 2)

    def call():
        samples = round(length_s * RATE * rng.uniform(0.7, 1.3))
        melody = 0.08 * _contour(rng, samples, 2 + 4 * length_s) + 0.3 * _envelope(rng, samples)
        hz = pitch * np.exp(melody + roughness * _contour(rng, samples, samples / 80))
        source = _unit(_harmonics(hz, 1 / np.arange(1, min(7000 // pitch, 40))))
        source += breath * rng.standard_normal(samples)
        vowels = [
            sum(_resonate(source, min(f * rng.uniform(0.8, 1.2), 7500), 7) for f in formants)
            for _ in range(2)
        ]
        opening = np.linspace(0, 1, samples)
        return (vowels[0] * opening + vowels[1] * (1 - opening)) * _envelope(rng, samples)

    return _sequence(rng, call, length_s * rng.uniform(1.2, 3), 0.2)


def engine(rng):
    """Uneven firing pulses, with noise that pulses along."""
    drift = log_uniform(rng, 0.003, 0.3) * _contour(rng, SAMPLES, rng.integers(2, 8))
    firing = _pulses(log_uniform(rng, 8, 180) * np.exp(drift))
    cylinders = rng.uniform(0.5, 1, rng.integers(1, 7))
    firing *= cylinders[np.cumsum(firing).astype(int) % len(cylinders)]
    decay = lfilter([1], [1, -np.exp(-1 / log_uniform(rng, 10, 400))], firing)
    clatter = _body(rng, (decay + 0.2 * rng.random()) * rng.standard_normal(SAMPLES), 200)
    return _body(rng, firing, 50, 1500, (1, 10)) + log_uniform(rng, 0.1, 3) * clatter


def motor(rng):
    """Drills, fans and vacuum cleaners: whining partials over broad noise."""
    drift = log_uniform(rng, 0.001, 0.15) * _contour(rng, SAMPLES, rng.integers(2, 14))
    whine = _harmonics(log_uniform(rng, 50, 900) * np.exp(drift), rng.random(24) ** 5)
    air = _body(rng, rng.standard_normal(SAMPLES), 100, 7500, (0.5, 6))
    return (_unit(whine) + log_uniform(rng, 0.2, 6) * air) * np.exp(3 * drift)


def alarm(rng):
    """Sirens, horns and beeps."""
    cycle = (_TIMES * log_uniform(rng, 0.1, 8) + rng.random()) % 1
    shapes = (np.sin(2 * np.pi * cycle), cycle**0.5, 1 - abs(2 * cycle - 1), cycle > 0.5, 0 * cycle)
    shape = rng.integers(len(shapes))
    hz = log_uniform(rng, 280, 1000 if shape < 4 else 3500) * np.exp(rng.random() * shapes[shape])
    partials = rng.random(12) * np.arange(1, 13.0) ** -rng.uniform(0, 3)
    chord = [1, *rng.uniform(1.01, 1.35, rng.integers(2))]
    gate = cycle < rng.uniform(0.2, 0.9) if shape == 4 else 1
    return sum(_harmonics(hz * ratio, partials) for ratio in chord) * gate


def impact(rng):
    """Knocks, steps, ticks, hammering and bells, by modal synthesis."""
    ring_s, lowest = log_uniform(rng, 0.003, 0.8), log_uniform(rng, 70, 3000)
    times = _TIMES[: min(round(7 * ring_s * RATE) + 800, SAMPLES)]
    hz = log_uniform(rng, lowest, min(20 * lowest, 7800), (rng.integers(3, 25), 1))
    modes = np.sin(2 * np.pi * hz * times) * np.exp(-times / ring_s * (hz / lowest) ** 0.5)
    scrape = log_uniform(rng, 0.1, 5) * np.exp(-times / log_uniform(rng, 0.001, 0.04))
    sizes = rng.random(len(hz))

    def hit():
        ringing = (sizes * rng.uniform(0.5, 1, len(hz))) @ modes
        return ringing + scrape * rng.standard_normal(len(times))

    return _sequence(rng, hit, log_uniform(rng, 0.04, 1.2), log_uniform(rng, 0.005, 0.6))


def crackle(rng):
    """Rain, fire, rustling and applause: clicks at random times."""
    density = log_uniform(rng, 3, 1500) * np.exp(rng.random() * _contour(rng, SAMPLES, 12))
    signal = np.zeros(SAMPLES)
    for _ in range(4):
        clicks = (rng.random(SAMPLES) < density / RATE) * np.exp(rng.normal(0, 1, SAMPLES))
        grain = rng.standard_normal(800) * np.exp(-np.arange(800) / log_uniform(rng, 3, 150))
        signal += _body(rng, fftconvolve(clicks, grain)[:SAMPLES], 400, 7800, (0.5, 8))
    return signal + log_uniform(rng, 0.02, 3) * flow(rng)


def flow(rng):
    """Wind, surf, traffic and ventilation: noise whose colour and level drift."""
    knots, depth, top = log_uniform(rng, 2, 25), log_uniform(rng, 0.03, 1.3), rng.uniform(600, 7500)
    layers = (_body(rng, rng.standard_normal(SAMPLES), 40, top, (0.5, 5)) for _ in range(3))
    return _unit(sum(layer * np.exp(depth * _contour(rng, SAMPLES, knots)) for layer in layers))


def bubbles(rng):
    """Drips, pouring and streams: decaying tones that rise in pitch."""
    lowest = log_uniform(rng, 250, 2000)

    def bubble():
        hz = min(lowest * log_uniform(rng, 1, 6), 6000)
        decay = rng.uniform(0.02, 0.09) * hz
        times = _TIMES[: round(6 / decay * RATE)]
        rise = 1 + rng.uniform(0, 0.1) * decay * times
        return np.sin(2 * np.pi * hz * rise * times) * np.exp(-decay * times) * rng.random() ** 2

    water = _unit(_sequence(rng, bubble, log_uniform(rng, 0.003, 0.6), 0.7))
    return water + log_uniform(rng, 0.005, 0.7) * crackle(rng) / 5


_GENERATORS = (bird, insect, voice, engine, motor, alarm, impact, crackle, flow, bubbles)


def synthesise(number):
    """Return the sound that has this `number`: `SAMPLES` samples at any scale."""
    generator = _GENERATORS[number % len(_GENERATORS)]
    return generator(np.random.default_rng(number)).astype(np.float32)
