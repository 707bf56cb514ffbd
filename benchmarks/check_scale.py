"""Time and peak memory of `earmark check` on 2,000 and 20,000 generated clips. Needs Unix.

Usage: python benchmarks/check_scale.py
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import EARMARK, process_seconds

from earmark.datasets.synthetic import SOUNDS, write_clip


def growing_set():
    rng, labels, made = np.random.default_rng(0), list(SOUNDS), 0
    with tempfile.TemporaryDirectory() as folder:
        for size in (2000, 20_000):
            for number in range(made, size):
                label = labels[number % len(labels)]
                write_clip(Path(folder, label, f"{number}.wav"), label, rng)
            made = size
            yield size, folder


def main():
    results = []
    for size, folder in growing_set():
        time_s = process_seconds([*EARMARK, "check", folder])
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        results.append((time_s, peak / (2**20 if sys.platform == "darwin" else 2**10)))
        print(f"{size} clips: {results[-1][0]:.1f} s, {results[-1][1]:.0f} MB", flush=True)
    print("Ratios of time and memory:", np.divide(*results[::-1]).round(1))


if __name__ == "__main__":
    main()
