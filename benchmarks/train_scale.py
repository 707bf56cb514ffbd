"""Time and peak private memory of one epoch on 2,000 and 20,000 generated clips. Linux only.

Usage: python benchmarks/train_scale.py
"""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from check_scale import growing_set
from common import EARMARK


def measured(folder):
    with tempfile.TemporaryDirectory() as out:
        command = [*EARMARK, "train", folder, "-o", f"{out}/run", "--epochs", "1"]
        environment, started, peak_kb = {**os.environ, "EARMARK_CACHE": out}, time.monotonic(), 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, env=environment, **quiet)
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_kb = max(peak_kb, int(found[1]) if found else 0)
            time.sleep(0.05)
        assert process.returncode == 0
        return time.monotonic() - started, peak_kb / 1024


def main():
    results = []
    for size, folder in growing_set():
        results.append(measured(folder))
        print(f"{size} clips: {results[-1][0]:.1f} s, {results[-1][1]:.0f} MB", flush=True)
    print("Ratios of time and memory:", np.divide(*results[::-1]).round(2))


if __name__ == "__main__":
    main()
