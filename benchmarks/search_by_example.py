"""How well `search` finds bird species from five examples, and from one with 40 decisions.

    python benchmarks/search_by_example.py BIRDS/train [BIRDS/test]

Both folders hold recordings with Raven tables. Without the second, every third recording of the
first takes its place, which is how the defaults were chosen. The score is the mean over species
of the average precision of "this recording holds it".
"""

import csv
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from sklearn.metrics import average_precision_score

import earmark
from earmark.datasets.clips import Clip
from earmark.messages import log
from earmark.outputs.run_folder import RunFolder
from earmark.retrieval.active_learning import next_questions
from earmark.retrieval.band import choose_band
from earmark.retrieval.encoder import BuiltinEncoder
from earmark.retrieval.examples import example_rows
from earmark.retrieval.query import fit_queries
from earmark.surveys.decisions import MARGIN_S
from earmark.workflows.few_shot import FewShotModel
from earmark.workflows.search import RecordingSet

CUT_MARGIN_S, DECISIONS = 0.1, 40
TABLE_SUFFIX = ".Table.1.selections.txt"


def boxes_of(files):
    """For each species, the times of its boxes in each recording."""
    boxes = defaultdict(lambda: defaultdict(list))
    for file in files:
        with file.with_suffix(TABLE_SUFFIX).open() as table:
            for row in csv.DictReader(table, delimiter="\t"):
                times = float(row["Begin Time (s)"]), float(row["End Time (s)"])
                boxes[row["Annotation"]][file].append(times)
    return {species: dict(own) for species, own in sorted(boxes.items()) if species != "?"}


def cut_examples(boxes, number, folder):
    """The longest box in each of a species' first recordings, as class folders."""
    for species, by_file in boxes.items():
        (folder / species).mkdir(parents=True)
        for file in list(by_file)[:number]:
            start, end = max(by_file[file], key=lambda times: times[1] - times[0])
            audio, rate = soundfile.read(file)
            first, last = round((start - CUT_MARGIN_S) * rate), round((end + CUT_MARGIN_S) * rate)
            soundfile.write(folder / species / file.name, audio[max(first, 0) : last], rate)
    return folder


def mean_average_precision(scores, truth, files):
    return np.mean(
        [
            average_precision_score(
                [file in by_file for file in files], [scores[species, file] for file in files]
            )
            for species, by_file in truth.items()
        ]
    )


def searched(examples, files):
    scores = defaultdict(float)
    for given in examples:
        for match in earmark.search(given, files, top=10 * len(files)).matches:
            key = match.label, Path(match.path)
            scores[key] = max(scores[key], match.confidence)
    return scores


def describe_model(run, truth, files):
    scores, found = {}, set()
    for file, answer in zip(files, earmark.load(run).predict_files(files), strict=True):
        scores |= {(species, file): score for species, score in answer.scores.items()}
        found |= {(species, file) for species in answer.labels}
    held = {(species, file) for species, by_file in truth.items() for file in by_file}
    right = len(found & held)
    return (
        f"mAP {mean_average_precision(scores, truth, files):.3f}; at its thresholds, "
        f"precision {right / max(len(found), 1):.2f} and recall {right / len(held):.2f}"
    )


def after_decisions(examples, boxes, files, out):
    """The page's loop, with the annotations answering: yes if the species sounds in what plays."""
    clips = [Clip(file, (file.parent.name,)) for file in sorted(examples.glob("*/*"))]
    band = choose_band(clips, files)
    index = RecordingSet(files).indexed(BuiltinEncoder(band.rate, 1), None)
    rows = example_rows(clips, index)
    for species, by_file in boxes.items():
        for answered in range(1, DECISIONS + 1):
            (query,) = fit_queries(clips, rows, index, [species])
            (asked,) = next_questions(index, query, 1, answered)
            file = Path(index.entries[asked.recording].path)
            is_right = any(
                start < asked.end + MARGIN_S and end > asked.start - MARGIN_S
                for start, end in by_file.get(file, ())
            )
            labels = ((species,), None) if is_right else ((), (species,))
            clips.append(Clip(file, *labels, asked.start, asked.end))
            rows += example_rows(clips[-1:], index)
    with RunFolder(out, False, [], saves_model=True) as folder:
        return FewShotModel(clips, rows, index, band.needed_hz).save(folder, {}, [])


def main(train, test=None):
    log.setLevel("WARNING")
    known = sorted(Path(train).resolve().glob("*.wav"))
    new = sorted(Path(test).resolve().glob("*.wav")) if test else known[2::3]
    known = [file for file in known if file not in new]
    boxes, truth = boxes_of(known), boxes_of(new)
    with tempfile.TemporaryDirectory() as scratch:
        one, five = (cut_examples(boxes, n, Path(scratch, str(n))) for n in (1, 5))
        for name, examples in (("together", [five]), ("one by one", sorted(five.iterdir()))):
            score = mean_average_precision(searched(examples, new), truth, new)
            print(f"search, five examples, species {name}: mAP {score:.3f}", flush=True)
        tables = [file.with_suffix(TABLE_SUFFIX) for file in known]
        for name, examples in (
            ("one example", one),
            ("five examples", five),
            ("all boxes", tables),
        ):
            run = earmark.train(examples, Path(scratch, name), unlabelled=known)
            print(f"train --unlabelled, {name}: {describe_model(run, truth, new)}", flush=True)
        run = after_decisions(one, boxes, known, Path(scratch, "decided"))
        print(f"one example and {DECISIONS} decisions: {describe_model(run, truth, new)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
