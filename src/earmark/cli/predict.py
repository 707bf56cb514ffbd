"""The `predict` command."""

import sys
from collections.abc import Iterator
from itertools import chain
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
from earmark.messages import count, log, progress


def predict(
    paths: Paths,
    model: Model = None,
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
    from earmark.inference.inputs import list_files
    from earmark.outputs.owner import OutputOwner
    from earmark.outputs.prediction_formats import PREDICTION_FORMAT_BY_SUFFIX, WRITERS
    from earmark.outputs.suffixes import format_of

    by_suffix = format_of(out, PREDICTION_FORMAT_BY_SUFFIX) if out else None
    write = WRITERS[form or by_suffix or "table"]
    classifier = load_model(model, threads, allow_narrow_band, device, scheduler)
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

    inputs = [Path(classifier.name), *(file for file in files if isinstance(file, Path))]
    with OutputOwner(inputs, overwrite) as owner, workers_at(scheduler) as workers:
        answers = predictions()
        if out is None:
            write(sys.stdout, answers, classifier.labels)
        else:
            owner.claim_file(out)
            if first := next(answers, None):
                with owner.replacing_text(out) as file:
                    write(file, chain([first], answers), classifier.labels)
    if failures:
        if len(files) > 1:
            log.info(f"{len(failures)} of {count(len(files), 'input')} failed.")
        raise Exit(1)
