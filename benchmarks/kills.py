"""Kill `train` and `detect` at random moments, run them again, and compare with undisturbed runs.

Usage: python benchmarks/kills.py CLASS_FOLDERS RECORDINGS [KILLS]
"""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import seconds

# Checkpoints come far more often than usual, so that kills also hit their writing.
PROGRAM = "from earmark.cli.main import main\nimport sys\n" + (
    "if 'train' in sys.argv: import earmark.training.loop as loop; loop.CHECKPOINT_EVERY_S = 0.1\n"
    "main()"
)


def outputs(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if not p.name.startswith(".")}


def trial(name, arguments, kills, rng):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        command = [
            sys.executable,
            "-c",
            PROGRAM,
            *(str(a).replace("OUT", str(out)) for a in arguments),
        ]

        def run(timeout=None):
            subprocess.run(command, capture_output=True, check=True, timeout=timeout)

        whole_s, expected, killed, jobs = seconds(run), outputs(out), 0, 0
        while killed < kills:
            shutil.rmtree(out)
            while not (out / "metrics.json").exists():
                try:
                    run(rng.uniform(0, 0.8 * whole_s) if killed < kills else None)
                    break
                except subprocess.TimeoutExpired:
                    killed += 1
            assert outputs(out) == expected, f"{name} differs after {killed} kills"
            jobs += 1
    print(f"{name}: {killed} kills in {jobs} jobs, all with identical output", flush=True)


def main(clips, recordings, kills=20):
    rng, small = random.Random(0), ["--epochs", "6", "--folds", "2", "--set", "width=6"]
    trial("train", ["train", clips, "-o", "OUT", *small], int(kills), rng)
    trial("detect", ["detect", recordings, "-m", "starter", "-o", "OUT/all.csv"], int(kills), rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
