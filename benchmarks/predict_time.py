"""`earmark predict` beside YAMNet, as whole processes: one clip, a folder, and short cuts of it.

Usage: python benchmarks/predict_time.py FOLDER YAMNET.tflite [MODEL ...]
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import EARMARK, process_seconds, report, yamnet_seconds

SHORT_CLIPS = 5000


def write_short_cuts(clips, folder):
    """From 0.2 to 0.95 s, each of its own length."""
    rng = np.random.default_rng(0)
    for number, path in zip(range(SHORT_CLIPS), itertools.cycle(clips)):
        audio, rate = soundfile.read(path, dtype="int16")
        soundfile.write(folder / f"{number}.wav", audio[: int(rate * rng.uniform(0.2, 0.95))], rate)


def main(folder, yamnet, *models):
    clips = sorted(Path(folder).rglob("*.wav"))
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as short:
        shutil.copy(clips[0], one)
        write_short_cuts(clips, Path(short))
        for what, inputs, repeats in (
            ("One clip", one, 15),
            (f"{len(clips)} clips", folder, 3),
            (f"{SHORT_CLIPS} clips under a second", short, 3),
        ):
            peer_s = yamnet_seconds(yamnet, inputs, ["windows", "files"], repeats)
            for model in models or ["starter"]:
                command = [*EARMARK, "predict", inputs, "-m", model, "--format", "csv"]
                report(f"{what}, {model}", process_seconds(command, repeats), "YAMNet", peer_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
