"""Writing predictions, each as soon as it arrives."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from earmark.inference.tasks import Prediction
from earmark.messages import printable
from earmark.tables.write import write_json_array, write_json_lines, write_rows

_COLUMNS = ("path", "label", "confidence", "duration")
Writer = Callable[[TextIO, Iterable[Prediction], Sequence[str]], None]


def _label(prediction: Prediction) -> str:
    return ";".join(prediction.labels) or prediction.label


def write_table(file: TextIO, predictions: Iterable[Prediction], labels: Sequence[str]) -> None:
    """Write `predictions` to `file` as aligned text, wide enough for all `labels`."""
    # The path comes last, as its width is not known until all rows are in.
    width = max(len(printable(label)) for label in [*labels, "unknown"])
    print(f"{'label':{width}}  confidence  duration  path", file=file)
    for one in predictions:
        label, path = printable(_label(one)), printable(one.path or "")
        print(f"{label:{width}}  {one.confidence:10.2f}  {one.duration:8.2f}  {path}", file=file)


def write_csv(
    file: TextIO, predictions: Iterable[Prediction], _: Sequence[str], delimiter: str = ","
) -> None:
    """Write a header and a row for each of `predictions` to `file`, split by `delimiter`."""
    write_rows(file, [_COLUMNS], delimiter)
    rows = ((p.path, _label(p), round(p.confidence, 4), round(p.duration, 6)) for p in predictions)
    write_rows(file, rows, delimiter)


def write_jsonl(file: TextIO, predictions: Iterable[Prediction], _: Sequence[str]) -> None:
    """Write `predictions` to `file`, as one JSON object on each line."""
    write_json_lines(file, map(vars, predictions))


def write_json(file: TextIO, predictions: Iterable[Prediction], _: Sequence[str]) -> None:
    """Write `predictions` to `file`, as one JSON array."""
    write_json_array(file, map(vars, predictions))


def write_dcase(file: TextIO, predictions: Iterable[Prediction], labels: Sequence[str]) -> None:
    """Write `predictions` to `file` as a DCASE submission, with a score for each of `labels`."""
    write_rows(file, [("filename", "scene_label", *labels)], "\t")
    rows = (
        (_submitted_name(p.path or ""), p.best_class, *(round(p.scores[c], 6) for c in labels))
        for p in predictions
    )
    write_rows(file, rows, "\t")


def _submitted_name(path: str) -> str:
    """The challenge's lists name a file `audio/NAME`, wherever the data set is kept."""
    parts = path.replace("\\", "/").split("/")
    return "/".join(parts[-2:]) if parts[-2:-1] == ["audio"] else path


WRITERS: dict[str, Writer] = {
    "table": write_table,
    "csv": write_csv,
    "tsv": functools.partial(write_csv, delimiter="\t"),
    "jsonl": write_jsonl,
    "json": write_json,
    "dcase": write_dcase,
}
PREDICTION_FORMAT_BY_SUFFIX = {f".{name}": name for name in ("csv", "tsv", "jsonl", "json")}
