"""Thresholds by class, which hold for the scores of one model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.datasets.labels import spelling_key
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import some
from earmark.surveys.named_columns import read_named, read_share

if TYPE_CHECKING:
    from earmark.surveys.validation import Validation

THRESHOLDS = "thresholds.csv"
UNREACHED = 1.0
"""The threshold of a class in which no score is high enough."""
_NAMES = {"label": ["label", "class", "species"], "threshold": ["threshold"], "model": ["model"]}


@dataclass(frozen=True)
class Thresholds:
    """The least confidence of each class, for the `model` with this `model_id`, or for any."""

    by_label: Mapping[str, float]
    model: str = ""

    def for_model(self, model: str, labels: Sequence[str]) -> dict[str, float]:
        """Return the thresholds under a model's own spelling of its `labels`.

        Raises:
            UsageError: They were found for another model, or name a class that this one lacks.
        """
        if model and self.model and model != self.model.casefold():
            raise UsageError(
                "These thresholds were validated for another model, whose scores differ. Run "
                "`earmark validate` on this model's events; your decisions still apply."
            )
        spelled = {spelling_key(label): label for label in labels}
        for name in self.by_label:
            if spelling_key(name) not in spelled:
                raise UsageError(f"There is no class '{name}', only {some(labels, 20)}.")
        return {spelled[spelling_key(name)]: value for name, value in self.by_label.items()}


def as_thresholds(given: PathLike | Validation, encoding: str | None = None) -> Thresholds:
    """Return the thresholds of a validation, or read them with `read_thresholds`."""
    if isinstance(given, str | os.PathLike):
        return read_thresholds(Path(given), encoding)
    return given.thresholds


def read_thresholds(path: Path, encoding: str | None = None) -> Thresholds:
    """Read a table with the columns `label` and `threshold`, or `thresholds.csv` in a folder.

    Raises:
        EarmarkError: It has other columns, or a row is faulty.
    """
    path = path / THRESHOLDS if path.is_dir() else path
    found = read_named(path, _NAMES, ("label", "threshold"), encoding)
    if not found or not found[1]:
        raise EarmarkError(f"{path}: needs rows under the columns 'label' and 'threshold'.")
    (columns, rows), by_key, model = found, dict[str, tuple[str, float]](), ""
    for row in rows:
        label, value = row[columns["label"]], read_share(row, columns["threshold"])
        if value is None:
            continue
        if not label:
            raise row.error("has a threshold but no class.")
        if by_key.setdefault(spelling_key(label), (label, value))[1] != value:
            raise row.error(f"'{label}' has another threshold above. Keep one.")
        model = model or row[columns["model"]]
        if row[columns["model"]] not in ("", model):
            raise row.error("is for another model than the rows above.")
    return Thresholds(dict(by_key.values()), model)
