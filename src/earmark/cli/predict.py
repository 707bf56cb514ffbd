"""The `predict` command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TextIO

from typer import Argument, Exit, Option

import earmark
from earmark.cli.options import AllowNarrowBand, Overwrite
from earmark.errors import EarmarkError, UsageError
from earmark.files import whole_file
from earmark.messages import count, log, progress


def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Audio files or folders.")],
    model: Annotated[
        str | None,
        Option("--model", "-m", help="A run folder or its model.onnx. Default: the starter model."),
    ] = None,
    form: Annotated[
        Literal["table", "csv", "jsonl", "dcase"] | None,
        Option("--format", help="Default: a table, or what the suffix of --out says."),
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Write to this file.")] = None,
    channel: Annotated[int | None, Option(min=1, help="Use one channel, counted from 1.")] = None,
    threads: Annotated[int | None, Option(min=1, max=1024, help="Default: all cores.")] = None,
    allow_narrow_band: AllowNarrowBand = False,
    overwrite: Overwrite = False,
) -> None:
    """Give one answer for each audio file."""
    from earmark.cli.formats import WRITERS
    from earmark.inference.classifier import STARTER, list_files

    if out is not None and (out.is_dir() or (out.exists() and not overwrite)):
        raise UsageError(f"{out} already exists. Choose another file, or add --overwrite.")
    classifier = earmark.load(
        model or STARTER, threads=threads, allow_narrow_band=allow_narrow_band
    )
    if model is None:
        log.info(
            f"Using the starter model, which knows only {', '.join(classifier.labels)}. "
            "Give your own with -m."
        )
    files, failures = list_files(paths), []

    def predictions() -> Iterator[earmark.Prediction]:
        results = classifier.predict_files(files, channel=channel)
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
    with _output(out) as file:
        writer(file, predictions(), classifier.labels)
    if failures:
        if len(files) > 1:
            log.info(f"{len(failures)} of {count(len(files), 'input')} failed.")
        raise Exit(1)


@contextmanager
def _output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with (
        whole_file(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file
