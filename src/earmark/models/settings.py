"""Frozen settings whose fields state their own limits, and `key=value` changes to them."""

import json
from collections.abc import Mapping
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any

from earmark.errors import UsageError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def bounded_field[Value](default: Value, low: float, high: float) -> Value:
    """Declare a numeric field with a `default`, and inclusive limits `low` and `high`."""
    return field(default=default, metadata={"range": (low, high)})


def one_of(default: str, *others: str) -> str:
    """Declare a text field that takes its `default` or one of `others`."""
    return field(default=default, metadata={"choices": (default, *others)})


def names(settings: DataclassInstance) -> list[str]:
    """List the fields of `settings`."""
    return [entry.name for entry in fields(settings)]


def changed[Settings: DataclassInstance](
    settings: Settings, changes: Mapping[str, object]
) -> Settings:
    """Return a copy of `settings` with the `parsed` `changes` applied."""
    return replace(settings, **parsed(settings, changes))


def parsed(settings: DataclassInstance, changes: Mapping[str, object]) -> dict[str, Any]:
    """Return those `changes` that `settings` has a field for. Values may be given as text.

    Raises:
        UsageError: A value has the wrong type, or is outside its field's limits.
    """
    return {
        entry.name: _checked(entry.name, changes[entry.name], entry.default, entry.metadata)
        for entry in fields(settings)
        if entry.name in changes
    }


def _checked(name: str, value: Any, default: object, rules: Mapping[str, Any]) -> object:
    if "choices" in rules:
        if value not in rules["choices"]:
            raise UsageError(f"{name} is one of {', '.join(rules['choices'])}, not '{value}'.")
        return value
    try:
        given = json.loads(value.lower()) if isinstance(value, str) else value
    except ValueError:
        given = None
    if isinstance(default, bool):
        if given not in (True, False):
            raise UsageError(f"{name} is true or false, not '{value}'.")
        return bool(given)
    low, high = rules["range"]
    whole = isinstance(default, int)
    if not isinstance(given, int | float) or not low <= given <= high or (whole and given % 1):
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"{name} is {kind} from {low:g} to {high:g}, not '{value}'.")
    return int(given) if whole else float(given)
