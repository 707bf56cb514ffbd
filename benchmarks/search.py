"""Try settings without touching a set's first fold: cross-validate on its other folds.

Usage: python benchmarks/search.py SET OUT [KEY=VALUE ...]
"""

import csv
import sys
from pathlib import Path

from common import scored

from earmark import DataOptions
from earmark.data.load import load_data


def main(data, out, *settings):
    table = Path(out, "without-first-fold.csv")
    table.parent.mkdir(parents=True, exist_ok=True)
    clips = load_data(data, DataOptions()).dataset.clips
    with table.open("w", newline="", encoding="utf-8") as file:
        rows = [(c.path.resolve(), *c.labels, c.group, c.fold) for c in clips if c.fold != "1"]
        csv.writer(file).writerows([("path", "label", "group", "fold"), *rows])
    changes = dict(setting.split("=") for setting in settings)
    scored(table, Path(out, " ".join(settings) or "defaults"), settings=changes)


if __name__ == "__main__":
    main(*sys.argv[1:])
