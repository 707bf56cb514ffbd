"""Real audio and annotation files: each one's length or events, and what is off.

Usage: python benchmarks/formats.py FORMATS ANNOTATIONS
FORMATS has an expected.csv with the columns path and duration_s.
"""

import csv
import sys
import tempfile
from pathlib import Path

import earmark
from earmark.annotations import raven, read_annotations
from earmark.tables.columns import detect_header
from earmark.tables.read import read_sheets


def audio(folder):
    with (folder / "expected.csv").open() as table:
        rows = list(csv.DictReader(table))
    model = earmark.load(allow_narrow_band=True)
    results, exact = model.predict_files(folder / row["path"] for row in rows), 0
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, earmark.EarmarkError):
            print(f"expected {row['duration_s']} s: {result}")
        elif abs(off_ms := 1000 * (result.duration - float(row["duration_s"]))) > 0.01:
            print(f"{off_ms:+.1f} ms: {row['path']}")
        else:
            exact += 1
    print(f"{exact} of {len(rows)} files have exactly their expected length")


def annotations(folder):
    def events(boxes):
        return [(round(box.start_s, 6), round(box.end_s, 6), box.label) for box in boxes]

    for path in sorted([*folder.glob("*.txt"), *folder.glob("*.tsv")]):
        try:
            boxes = read_annotations(path).boxes
        except earmark.EarmarkError:
            table = detect_header(read_sheets(path)[0], {})
            print(f"{path.name}: a list of {len(table.body)} labelled clips, with no times")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            with Path(scratch, "copy.txt").open("w", encoding="utf-8", newline="") as file:
                raven.write(file, boxes, top_hz=8000)
            same = events(read_annotations(file.name).boxes) == events(boxes)
        labels = len({box.label for box in boxes})
        print(f"{path.name}: {len(boxes)} events, {labels} labels, reads back the same: {same}")


if __name__ == "__main__":
    audio(Path(sys.argv[1]))
    annotations(Path(sys.argv[2]))
