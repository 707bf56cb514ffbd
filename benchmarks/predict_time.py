"""`earmark predict` as a whole process: one clip beside importing torch, a folder beside YAMNet.

Usage: python benchmarks/predict_time.py FOLDER YAMNET.tflite [MODEL]
"""

import sys
from pathlib import Path

from common import EARMARK, process_seconds, report


def main(folder, yamnet, model="starter"):
    predict, clips = [*EARMARK, "predict", "-m", model], sorted(Path(folder).rglob("*.wav"))
    ours_s = process_seconds([*predict, clips[0]], 9)
    report(
        "One clip",
        ours_s,
        "import torch",
        process_seconds([sys.executable, "-c", "import torch"], 9),
    )
    ours_s = process_seconds([*predict, folder, "--format", "csv"], 3)
    peer = [sys.executable, Path(__file__).with_name("yamnet.py"), yamnet, folder]
    for spread in ("windows", "files"):
        peer_s = process_seconds([*peer, spread], 3)
        report(f"{len(clips)} clips", ours_s, f"YAMNet, threads over {spread}", peer_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
