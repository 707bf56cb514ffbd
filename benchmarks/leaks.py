"""How much of a random split's inflation is left when UrbanSound8K comes without its table.

Usage: python benchmarks/leaks.py URBANSOUND8K OUT EPOCHS [by-source|folders|renamed|random ...]
Finished runs and folds are not run again.
"""

import functools
import random
import shutil
import sys
from pathlib import Path

import common

from earmark import DataOptions
from earmark.datasets.load import load_data


def class_folders(data, target, rename):
    clips = load_data(data, DataOptions()).dataset.clips
    rng = random.Random(0)
    for clip in clips:
        name = f"{rng.getrandbits(64):016x}.wav" if rename else clip.path.name
        (target / clip.labels[0]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(clip.path, target / clip.labels[0] / name)
    return target


def main(data, out, epochs, *runs):
    scored = functools.partial(common.scored, epochs=int(epochs))
    for name in runs or ("by-source", "folders", "renamed", "random"):
        if name == "by-source":
            metrics = scored(data, Path(out, name), split="grouped")
        elif name == "random":
            # Random folds hardly differ from each other, so one of the five will do.
            metrics = scored(data, Path(out, name), split="random", test_fold=1)
        else:
            copy = class_folders(data, Path(out, f"{name}-audio"), rename=name == "renamed")
            metrics = scored(copy, Path(out, name))
        print(f"    {metrics['split']['groups']}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
