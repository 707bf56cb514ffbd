"""Detection in real field recordings, with no options. Finished runs are not repeated.

Usage: python benchmarks/field.py DATA OUT [birds] [lists] [bats] [--search] [KEY=VALUE ...]
`birds` trains on birds/train and scores birds/test. `lists` does the same from each recording's
list of species. `--search` scores a third of birds/train in place of birds/test.
`bats` is one class, in three folds by recording.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from common import options_of
from sklearn.metrics import average_precision_score

import earmark
from earmark.annotations import raven

ONSET_S, BAT_FOLDS = 0.01, 3


def boxes_of(path):
    with path.with_suffix(raven.SUFFIX).open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return [(float(r["Begin Time (s)"]), float(r["End Time (s)"]), r["Annotation"]) for r in rows]


def linked(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for source in (one for path in files for one in (path, path.with_suffix(raven.SUFFIX))):
        if not (folder / source.name).exists():
            (folder / source.name).symlink_to(source.resolve())
    return folder


def trained(data, run, **options):
    if not (run / "model.onnx").exists():
        started = time.perf_counter()
        print(earmark.train(data, run, **options))
        print(f"Trained in {time.perf_counter() - started:.0f} s.")
    return earmark.load(run)


def mean_average_precision(model, files):
    held = [{label for *_, label in boxes_of(path)} for path in files]
    answers = list(model.predict_files(files))
    columns = [([c in own for own in held], [a.scores[c] for a in answers]) for c in model.labels]
    return np.mean([average_precision_score(*column) for column in columns if any(column[0])])


def event_scores(model, files, threshold=None):
    """Precision, recall of pairs of a recording and a species, false alarms an hour, segment F1."""
    right = wrong = 0
    pairs, segments = (set(), set()), (set(), set())
    for path in files:
        boxes = boxes_of(path)
        found = []
        for event in model.detect(path, threshold=threshold):
            touched = {label for a, b, label in boxes if a <= event.end and b >= event.start}
            if event.label in touched or "?" not in touched:
                found.append((event.start, event.end, event.label))
                right, wrong = (
                    right + (event.label in touched),
                    wrong + (event.label not in touched),
                )
        for side, events in enumerate(([box for box in boxes if box[2] != "?"], found)):
            pairs[side].update((path, label) for *_, label in events)
            segments[side].update(
                (path, label, n) for a, b, label in events for n in range(int(a), int(np.ceil(b)))
            )
    return (
        right / max(right + wrong, 1),
        len(set.intersection(*pairs)) / len(pairs[0]),
        wrong * 3600 / sum(soundfile.info(path).duration for path in files),
        2 * len(set.intersection(*segments)) / sum(map(len, segments)),
    )


def birds(fit, test, out, options):
    model = trained(linked(fit, out / "data"), out / "run", **options)
    text = "precision {:.2f}, recall {:.2f}, {:.0f} false alarms an hour, segment F1 {:.2f}"
    print(f"birds: mAP {mean_average_precision(model, test):.3f}")
    for threshold in (None, 0.2, 0.35, 0.5, 0.65, 0.8):
        scores = event_scores(model, test, threshold)
        print(f"    threshold {threshold or 'default'}: {text.format(*scores)}", flush=True)


def lists(fit, test, out, options):
    out.mkdir(parents=True, exist_ok=True)
    species = [sorted({label for *_, label in boxes_of(path)} - {"?"}) for path in fit]
    rows = [(p.resolve(), ";".join(s) or "background") for p, s in zip(fit, species, strict=True)]
    with (out / "lists.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "labels"), *rows])
    model = trained(out / "lists.csv", out / "run", **options)
    print(f"lists: mAP {mean_average_precision(model, test):.3f}", flush=True)


def matched_onsets(true, found):
    """Taking the earliest free partner is a maximum matching on a line."""
    found, matched = sorted(found), 0
    for onset in sorted(true):
        found = [one for one in found if one >= onset - ONSET_S]
        if found and found[0] <= onset + ONSET_S:
            found, matched = found[1:], matched + 1
    return matched


def bats(files, out, options):
    counts = []
    for fold in range(BAT_FOLDS):
        test = files[fold::BAT_FOLDS]
        fit = linked([path for path in files if path not in test], out / f"data{fold}")
        own = "+".join(sorted({label for p in fit.glob("*.wav") for *_, label in boxes_of(p)}))
        merged = earmark.DataOptions(classes=[f"bat={own}"])
        model = trained(fit, out / f"run{fold}", options=merged, **options)
        for path in test:
            true, found = [box[0] for box in boxes_of(path)], [e.start for e in model.detect(path)]
            counts.append((len(true), len(found), matched_onsets(true, found)))
    true, found, matched = np.sum(counts, 0)
    print(f"bats: {found} events for {true} pulses, onset F1 {2 * matched / (true + found):.3f}")


def main(data, out, *arguments):
    data, out, options = Path(data), Path(out), options_of(arguments)
    fit, test = (sorted((data / "birds" / part).glob("*.wav")) for part in ("train", "test"))
    if "--search" in arguments:
        test = fit[::3]
        fit = [path for path in fit if path not in test]
    jobs = {
        "birds": lambda: birds(fit, test, out / "birds", options),
        "lists": lambda: lists(fit, test, out / "lists", options),
        "bats": lambda: bats(sorted((data / "bats").glob("*.wav")), out / "bats", options),
    }
    for name in [argument for argument in arguments if argument in jobs] or jobs:
        jobs[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
