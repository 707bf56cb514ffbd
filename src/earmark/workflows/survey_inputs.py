"""What `sample`, `validate` and `summarize` read: events, their recordings, and reviews."""

import functools
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.audio.clock import start_time
from earmark.audio.decode import open_recording
from earmark.audio.spans import END
from earmark.datasets.labels import spelling_key
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.inference.inputs import list_files
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import count, log, progress, some
from earmark.outputs.finished_jobs import FinishedJob, read_job
from earmark.outputs.owner import MARK
from earmark.parallel import ordered_map
from earmark.surveys.decisions import REVIEWS, read_decisions
from earmark.surveys.detections import EVENT, Detections, Events
from earmark.surveys.event_tables import read_events
from earmark.surveys.recording_names import RecordingNames
from earmark.surveys.verdicts import Verdicts, apply_decisions
from earmark.workflows.path_lists import Paths, as_paths


@dataclass(frozen=True)
class SurveyInputs:
    """Events, what the `reviews` say about them, and the `tables` of events that were read."""

    verdicts: Verdicts
    tables: list[Path]
    reviews: list[Path]

    @property
    def detections(self) -> Detections:
        """The events and their recordings."""
        return self.verdicts.detections

    @property
    def files(self) -> list[PathLike]:
        """All that no output may replace."""
        return [*self.tables, *self.reviews, *(one.path for one in self.detections.recordings)]

    def need_scores(self) -> None:
        """Raise `EarmarkError` unless every event has a confidence."""
        if np.isnan(self.detections.events["confidence"]).any():
            raise EarmarkError("Some events have no confidence. Detect into a .csv table.")


def read_inputs(
    events: Paths, recordings: Paths | None, reviews: Paths | None, encoding: str | None
) -> SurveyInputs:
    """Read the inputs that `earmark.summarize` describes.

    Raises:
        EarmarkError: A table is faulty, or names a recording that is not among the recordings.
        UsageError: The recordings are not known, or the events are from several models.
    """
    jobs = [read_job(path) for path in as_paths(events)]
    if not jobs:
        raise UsageError("No events were given. Name the output of `earmark detect -o`.")
    if len(models := {job.source.model for job in jobs} - {""}) > 1:
        raise UsageError(f"The events are from {len(models)} models. Give those of one.")
    if recordings is None:
        searched, roots = _searched_by(jobs), [root for job in jobs for root in job.roots]
    else:
        searched, roots = _measure(as_paths(recordings))
    names = RecordingNames([one.path for one in searched], roots)
    labels = list(dict.fromkeys(label for job in jobs for label in job.labels))
    found = _events(jobs, searched, names, labels, encoding)
    source = max((job.source for job in jobs), key=lambda source: source.model)
    detections = Detections(searched, roots, labels, found, source)
    tables = _review_tables(reviews, roots)
    decisions = [one for table in tables for one in read_decisions(table, encoding)]
    verdicts = apply_decisions(detections, decisions, names)
    if tables:
        log.info(f"Read {count(len(decisions), 'decision')} from {some(tables)}.")
    if others := list(dict.fromkeys(one.path for one in verdicts.unmatched)):
        log.warning(f"Left out the decisions about other recordings: {some(others, 3)}.")
    return SurveyInputs(verdicts, [t for job in jobs for t in job.tables], tables)


def _review_tables(given: Paths | None, roots: Sequence[Path]) -> list[Path]:
    if given is not None:
        return [path / REVIEWS if path.is_dir() else path for path in as_paths(given)]
    if gone := [root for root in roots if not root.is_dir()]:
        raise UsageError(
            f"{gone[0]} cannot be found, so a review in it would be missed. Name its new place "
            "with --recordings, or the review with --reviews; `summarize` also takes --no-reviews."
        )
    return [path for root in dict.fromkeys(roots) if (path := root / REVIEWS).is_file()]


def _searched_by(jobs: Sequence[FinishedJob]) -> list[RecordingEvents]:
    for job in jobs:
        if not job.recordings:
            raise UsageError(
                f"{some(list(job.tables)) or 'The folder'} does not say which recordings had no "
                "events. Name the folder of all that were searched with --recordings."
            )
    searched = [one for job in jobs for one in job.recordings]
    if repeated := [path for path, n in Counter(one.path for one in searched).items() if n > 1]:
        raise UsageError(f"{repeated[0]} was searched by two of these jobs. Give only one of them.")
    return searched


def _measure(inputs: Sequence[Path]) -> tuple[list[RecordingEvents], list[Path]]:
    """The length and clock time of each readable recording, and the folders that were named."""

    def measure(file: Path | EarmarkError) -> RecordingEvents | EarmarkError:
        if isinstance(file, EarmarkError):
            return file
        try:
            with open_recording(file) as recording:
                recording.skip_to(END)
                deque(recording.blocks(), maxlen=0)
        except EarmarkError as error:
            return error
        details = recording.duration_s, recording.sample_rate, start_time(file)
        return RecordingEvents(str(file), *details, [], recording.editor_time)

    places = [Path(os.path.abspath(path)) for path in inputs]
    files, measured = list(dict.fromkeys(list_files(places))), []
    for result in progress(ordered_map(measure, files), "Measuring", len(files)):
        if isinstance(result, EarmarkError):
            log.warning(f"{result} It does not count as effort.")
        else:
            measured.append(result)
    if not measured:
        raise EarmarkError(f"{some(inputs)}: no recording could be read.")
    return measured, [place if place.is_dir() else place.parent for place in places]


def _events(
    jobs: Sequence[FinishedJob],
    recordings: Sequence[RecordingEvents],
    names: RecordingNames,
    labels: list[str],
    encoding: str | None,
) -> Events:
    """Adds any further class to `labels`. A row that is repeated counts once."""
    by_key = {spelling_key(label): number for number, label in enumerate(labels)}

    @functools.cache
    def number_of(label: str) -> int:
        if (number := by_key.setdefault(spelling_key(label), len(labels))) == len(labels):
            labels.append(label)
        return number

    def rows(table: Path, own: str | None, job: FinishedJob) -> Iterator[tuple[object, ...]]:
        folder = Path(os.path.abspath(table)).parent
        lone = (job.recordings or recordings)[:2]
        implied = lone[0].path if len(lone) == 1 else table.name.partition(MARK)[0]
        for event in read_events(table, encoding):
            name, start, end = own or event.path or implied, event.start, event.end
            if (number := names.find(name, folder)) is None:
                raise EarmarkError(f"{table}: '{name}' is not among the recordings.")
            recording = recordings[number]
            if event.in_editor_time:
                start, end = (round(recording.editor_time.to_real(t), 6) for t in (start, end))
            if start > recording.duration_s:
                raise EarmarkError(f"{table}: '{name}' ends before its event at {start:g} s.")
            yield number, start, end, number_of(event.label), event.confidence

    listed = (rows(table, own, job) for job in jobs for table, own in job.tables.items())
    events = np.fromiter(chain.from_iterable(listed), EVENT)
    fields = ["recording", "start", "end", "label"]
    events = events[np.lexsort([events[field] for field in reversed(fields)])]
    is_new = np.ones(len(events), bool)
    is_new[1:] = events[fields][1:] != events[fields][:-1]
    return events[is_new]
