"""The commands that run a model over files: `detect`, `embed` and `explain`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import earmark
from earmark.cli.exit_status import exit_with_summary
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
    detects,
)
from earmark.cli.survey import Thresholds
from earmark.messages import log, printable

FormatName = Literal["table", "csv", "jsonl", "json", "raven", "audacity", "dcase"]


@detects
def detect(
    options: "earmark.DetectOptions",
    paths: Paths,
    model: Model = None,
    classes: KeptClasses = None,
    form: Annotated[
        FormatName | None,
        Option("--format", help="Default: a table, or what the suffix of --out says."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="One table, or a folder for one each. The job can be resumed."),
    ] = None,
    thresholds: Thresholds = None,
    scores: Annotated[Path | None, Option(metavar="DIR", help="Save every step's scores.")] = None,
    clips: Annotated[Path | None, Option(metavar="DIR", help="Cut out each event's audio.")] = None,
    summary: Annotated[
        Path | None, Option(metavar="CSV", help="Save counts by folder, day and class.")
    ] = None,
    threads: Threads = None,
    device: RunsOn = "cpu",
    scheduler: Scheduler = None,
    allow_narrow_band: AllowNarrowBand = False,
    overwrite: Overwrite = False,
) -> None:
    """Find timed events in recordings of any length."""
    totals = earmark.detect(
        load_model(model, threads, allow_narrow_band, device, scheduler, classes),
        paths,
        out or sys.stdout,
        format=form,
        options=options,
        thresholds=thresholds,
        scores=scores,
        clips=clips,
        summary=summary,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    exit_with_summary(totals)


def embed(
    paths: Paths,
    out: Annotated[Path, Option("--out", "-o", help="A .npy or .parquet file.")],
    model: Model = None,
    windows: Annotated[bool, Option("--windows", help="A row for each window, not file.")] = False,
    channel: Channel = None,
    threads: Threads = None,
    device: RunsOn = "cpu",
    scheduler: Scheduler = None,
    allow_narrow_band: AllowNarrowBand = False,
    overwrite: Overwrite = False,
) -> None:
    """Save a model's embeddings, for clustering or search."""
    failures = earmark.embed(
        load_model(model, threads, allow_narrow_band, device, scheduler),
        paths,
        out,
        windows=windows,
        channel=channel,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    raise Exit(int(bool(failures)))


def explain(
    file: Annotated[Path, Argument(metavar="FILE", help="An audio file.")],
    model: Model = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The picture. Default: FILE.earmark.png, here.")
    ] = None,
    label: Annotated[str | None, Option(help="Explain this class, not the best one.")] = None,
    channel: Channel = None,
    allow_narrow_band: AllowNarrowBand = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw the times and bands that drove the answer for a file."""
    out = out or Path(f"{file.name}.earmark.png")
    classifier = load_model(model, None, allow_narrow_band)
    found = earmark.explain(
        classifier, file, out, label=label, channel=channel, overwrite=overwrite
    )
    print(printable(str(found)))
    log.info(f"The picture is in {out}.")
