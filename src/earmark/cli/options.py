"""Options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from earmark.data.options import DataOptions
from earmark.errors import UsageError

Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Class folders, annotated recordings or tables; joined."),
]
Out = Annotated[Path, Option("--out", "-o", metavar="RUN", help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results at --out.")]
AllowNarrowBand = Annotated[
    bool,
    Option("--allow-narrow-band", help="Go on when a sample rate is too low for the sounds."),
]


def _reading(meaning: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=meaning, metavar=metavar, rich_help_panel="Reading the data")


def _data_options(
    label_column: Annotated[str | None, _reading("A column, or a level such as folder2.")] = None,
    path_column: Annotated[str | None, _reading("The column of audio files.")] = None,
    fold_column: Annotated[str | None, _reading("The column or folder level of folds.")] = None,
    start_column: Annotated[str | None, _reading("The column of start times.")] = None,
    end_column: Annotated[str | None, _reading("The column of end times.")] = None,
    group_by: Annotated[
        str | None,
        _reading("The column or folder level (folder1) that splits keep together, or 'file'."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        _reading("Keep or merge labels: dog,rain,bird=robin+wren.", metavar="LIST"),
    ] = None,
    partial: Annotated[
        bool, _reading("Audio between annotation boxes is not background.", "--partial")
    ] = False,
    window: Annotated[
        float | None, _reading("What the model hears at once.", metavar="SECONDS")
    ] = None,
    band: Annotated[str | None, _reading("The band to use, in Hz.", metavar="LOW-HIGH")] = None,
    channel: Annotated[int | None, _reading("Use one channel, counted from 1.")] = None,
    encoding: Annotated[str | None, _reading("For tables that are not Unicode: cp1252.")] = None,
) -> DataOptions:
    band_hz = None
    if band is not None:
        if not (edges := re.fullmatch(r"\s*(\d+\.?\d*)\s*[-:,]\s*(\d+\.?\d*)\s*", band)):
            raise UsageError(f"--band takes LOW-HIGH in hertz, such as 20-500, not '{band}'.")
        band_hz = float(edges[1]), float(edges[2])
    # Repeating the option lets a label hold a comma.
    listed = classes[0].split(",") if classes and len(classes) == 1 else classes or []
    return DataOptions(
        path_column=path_column,
        label_column=label_column,
        fold_column=fold_column,
        start_column=start_column,
        end_column=end_column,
        group_by=group_by,
        classes=[name.strip() for name in listed if name.strip()],
        partial=partial,
        window_s=window,
        band_hz=band_hz,
        channel=channel,
        encoding=encoding,
    )


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every option for reading data, and pass them to it as its first argument."""
    shared = inspect.signature(_data_options).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(_data_options(**{name: given.pop(name) for name in shared}), **given)

    vars(with_options)["__signature__"] = inspect.Signature([*own, *shared.values()])
    with_options.__annotations__ = {p.name: p.annotation for p in [*own, *shared.values()]}
    return with_options
