"""The `predict` command."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

import earmark
from earmark.cli.options import (
    AllowNarrowBand,
    Channel,
    Model,
    Overwrite,
    Paths,
    RunsOn,
    Scheduler,
    Threads,
    load_model,
)
from earmark.cluster import workers_at
from earmark.errors import EarmarkError
from earmark.files import refuse_existing, text_file
from earmark.messages import count, log, progress


def predict(
    paths: Paths,
    model: Model = None,
    form: Annotated[
        Literal["table", "csv", "jsonl", "dcase"] | None,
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
    from earmark.cli.formats import WRITERS
    from earmark.inference.classifier import list_files

    if out is not None:
        refuse_existing(out, overwrite)
    classifier = load_model(model, threads, allow_narrow_band, device)
    files, failures = list_files(paths), list[EarmarkError]()

    def predictions() -> Iterator[earmark.Prediction]:
        results = classifier.predict_files(files, channel=channel, workers=workers)
        # Rows that appear on a terminal are their own progress bar.
        watched = len(files) > 1 and (out is not None or not sys.stdout.isatty())
        for result in progress(results, "Predicting", len(files)) if watched else results:
            if isinstance(result, EarmarkError):
                log.error(result)
                failures.append(result)
            else:
                yield result

    by_suffix = WRITERS.get(out.suffix.lower()[1:]) if out else None
    writer = WRITERS[form] if form else by_suffix or WRITERS["table"]
    with (
        workers_at(scheduler) as workers,
        text_file(out) if out else nullcontext(sys.stdout) as file,
    ):
        writer(file, predictions(), classifier.labels)
    if failures:
        if len(files) > 1:
            log.info(f"{len(failures)} of {count(len(files), 'input')} failed.")
        raise Exit(1)
