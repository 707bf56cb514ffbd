"""Keeping only some of a model's classes."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from earmark.errors import UsageError
from earmark.inference.model_info import ModelInfo
from earmark.messages import some

_SUGGESTIONS = 6


def class_columns(info: ModelInfo, names: Sequence[str]) -> list[int]:
    """Return the columns, in the model's order, of the classes that `names` refer to.

    Letter case does not matter, and each synonym in a label such as `Gunshot, gunfire` names it.

    Raises:
        UsageError: A name is unknown, or the model of `info` chooses one class among all.
    """
    if not info.multi_label:
        raise UsageError(
            "This model chooses one class among all of its own, so none can be left out. "
            "Train it again with --classes."
        )
    whole = [label.casefold() for label in info.labels]
    synonyms = [label.split(", ") for label in whole]
    columns: set[int] = set()
    for name in (name.strip().casefold() for name in names):
        found = [n for n, label in enumerate(whole) if label == name]
        found = found or [n for n, own in enumerate(synonyms) if name in own]
        if not found:
            close = difflib.get_close_matches(name, [one for own in synonyms for one in own])
            similar = [
                f"'{label}'"
                for label, own in zip(info.labels, synonyms, strict=True)
                if any(name in one or one in close for one in own)
            ]
            hint = f"Similar ones: {some(similar, _SUGGESTIONS)}" if similar else ""
            hint = hint or f"It has {some(info.labels, _SUGGESTIONS)}"
            raise UsageError(f"The model has no class '{name}'. {hint}.")
        columns.update(found)
    return sorted(columns)


def with_columns(info: ModelInfo, columns: Sequence[int]) -> ModelInfo:
    """Return `info` with only the labels and thresholds of these `columns`."""
    stored = info.calibration
    thresholds, event_thresholds = (
        tuple(values[n] for n in columns if values)
        for values in (stored.thresholds, stored.event_thresholds)
    )
    calibration = replace(stored, thresholds=thresholds, event_thresholds=event_thresholds)
    return replace(info, labels=tuple(info.labels[n] for n in columns), calibration=calibration)
