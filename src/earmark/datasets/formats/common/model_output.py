"""Telling a table of a model's answers from one of labels."""

import re
from collections.abc import Iterable

from earmark.tables.columns import Table
from earmark.tables.read import parse_number

MODEL_MARK = "001"
"""What earmark adds to the six decimals of a detection's start time: one nanosecond."""
_PREDICTION_NAME = re.compile(r"pred|predict.*|autoid|embedding")
_SCORE_NAME = re.compile(
    r"(det|detection|class|model|pred|predicted|prediction|max|mean|top1?)?"
    r"(conf|confidence|confidencescore|score|prob|proba|probability|logit|likelihood)"
)
# People rate their own labels too, but in words or on a scale with no more steps than this.
_MAX_RATING_STEPS = 10


def score_column(table: Table) -> int | None:
    """Return the column in which most rows of `table` have a model's score, if there is one."""
    for column in table.spare_columns():
        if _SCORE_NAME.fullmatch(table.key(column)):
            cells = (row[column].rstrip("% ") for row in table.body)
            scores = [cell for cell in cells if parse_number(cell) is not None]
            is_fine = len(set(scores)) > _MAX_RATING_STEPS or not all(map(str.isdigit, scores))
            if is_fine and 2 * len(scores) > len(table.body):
                return column
    return None


def is_model_output(table: Table, labels: list[int]) -> bool:
    """Return whether a model wrote `table`, whose labels are in the columns `labels`."""
    spare = table.spare_columns()
    filled = [column for column in labels if table.values(column)]
    first_label = table.body[0][table.columns.get("label")] if table.body else ""
    # In earmark's own JSON, a confidence of 1.0 in every row would pass for a person's rating.
    confidence = [column for column in spare if table.header[column] == "confidence"]
    is_own = table.has("path", "label") and (table.has("duration") or table.has("time"))
    has_class_scores = not labels and len(spare) > 1 and _are_probabilities(table, spare)
    return (
        score_column(table) is not None
        or has_class_scores
        or bool(is_own and confidence and _are_probabilities(table, confidence))
        or are_marked(row[table.columns.get("start")] for row in table.body)
        # A submission to DCASE task 1 has a column for each class.
        or bool(first_label and table.has("filename", "scene_label", first_label))
        or any(_PREDICTION_NAME.fullmatch(table.key(column)) for column in filled or spare)
    )


def has_own_layout(table: Table) -> bool:
    """Return whether earmark may have written `table`, a table of a model's answers."""
    return (
        table.has("path")
        or table.has("filename", "scene_label")
        or are_marked(row[table.columns.get("start")] for row in table.body)
    )


def are_marked(onsets: Iterable[str]) -> bool:
    """Return whether there are start times, and all end in `MODEL_MARK`."""
    marks = {bool(re.fullmatch(rf"\d+\.\d{{6}}{MODEL_MARK}", cell)) for cell in onsets if cell}
    return marks == {True}


def _are_probabilities(table: Table, columns: list[int]) -> bool:
    scores = (parse_number(row[column]) for row in table.body for column in columns)
    return all(score is not None and 0 <= score <= 1 for score in scores)
