"""The TUT 2018 path on its real metadata, with short generated stereo clips. It gives no score.

Usage: python benchmarks/tut2018_protocol.py FOLDER_WITH_META_CSV
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import earmark


def main(metadata):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        (data / "audio").mkdir(parents=True)
        (data / "evaluation_setup").mkdir()
        for listing in [Path(metadata, "meta.csv"), *Path(metadata).glob("evaluation_setup/*")]:
            shutil.copyfile(listing, data / listing.relative_to(metadata))
        with (data / "meta.csv").open() as table:
            for row in csv.DictReader(table, delimiter="\t"):
                soundfile.write(data / row["filename"], rng.normal(0, 0.1, (12000, 2)), 48000)
        run = earmark.crossval(data, Path(scratch, "run"), model="subspectral-gaussian", epochs=1)
    print(run.metrics["split"])
    for fold in run.metrics["folds"]:
        print(f"fold {fold['fold']}: fitted on {fold['fit_clips']}, tested on {fold['test_clips']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
