"""`detect`: the events of files and folders."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from earmark.cluster import workers_at
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike, refuse_existing, text_file
from earmark.inference.classifier import Classifier, as_classifier, list_files
from earmark.inference.detector import DetectOptions
from earmark.messages import count, log, progress
from earmark.parallel import Workers
from earmark.tables.write import write_rows
from earmark.workflows.batch.destination import Destination
from earmark.workflows.batch.finding import Finder, Found
from earmark.workflows.batch.journal import Journal, stamp_of
from earmark.workflows.batch.summary import COLUMNS, Summary
from earmark.workflows.batch.tree import Mirror


def detect(
    model: PathLike | Classifier,
    paths: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    format: str | None = None,
    options: DetectOptions | None = None,
    scores: PathLike | None = None,
    clips: PathLike | None = None,
    summary: PathLike | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Summary:
    """Write the events of `paths` to `out`: a table, a folder for one each, or standard output.

    With `out`, the same call goes on after an interruption, and takes up new files. `scores` and
    `clips` are folders for each step's scores and each event's audio; `summary` is a CSV file.
    """
    classifier, options = as_classifier(model), options or DetectOptions()
    options.thresholds(classifier.info)
    inputs = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not inputs:
        raise UsageError("No audio was given. Name a file or a folder.")
    scores, clips = (None if path is None else Path(path).absolute() for path in (scores, clips))
    listed = _each_once(list_files(inputs), clips)
    files, mirror = [file for file in listed if isinstance(file, Path)], Mirror(inputs)
    destination = Destination(None if out is None else Path(out), format, mirror, files)
    if summary is not None and not (destination.journal and destination.journal.job):
        refuse_existing(Path(summary), overwrite)
    job = {
        "model": classifier.digest,
        "inputs": list(map(os.path.abspath, inputs)),
        "format": destination.form,
        "options": [asdict(options), str(scores), str(clips), summary and os.path.abspath(summary)],
    }
    totals = Summary(classifier.labels)
    with workers_at(scheduler) as workers:
        destination.claim(job, overwrite)
        alone = len(files) == 1 and workers is None
        finder = Finder(options, mirror, alone, scores, clips, shows_progress=alone)
        results = resumed(
            classifier, finder, listed, destination.journal, workers, destination.forget
        )
        if len(files) > 1:
            results = progress(results, "Detecting", len(listed))
        destination.write(_counted(results, totals), classifier.info, options.channel)
    if summary is not None:
        with text_file(Path(summary)) as file:
            write_rows(file, [COLUMNS, *totals.rows()])
    return totals


def _each_once(
    files: Sequence[Path | EarmarkError], clips: Path | None
) -> list[Path | EarmarkError]:
    """Also leaves out the clips that an earlier run cut into a folder among the inputs."""
    unique: dict[object, Path | EarmarkError] = {}
    for file in files:
        key = Path(os.path.abspath(file)) if isinstance(file, Path) else file
        is_cut = isinstance(key, Path) and clips in key.parents and ".earmark." in key.name
        if not is_cut:
            unique.setdefault(key, file)
    return list(unique.values())


def resumed(
    classifier: Classifier,
    finder: Finder,
    files: Sequence[Path | EarmarkError],
    journal: Journal | None,
    workers: Workers | None = None,
    before_noting: Callable[[Path], None] = lambda _: None,
) -> Iterator[Found | EarmarkError]:
    if journal is None:
        yield from classifier.map_files(finder, files, workers)
        return
    # Taken before the work, so that a file that grows meanwhile is read again the next time.
    stamps = {f: stamp_of(f) for f in files if isinstance(f, Path) and not journal.has_done(f)}
    if done := sum(isinstance(file, Path) for file in files) - len(stamps):
        log.info(f"{count(done, 'recording')} finished earlier.")
    fresh = classifier.map_files(finder, stamps, workers)
    for file in files:
        if isinstance(file, EarmarkError):
            yield file
        elif file not in stamps:
            yield journal.found(file)
        else:
            if isinstance(result := next(fresh), Found):
                before_noting(file)
                journal.add(result, stamps[file])
            yield result


def _counted(results: Iterable[Found | EarmarkError], totals: Summary) -> Iterator[Found]:
    for result in results:
        if isinstance(result, EarmarkError):
            log.error(result)
            totals.failures.append(result)
        else:
            totals.add(result)
            yield result
