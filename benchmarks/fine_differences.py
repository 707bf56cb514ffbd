"""Classes that differ only in what augmentation changes. Each should still be learned.

Usage: python benchmarks/fine_differences.py [--seed N] [--model NAME] [KIND ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import earmark

RATE, CLIP_S, CLIPS = 16000, 3.0, 30
TIME = np.arange(round(RATE * CLIP_S)) / RATE


def note(hz, start_s, length_s):
    edges = np.clip(np.minimum(TIME - start_s, start_s + length_s - TIME) / 0.01, 0, 1)
    return np.sin(2 * np.pi * hz * TIME) * edges


def pitch(second, rng):
    hz = 800 * (1.05 if second else 1) * rng.uniform(0.995, 1.005)
    return note(hz, rng.uniform(0, 1), rng.uniform(1, 2)) * rng.uniform(0.05, 0.4)


def pulse_rate(second, rng):
    beats = TIME * (6 if second else 5) * rng.uniform(0.98, 1.02) + rng.random()
    return note(rng.uniform(500, 2500), 0, CLIP_S) * (beats % 1 < 0.4) * rng.uniform(0.05, 0.4)


def order(second, rng):
    pair = rng.uniform(0.9, 1.1, 2) * ((1500, 600) if second else (600, 1500))
    start_s, gap_s = rng.uniform(0, 0.8), rng.uniform(0.1, 1.0)
    notes = note(pair[0], start_s, 0.5) + note(pair[1], start_s + 0.5 + gap_s, 0.5)
    return notes * rng.uniform(0.05, 0.4)


def level(second, rng):
    gain = 0.1 * (2 if second else 1) * 10 ** (rng.uniform(-1, 1) / 20)
    hiss = 0.03 * rng.standard_normal(len(TIME))
    return gain * (note(rng.uniform(500, 2500), rng.uniform(0, 1), rng.uniform(1, 2)) + hiss)


KINDS = {kind.__name__: kind for kind in (pitch, pulse_rate, order, level)}


def write_set(folder, kind, rng, clips):
    for second, label in enumerate("ab"):
        (folder / label).mkdir(parents=True)
        for number in range(clips):
            hiss = 0 if kind is level else 0.003 * rng.standard_normal(len(TIME))
            soundfile.write(folder / label / f"{number}.wav", kind(second, rng) + hiss, RATE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    for name in arguments.kinds:
        rng = np.random.default_rng(arguments.seed)
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, "data")
            # Given folders make this one fit, with default settings, scored on fresh clips.
            for split, clips in (("train", CLIPS), ("validation", 3), ("test", 100)):
                write_set(data / split, KINDS[name], rng, clips)
            run = earmark.train(data, Path(scratch, "run"), model=arguments.model)
            print(f"{name:12}{100 * run.accuracy:.1f}%")


if __name__ == "__main__":
    main()
