"""Options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import earmark
from earmark.cli.loading import listed_classes
from earmark.datasets.options import DataOptions, TimeUnit
from earmark.errors import UsageError

Command = Callable[..., None]
Paths = Annotated[list[Path], Argument(metavar="PATH", help="Audio files or folders.")]
Model = Annotated[
    str | None,
    Option("--model", "-m", help="A run folder or its model.onnx. Default: the starter model."),
]
KeptClasses = Annotated[
    list[str] | None,
    Option(metavar="LIST", help="Keep only these of the model's classes: dog,siren."),
]
Channel = Annotated[int | None, Option(min=1, help="Use one channel, counted from 1.")]
Threads = Annotated[int | None, Option(min=1, max=1024, help="Default: all cores.")]
RunsOn = Annotated[str, Option(help="cpu, mps, or cuda with onnxruntime-gpu.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Data = Annotated[
    list[Path],
    Argument(metavar="DATA", help="Class folders, annotated recordings or tables; joined."),
]
Out = Annotated[Path, Option("--out", "-o", metavar="RUN", help="The folder for the results.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace what is at the outputs, but never an input.")
]
Encoding = Annotated[str | None, Option(help="For tables that are not Unicode: cp1252.")]
AllowNarrowBand = Annotated[
    bool,
    Option("--allow-narrow-band", help="Go on when a sample rate is too low for the sounds."),
]


def _data_options(
    label_column: Annotated[
        str | None, Option(help="A column, several as a+b, folder2, namepart3 or nameprefix.")
    ] = None,
    path_column: Annotated[str | None, Option(help="The column of audio files.")] = None,
    fold_column: Annotated[
        str | None, Option(help="The column, folderN or namepartN of folds.")
    ] = None,
    start_column: Annotated[str | None, Option(help="The column of start times.")] = None,
    end_column: Annotated[str | None, Option(help="The column of end times.")] = None,
    group_by: Annotated[
        str | None,
        Option(help="What splits keep together: a column, folder1, namepart2 or 'file'."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option(help="Keep or merge labels: dog,rain,bird=robin+wren.", metavar="LIST"),
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Audio between annotation boxes is not background.")
    ] = False,
    window: Annotated[
        float | None, Option(help="What the model hears at once.", metavar="SECONDS")
    ] = None,
    band: Annotated[str | None, Option(help="The band to use, in Hz.", metavar="LOW-HIGH")] = None,
    channel: Annotated[int | None, Option(help="Use one channel, counted from 1.")] = None,
    encoding: Encoding = None,
    reviewed: Annotated[
        bool, Option("--reviewed", help="You have checked what a model wrote; take it as labels.")
    ] = False,
    time_unit: Annotated[
        TimeUnit | None, Option(help="The unit of annotated times. Default: seconds.")
    ] = None,
    ignore_file: Annotated[
        list[str] | None,
        Option(help="A file that holds no labels, or '*.xml'. Repeatable.", metavar="PATTERN"),
    ] = None,
    ignore_column: Annotated[
        list[str] | None, Option(help="A column not to read. Repeatable.", metavar="NAME")
    ] = None,
) -> DataOptions:
    band_hz = None
    if band is not None:
        if not (edges := re.fullmatch(r"\s*(\d+\.?\d*)\s*[-:,]\s*(\d+\.?\d*)\s*", band)):
            raise UsageError(f"--band takes LOW-HIGH in hertz, such as 20-500, not '{band}'.")
        band_hz = float(edges[1]), float(edges[2])
    return DataOptions(
        path_column=path_column,
        label_column=label_column,
        fold_column=fold_column,
        start_column=start_column,
        end_column=end_column,
        group_by=group_by,
        classes=tuple(listed_classes(classes)),
        partial=partial,
        window_s=window,
        band_hz=band_hz,
        channel=channel,
        encoding=encoding,
        reviewed=reviewed,
        time_unit=time_unit,
        ignore_files=ignore_file or (),
        ignore_columns=ignore_column or (),
    )


def _detect_options(
    threshold: Annotated[
        list[str] | None,
        Option(help="0.8 for all classes, or dog=0.9. Default: the model's.", metavar="[CLASS=]P"),
    ] = None,
    merge_gap: Annotated[
        float | None, Option(help="Join events of a class this close.", metavar="SECONDS")
    ] = None,
    timeline: Annotated[
        bool | None, Option("--timeline/--events", help="One class at a time. Default: for scenes.")
    ] = None,
    unknown_after: Annotated[
        float | None,
        Option(help="Report sound of no class that lasts this long.", metavar="SECONDS"),
    ] = None,
    channel: Channel = None,
) -> "earmark.DetectOptions":
    from earmark.inference.detector import parse_thresholds

    return earmark.DetectOptions(
        *parse_thresholds(threshold or []), merge_gap, timeline, unknown_after, channel
    )


def set_parameters(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """Make Typer see these parameters in place of the command's own."""
    named = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(command)["__signature__"] = inspect.Signature(named)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
    return command


def _sharing(gather: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `gather`, and pass it the result as its first argument."""
    shared = inspect.signature(gather).parameters

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()

        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            command(gather(**{name: given.pop(name) for name in shared}), **given)

        return set_parameters(with_options, [*own, *shared.values()])

    return decorate


reads_data, detects = _sharing(_data_options), _sharing(_detect_options)
