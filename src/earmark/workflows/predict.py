"""`predict`: one answer for each file, written as a table."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from earmark.cluster import connect_to_cluster
from earmark.errors import EarmarkError
from earmark.inference.classifier import Classifier
from earmark.inference.inputs import Paths, list_files
from earmark.inference.tasks import Prediction
from earmark.messages import count, log, progress
from earmark.outputs.owner import OutputOwner
from earmark.outputs.prediction_formats import PREDICTION_FORMAT_BY_SUFFIX, WRITERS
from earmark.outputs.suffixes import format_of


def write_predictions(
    classifier: Classifier,
    paths: Paths,
    out: Path | TextIO,
    *,
    format: str | None = None,
    channel: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> list[EarmarkError]:
    """Write each file's prediction as soon as it is known.

    Args:
        classifier: The model.
        paths: Audio files, and folders that are searched for them.
        out: A file, or an open text stream.
        format: A key of `WRITERS`. By default, what the suffix of `out` says, or else a table.
        channel: The one channel to use, counted from 1.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        overwrite: Whether to replace an existing file.

    Returns:
        The errors of the files that failed.
    """
    by_suffix = format_of(out, PREDICTION_FORMAT_BY_SUFFIX) if isinstance(out, Path) else None
    write = WRITERS[format or by_suffix or "table"]
    files, failures = list_files(paths), list[EarmarkError]()

    def predictions() -> Iterator[Prediction]:
        results = classifier.predict_files(files, channel=channel, workers=workers)
        # Rows that appear on a terminal are their own progress bar.
        needs_bar = len(files) > 1 and (isinstance(out, Path) or not out.isatty())
        for result in progress(results, "Predicting", len(files)) if needs_bar else results:
            if isinstance(result, EarmarkError):
                log.error(result)
                failures.append(result)
            else:
                yield result

    inputs = [Path(classifier.name), *(file for file in files if isinstance(file, Path))]
    with OutputOwner(inputs, overwrite) as owner, connect_to_cluster(scheduler) as workers:
        answers = predictions()
        if isinstance(out, Path):
            owner.claim_file(out)
            if first := next(answers, None):
                with owner.replacing_text(out) as file:
                    write(file, chain([first], answers), classifier.labels)
        else:
            write(out, answers, classifier.labels)
    if failures and len(files) > 1:
        log.info(f"{len(failures)} of {count(len(files), 'input')} failed.")
    return failures
