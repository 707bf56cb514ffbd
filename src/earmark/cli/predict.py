"""The `predict` command."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from earmark.cli.loading import load_model
from earmark.cli.options import (
    AllowNarrowBand,
    Channel,
    KeptClasses,
    Model,
    Overwrite,
    Paths,
    RunsOn,
    Scheduler,
    Threads,
)


def predict(
    paths: Paths,
    model: Model = None,
    classes: KeptClasses = None,
    form: Annotated[
        Literal["table", "csv", "tsv", "jsonl", "json", "dcase"] | None,
        Option("--format", help="Default: a table, or what the suffix of --out says."),
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Write to this file.")] = None,
    channel: Channel = None,
    threads: Threads = None,
    device: RunsOn = "cpu",
    scheduler: Scheduler = None,
    allow_narrow_band: AllowNarrowBand = False,
    overwrite: Overwrite = False,
) -> None:
    """Give one answer for each audio file."""
    from earmark.workflows.predict import write_predictions

    failures = write_predictions(
        load_model(model, threads, allow_narrow_band, device, scheduler, classes),
        paths,
        out or sys.stdout,
        format=form,
        channel=channel,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    raise Exit(int(bool(failures)))
