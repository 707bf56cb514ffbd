"""Try settings without touching a set's first fold: cross-validate on its other folds.

Usage: python benchmarks/search.py SET OUT [KEY=VALUE ...]
A key is a setting, `backbone`, `fine_tune`, `effort`, `test_fold`, or `shots` (clips a class).
"""

import sys
from pathlib import Path

from common import clips_of, few_shot, options_of, scored, write_table


def main(data, out, *arguments):
    clips = [clip for clip in clips_of(data) if clip.fold != "1"]
    run, options = Path(out, " ".join(arguments) or "defaults"), options_of(arguments)
    if shots := options["settings"].pop("shots", None):
        few_shot(clips, int(shots), run, **options)
    else:
        table = write_table(Path(out, "without-first-fold.csv"), clips, fold=lambda clip: clip.fold)
        scored(table, run, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
