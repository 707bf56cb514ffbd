"""Cross-validation with no options but those given. Finished sets and folds are not run again.

Usage: python benchmarks/accuracy.py DATA OUT [SET ...] [effort=E] [backbone=NAME] [shots=N]
DATA holds esc50, urbansound8k, tut2017 and esc10. The set esc10-quiet is esc10 at -30 dB.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import soundfile
from common import clips_of, few_shot, options_of, scored

from earmark.evaluation.clip_metrics import calibration_error

SETS = ("esc50", "urbansound8k", "tut2017", "esc10", "esc10-quiet")


def quieter_copy(source, target):
    for path in source.rglob("*.wav"):
        samples, rate = soundfile.read(path)
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(copy, samples * 10 ** (-30 / 20), rate, subtype="PCM_16")
    return target


def print_calibration(predictions):
    """Beside that of a model whose confidences are exactly its chances, on as many clips."""
    with predictions.open() as table:
        rows = list(csv.DictReader(table))
    confidences = np.array([float(row["confidence"]) for row in rows])
    hits = np.array([row["label"] == row["prediction"] for row in rows])
    draws = np.random.default_rng(0).random((200, len(rows))) < confidences
    perfect = np.mean([calibration_error(confidences, draw) for draw in draws])
    print(
        f"    calibration error {calibration_error(confidences, hits):.3f}; perfect {perfect:.3f}"
    )


def main(data, out, *arguments):
    options = options_of(arguments)
    shots = options["settings"].pop("shots", None)
    for name in [argument for argument in arguments if "=" not in argument] or SETS:
        folder = Path(data, name)
        if name == "esc10-quiet":
            folder = quieter_copy(Path(data, "esc10"), Path(out, "esc10-quiet-audio"))
        if shots:
            few_shot(clips_of(folder), int(shots), Path(out, name), **options)
        else:
            scored(folder, Path(out, name), **options)
            print_calibration(Path(out, name, "predictions.csv"))


if __name__ == "__main__":
    main(*sys.argv[1:])
