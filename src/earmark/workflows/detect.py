"""`detect`: the events of files and folders."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from earmark.audio.clock import start_time
from earmark.audio.decode import Recording
from earmark.audio.event_bands import event_bands
from earmark.cluster import connect_to_cluster
from earmark.errors import EarmarkError, UsageError
from earmark.files import TEXT, PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.inference.detector import DetectOptions, Detector, Event
from earmark.inference.inputs import list_files
from earmark.inference.readouts import ChunkScores, ScoreReadout
from earmark.inference.recording_events import RecordingEvents
from earmark.inference.session import ModelSession
from earmark.messages import count, log, progress, some
from earmark.outputs.event_extras import score_writer, stage_clips
from earmark.outputs.event_outputs import EventOutputs, EventPaths
from earmark.outputs.journal import Journal, stamp_of
from earmark.outputs.owner import MARK, OutputConflict, OutputOwner, StagedFile, staged_in
from earmark.outputs.summary import Summary
from earmark.outputs.tree import OutputTree
from earmark.parallel import Workers

if TYPE_CHECKING:
    from earmark.surveys.validation import Validation


def detect(
    model: PathLike | Classifier,
    paths: PathLike | Iterable[PathLike],
    out: PathLike | TextIO | None = None,
    *,
    format: str | None = None,
    options: DetectOptions | None = None,
    thresholds: "PathLike | Validation | None" = None,
    scores: PathLike | None = None,
    clips: PathLike | None = None,
    summary: PathLike | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Summary:
    """Find the events in files and folders, and write them out, as `earmark detect` does.

    With `out`, the same call resumes after an interruption, and takes up new files.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        paths: Audio files, and folders that are searched for them.
        out: A table, a folder for one table a recording, or an open text stream such as
            `sys.stdout`. With `None`, the events are only counted.
        format: `table`, `csv`, `jsonl`, `json`, `raven`, `audacity` or `dcase`. By default, what
            the suffix of `out` says.
        options: Thresholds and merging.
        thresholds: The result of `earmark.validate` for this model, or its table. A class's own
            threshold in `options` goes before it.
        scores: A folder for the scores of every step.
        clips: A folder for the audio of every event.
        summary: A CSV file for the counts by folder, day and class.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        overwrite: Whether to replace outputs that this job did not write.

    Returns:
        The counts, with the errors of the files that failed.

    Raises:
        UsageError: An option does not suit the model, or an output may not be replaced.

    Examples:
        >>> import earmark
        >>> totals = earmark.detect("runs/birds", "site", "events.csv")
        >>> totals.failures
        []
    """
    stream = None
    if not isinstance(out, str | os.PathLike):
        out, stream = None, out
    classifier, options = as_classifier(model), options or DetectOptions()
    if thresholds is not None:
        options = _with_thresholds(options, thresholds, classifier)
    options.thresholds(classifier.info)
    inputs = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not inputs:
        raise UsageError("No audio was given. Name a file or a folder.")
    # A cluster's workers write these, from a current folder of their own.
    scores, clips = (None if path is None else Path(path).absolute() for path in (scores, clips))
    out, summary = (None if path is None else Path(path) for path in (out, summary))
    listed = _each_once(list_files(inputs), clips)
    files = [file for file in listed if isinstance(file, Path)]
    totals = Summary(classifier.labels)
    tables = [thresholds] if isinstance(thresholds, str | os.PathLike) else []
    with (
        OutputOwner([classifier.name, *tables, *files], overwrite) as owner,
        connect_to_cluster(scheduler) as workers,
    ):
        targets = EventPaths(out, scores, clips, summary)
        outputs = EventOutputs(owner, targets, format, classifier, options, inputs)
        if outputs.format == "audacity" and outputs.is_one_table and len(files) > 1:
            raise UsageError("An Audacity label track is for one recording. Give a folder with -o.")
        is_lone, journal = len(files) == 1 and workers is None, outputs.journal
        task = DetectionTask(
            options, outputs.tree, scores, clips, is_lone, outputs.format == "raven"
        )
        redo = overwrite and journal is not None and journal.is_finished
        results = detect_resumably(classifier, task, listed, journal, workers, outputs.save, redo)
        if len(files) > 1:
            results = progress(results, "Detecting", len(listed))
        succeeded = _noting_failures(results, totals)
        if journal is None:
            with nullcontext(stream) if stream else open(os.devnull, "w", **TEXT) as target:
                outputs.write_events(target, files, _counted(succeeded, totals, target))
        else:
            _write_resumable(succeeded, outputs, journal, files)
            for result in outputs.finished_results():
                totals.add(result)
        outputs.write_summary(totals)
    return totals


@dataclass(frozen=True)
class DetectionTask:
    """Finds the events of one recording, on this machine or on a cluster.

    Attributes:
        options: Thresholds and merging.
        tree: How to name a recording's outputs in the two folders.
        scores: A folder for the scores of every step.
        clips: A folder for the audio of every event.
        shows_progress: Whether to show a bar, for a lone recording.
        with_bands: Whether to measure each event's frequency band.
    """

    options: DetectOptions
    tree: OutputTree | None = None
    scores: Path | None = None
    clips: Path | None = None
    shows_progress: bool = False
    with_bands: bool = False
    readout = ScoreReadout(with_steps=True)

    @property
    def channel(self) -> int | None:
        """The one channel to use."""
        return self.options.channel

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[ChunkScores]
    ) -> tuple[RecordingEvents, list[StagedFile]]:
        """Return the events, and the files of scores and clips that wait to be put in place."""
        assert recording.path is not None
        detector, events = Detector(session, self.options), list[Event]()
        ended = detector.scan(parts, recording)
        staged = []
        with ExitStack() as stack:
            if self.scores and self.tree:
                target = self.tree.output(self.scores, recording.path, ".scores.csv")
                staged.append(staged_in(self.scores, target))
                append_scores = stack.enter_context(score_writer(staged[0], session.info.labels))
            for part in progress(ended, "Detecting", None) if self.shows_progress else ended:
                events += part
                if staged:
                    append_scores(detector)
        events.sort(key=lambda event: (event.start, event.label))
        if self.clips and self.tree and events:
            staged += stage_clips(recording.path, events, self.clips, self.tree)
        details = recording.name, recording.duration_s, recording.sample_rate
        bands_hz = []
        if self.with_bands and events:
            top_hz = min(recording.sample_rate, session.info.sample_rate) / 2
            times_s = [(event.start, event.end) for event in events]
            bands_hz = list(event_bands(recording.path, times_s, top_hz, self.channel))
        began = start_time(recording.path)
        return RecordingEvents(*details, began, events, recording.editor_time, bands_hz), staged


def detect_resumably(
    classifier: Classifier,
    task: DetectionTask,
    files: Sequence[Path | EarmarkError],
    journal: Journal | None,
    workers: Workers | None = None,
    save: Callable[[RecordingEvents, list[StagedFile]], None] = lambda *_: None,
    redo: bool = False,
) -> Iterator[RecordingEvents | EarmarkError]:
    """Yield a result for each file in order: from the journal, or else found, saved and noted."""
    paths = [file for file in files if isinstance(file, Path)]
    # Taken before the work, so that a file that grows meanwhile is read again the next time.
    stamps = {p: stamp_of(p) for p in paths if redo or not (journal and journal.is_current(p))}
    if done := len(paths) - len(stamps):
        log.info(f"{count(done, 'recording')} finished earlier.")
    fresh = classifier.runner.run_files(task, list(stamps), workers)
    for file in files:
        if isinstance(file, EarmarkError):
            yield file
        elif journal and file not in stamps:
            yield journal.result(file)
        elif isinstance(outcome := next(fresh), EarmarkError):
            yield outcome
        else:
            try:
                save(*outcome)
            except OutputConflict as error:
                yield error
                continue
            if journal:
                journal.add(outcome[0], stamps[file])
            yield outcome[0]


def _with_thresholds(
    options: DetectOptions, thresholds: "PathLike | Validation", classifier: Classifier
) -> DetectOptions:
    # Imported here, so that a job without thresholds starts sooner.
    from earmark.surveys.detections import model_id
    from earmark.surveys.thresholds import UNREACHED, as_thresholds

    validated = as_thresholds(thresholds).for_model(model_id(classifier.digest), classifier.labels)
    own = options.class_thresholds or {}
    if missing := [name for name in classifier.labels if name not in {*validated, *own}]:
        log.warning(f"There is no validated threshold for {some(missing)}.")
    if silent := [name for name, value in {**validated, **own}.items() if value == UNREACHED]:
        log.warning(f"No score is high enough for {some(silent)}, so expect no such events.")
    return replace(options, class_thresholds={**validated, **own})


def _write_resumable(
    results: Iterable[RecordingEvents], outputs: EventOutputs, journal: Journal, files: list[Path]
) -> None:
    try:
        for result in results:
            outputs.restore(result)
            outputs.refresh_table(only_if_due=True)
    except KeyboardInterrupt:
        outputs.refresh_table()
        raise
    journal.finish(files)
    outputs.refresh_table()
    if gone := sum(not path.exists() for path in journal.recordings):
        log.info(f"Kept the results of {count(gone, 'recording')} that can no longer be found.")


def _each_once(
    files: Sequence[Path | EarmarkError], clips: Path | None
) -> list[Path | EarmarkError]:
    """Also leaves out the clips that an earlier run cut into a folder among the inputs."""
    unique: dict[object, Path | EarmarkError] = {}
    for file in files:
        key = Path(os.path.abspath(file)) if isinstance(file, Path) else file
        is_cut = isinstance(key, Path) and clips in key.parents and f"{MARK}." in key.name
        if not is_cut:
            unique.setdefault(key, file)
    return list(unique.values())


def _noting_failures(
    results: Iterable[RecordingEvents | EarmarkError], totals: Summary
) -> Iterator[RecordingEvents]:
    for result in results:
        if isinstance(result, EarmarkError):
            log.error(result)
            totals.failures.append(result)
        else:
            yield result


def _counted(
    results: Iterable[RecordingEvents], totals: Summary, stream: TextIO
) -> Iterator[RecordingEvents]:
    for result in results:
        totals.add(result)
        yield result
        stream.flush()
