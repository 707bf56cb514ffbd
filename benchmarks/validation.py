"""How well validated thresholds hold: in simulation, and on the annotated set `birds`.

Usage: python benchmarks/validation.py [DATA MODEL]
MODEL was trained on DATA/birds/train. The annotations stand in for the person who reviews.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

import earmark
from earmark.annotations import read_annotations
from earmark.inference.recording_events import RecordingEvents
from earmark.surveys.detections import EVENT, Detections
from earmark.surveys.sampling import StratifiedSample
from earmark.surveys.validation import Target, validate_classes
from earmark.surveys.verdicts import apply_decisions
from earmark.workflows.survey_inputs import read_inputs

SURVEYS, DETECTIONS = 400, 5000


def simulate(intercept, slope, size, rng):
    """One survey whose true curve is known. Returns whether the intervals hold the truth."""
    logits = np.sort(rng.exponential(1.5, DETECTIONS).clip(0, 9) - 1)
    events = np.zeros(DETECTIONS, EVENT)
    events["start"], events["confidence"] = (
        rng.uniform(0, 1e5, DETECTIONS),
        sigmoid(logits).round(4),
    )
    found = Detections([RecordingEvents("/a.wav", 1e5, 8000, None, [])], [], ["owl"], events)
    chance, verdicts = sigmoid(intercept + slope * logits), apply_decisions(found, [])
    chosen = StratifiedSample(found).remaining(verdicts, size)
    verdicts.decided[chosen], verdicts.correct[chosen] = True, rng.random(size) < chance[chosen]
    result = validate_classes(verdicts, Target()).classes["owl"]
    precision = chance[::-1].cumsum()[::-1] / np.arange(DETECTIONS, 0, -1)
    truth = events["confidence"][precision >= 0.9].min(initial=1.0)
    threshold, low, high = result.threshold
    kept = events["confidence"] >= threshold
    return low <= truth <= high, chance[kept].mean() if result.kept else np.nan


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def is_right(path, start, end, label):
    """`None` where the annotators could not tell."""
    boxes = read_annotations(Path(path).with_suffix(".Table.1.selections.txt")).boxes
    heard = {box.label for box in boxes if box.start_s <= end and start <= box.end_s}
    return label in heard or (None if "?" in heard else False)


def judged(table):
    rows = list(csv.DictReader(table.read_text().splitlines()))
    stretches = ((r["path"], float(r["start"]), float(r["end"]), r) for r in rows)
    return rows, [is_right(*own, row.get("detected", row["label"])) for *own, row in stretches]


def on_birds(data, model, out):
    files = sorted((data / "birds/test").glob("*.wav"))
    reviewed, others, options = files[::2], files[1::2], earmark.DetectOptions(0.1)
    earmark.detect(model, reviewed, out / "events.csv", options=options)
    rows, answers = judged(sheet := earmark.sample(out / "events.csv", out / "sample"))
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row, answer in zip(rows, answers, strict=True):
            writer.writerow(row | {"decision": {True: "yes", False: "no", None: "?"}[answer]})
    validation = earmark.validate(out / "events.csv", reviews=sheet)
    usable = {name for name, one in validation.classes.items() if one.kept}
    print(validation, f"{len(usable)} classes have a threshold.", sep="\n")
    for name, chosen in (("own", None), ("validated", validation)):
        earmark.detect(model, others, out / f"{name}.csv", thresholds=chosen)
        rows, answers = judged(out / f"{name}.csv")
        known = [
            a for r, a in zip(rows, answers, strict=True) if r["label"] in usable and a is not None
        ]
        print(f"Other recordings, {name} thresholds: {sum(known)} of {len(known)} right")
    earmark.detect(model, reviewed, out / "higher.csv", options=earmark.DetectOptions(0.3))
    verdicts = read_inputs(out / "higher.csv", None, sheet, None).verdicts
    answers = np.array(judged(out / "higher.csv")[1])
    compared = verdicts.decided & (answers != None)  # noqa: E711
    print(
        f"At threshold 0.3, decisions settle {verdicts.decided.sum()} of {len(answers)} events, "
        f"{np.mean(verdicts.correct[compared] == answers[compared]):.1%} as the annotations do"
    )


def main(data=None, model=None):
    rng = np.random.default_rng(0)
    for intercept, slope in ((-1, 1), (-3, 1), (0, 3), (1.5, 0.3)):
        for size in (20, 50, 200):
            holds, precision = np.array(
                [simulate(intercept, slope, size, rng) for _ in range(SURVEYS)]
            ).T
            low, middle = np.nanpercentile(precision, [10, 50])
            print(
                f"intercept {intercept}, slope {slope}, {size} decisions: "
                f"coverage {holds.mean():.1%}, "
                f"true precision {middle:.1%} (one in ten under {low:.1%})"
            )
    if data:
        with tempfile.TemporaryDirectory() as out:
            on_birds(Path(data), model, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
