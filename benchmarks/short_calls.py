"""Generated 100 ms calls in real outdoor scenes, learned from Raven tables with no options.

Usage: python benchmarks/short_calls.py TUT2017 OUT
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import soundscape
from scipy.signal import chirp
from soundscape import RATE

import earmark
from earmark.annotations import Box, raven

SWEEPS_HZ = {"rising": (2500, 4000), "falling": (4500, 3000)}
EVERY_S, CALL_S = 12, 0.1


def write_recording(path, scenes, seconds, rng):
    """While it lasts, a call is from 6 dB under to 6 dB over its scene."""
    audio, boxes = soundscape.background(scenes, seconds, rng), []
    time = np.arange(round(CALL_S * RATE)) / RATE
    for slot in range(seconds // EVERY_S):
        start_s, label = (
            EVERY_S * slot + rng.uniform(1, EVERY_S - 1),
            str(rng.choice(list(SWEEPS_HZ))),
        )
        first_hz, last_hz = np.multiply(SWEEPS_HZ[label], rng.uniform(0.9, 1.1))
        call = chirp(time, first_hz, CALL_S, last_hz) * np.hanning(len(time))
        audio[round(start_s * RATE) :][: len(call)] += (
            call / call.std() * 0.01 * 10 ** rng.uniform(-0.3, 0.3)
        )
        boxes.append(Box(start_s, start_s + CALL_S, label, *sorted((first_hz, last_hz))))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, RATE, subtype="FLOAT")
    with path.with_suffix(raven.SUFFIX).open("w") as table:
        raven.write(table, boxes, RATE / 2)


def main(tut2017, out):
    out, rng = Path(out), np.random.default_rng(0)
    for fold in "1234":
        scenes = soundscape.scene_files(tut2017, [fold], indoors=False)
        write_recording(
            out / ("new" if fold == "1" else "data") / f"{fold}.wav",
            scenes,
            600 if fold == "1" else 300,
            rng,
        )
    if not (out / "run" / "model.onnx").exists():
        print(earmark.train(out / "data", out / "run", model="compact"))
    print(earmark.evaluate(out / "run", out / "new"))


if __name__ == "__main__":
    main(*sys.argv[1:])
