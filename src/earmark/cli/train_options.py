"""The command-line form of `TrainOptions`."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from earmark.cli.options import Command, set_parameters
from earmark.errors import UsageError
from earmark.estimators.options import TrainOptions

_FIELDS = {field.name: field for field in dataclasses.fields(TrainOptions)}
_HELP = dict(re.findall(r"\n {4}(\w+): (.*(?:\n {8}.*)*)", inspect.getdoc(TrainOptions) or ""))
# Python takes more kinds of values for these than a command line can give.
_TEXT_TYPES = {
    "model": str | None,
    "backbone": str | None,
    "test_fold": str | None,
    "settings": list[str] | None,
}
_FLAGS = {"settings": "--set", "report_audio": "--report-audio/--no-report-audio"}
_METAVARS = {"settings": "KEY=VALUE", "test_fold": "K"}


def with_train_options(*names: str, repeated: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command these fields of `TrainOptions`, or all of them, as its keyword arguments.

    Those in `repeated` can be given several times, and arrive as lists.
    """

    def parameter(name: str) -> inspect.Parameter:
        kind: Any = (
            list[str] | None if name in repeated else _TEXT_TYPES.get(name, _FIELDS[name].type)
        )
        text = " ".join(_HELP.get(name, "").split()) + " Repeat it to compare." * (name in repeated)
        option = Option(
            _FLAGS.get(name, "--" + name.replace("_", "-")), help=text, metavar=_METAVARS.get(name)
        )
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=_FIELDS[name].default,
            annotation=Annotated[kind, option],
        )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(*arguments: Any, **given: Any) -> None:
            if "settings" in given:
                given["settings"] = parse_settings(given["settings"])
            command(*arguments, **given)

        *own, _ = inspect.signature(command).parameters.values()
        chosen = names or [name for name in _FIELDS if name != "options"]
        return set_parameters(with_settings, [*own, *map(parameter, chosen)])

    return decorate


def parse_settings(settings: list[str] | None) -> dict[str, object]:
    """Return the changes that texts like `dropout=0.3` give."""
    if wrong := [setting for setting in settings or [] if "=" not in setting]:
        raise UsageError(f"--set takes KEY=VALUE, such as dropout=0.3, not '{wrong[0]}'.")
    pairs = (setting.partition("=") for setting in settings or [])
    return {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}
