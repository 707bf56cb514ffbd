"""`search`: the moments in recordings that are most like some examples."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TextIO

from earmark.audio.decode import MAX_RATE
from earmark.datasets.clips import Clip
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.files import STARTER_FILE, PathLike
from earmark.inference.classifier import STARTER, Classifier, load
from earmark.inference.detector import Event
from earmark.inference.inputs import list_files
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import count, duration, log
from earmark.outputs.event_formats import EVENT_FORMAT_BY_SUFFIX, EVENT_FORMATS, EventDestination
from earmark.outputs.owner import OutputOwner
from earmark.outputs.suffixes import format_of
from earmark.parallel import usable_cores
from earmark.retrieval.band import choose_band
from earmark.retrieval.encoder import BuiltinEncoder, Encoder, ModelEncoder
from earmark.retrieval.examples import example_rows, read_examples
from earmark.retrieval.index import Index, open_index
from earmark.retrieval.novelty import least_alike
from earmark.retrieval.query import fit_queries
from earmark.retrieval.ranking import Moment, best_matches
from earmark.retrieval.store import EmbeddingStore, StoredRecording
from earmark.workflows.path_lists import Paths, as_paths

UNLIKE = "unlike"
MIN_RATE, MAX_TOP = 1000, 1_000_000
_IN_TIME_ORDER = ("raven", "audacity", "dcase")


@dataclass(frozen=True, slots=True)
class Match:
    """One moment that a search found.

    Attributes:
        path: The recording.
        start: In seconds from its start.
        end: In seconds from its start.
        label: The class of the examples that it is like, or `unlike`.
        confidence: From 0 to 1. It ranks the matches of one label, and is no probability.
        time: The clock time of its start, if the recording has one.
    """

    path: str
    start: float
    end: float
    label: str
    confidence: float
    time: datetime | None


@dataclass(frozen=True)
class SearchResult:
    """What `earmark.search` found.

    Attributes:
        matches: Label by label, the best first.
        recordings: How many were searched.
        hours: Their length.
        failures: The errors of the files that were left out.
    """

    matches: list[Match]
    recordings: int
    hours: float
    failures: list[EarmarkError]

    def __str__(self) -> str:
        length = duration(self.hours)
        failed = f" {count(len(self.failures), 'file')} failed." if self.failures else ""
        searched = f"{count(self.recordings, 'recording')}, {length}"
        return f"The best {count(len(self.matches), 'moment')} of {searched}.{failed}"


def search(
    examples: Paths,
    paths: Paths,
    out: PathLike | TextIO | None = None,
    *,
    top: int = 20,
    unlike: bool = False,
    label: str | None = None,
    model: PathLike | Classifier | None = None,
    rate: int | None = None,
    format: str | None = None,
    options: DataOptions | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> SearchResult:
    """Rank the moments of recordings by their likeness to examples, as `earmark search` does.

    This needs no training and no torch. Each recording is encoded once and kept in the cache, so a
    call that was interrupted resumes, and later calls encode only new and changed files.

    Args:
        examples: Audio files, stretches such as `"a.wav@12.5-14"`, folders of audio, or any
            labelled data, each of whose classes is then sought.
        paths: The recordings: files, and folders that are searched for them.
        out: A table, or an open text stream such as `sys.stdout`.
        top: How many moments to give for each class.
        unlike: Whether to rank the moments least like all of the examples instead.
        label: The class of the examples that have none. By default, the name of the first.
        model: Compare by the embeddings of this model, in place of the built-in encoder's.
        rate: The sample rate in Hz at which the built-in encoder listens. It hears from 1/128 of
            that to nearly half. By default, it follows from the audio.
        format: As for `earmark.detect`.
        options: How to read labelled data, and the channel to use.
        threads: How many may encode at once. By default, one for each core.
        overwrite: Whether to replace what is at `out`.

    Returns:
        The matches, without the examples themselves.

    Raises:
        UsageError: An option is wrong, or `out` may not be replaced.
        EarmarkError: An example cannot be read, or none of the recordings can.

    Examples:
        >>> import earmark
        >>> found = earmark.search("night.wav@1-2", "site", top=2, label="hum")
        >>> sorted((match.path, match.label) for match in found.matches)
        [('site/a.wav', 'hum'), ('site/b.wav', 'hum')]
    """
    table = Path(out) if isinstance(out, str | os.PathLike) else None
    form = format or (format_of(table, EVENT_FORMAT_BY_SUFFIX) or "csv" if table else "table")
    if form not in EVENT_FORMATS:
        raise UsageError(f"The format is one of {', '.join(EVENT_FORMATS)}, not '{format}'.")
    if not 1 <= top <= MAX_TOP or (threads is not None and threads < 1):
        raise UsageError(f"--top is from 1 to {MAX_TOP}, and --threads at least 1.")
    options, recordings = options or DataOptions(), RecordingSet(paths)
    if form == "audacity" and len(recordings.files) > 1:
        raise UsageError("An Audacity label track is for one recording. Use csv or raven.")
    clips = read_examples(as_paths(examples), None if unlike else label, options)
    encoder = _encoder(model, rate, threads, clips, recordings.files)
    read = [*as_paths(examples), *(clip.path for clip in clips), *recordings.files]
    with OutputOwner(read, overwrite) as owner:
        if table:
            owner.claim_file(table)
        index = recordings.indexed(encoder, options.channel)
        rows = example_rows(clips, index)
        if unlike:
            ranked = {label or UNLIKE: least_alike(index, clips, rows, top)}
        else:
            queries = fit_queries(clips, rows, index)
            labels = (query.label for query in queries)
            ranked = dict(zip(labels, best_matches(index, queries, top), strict=True))
        found = [
            recordings.result(index, moment, name)
            for name, own in ranked.items()
            for moment in own
            if moment.score > 0 or unlike
        ]
        written = _by_recording(found) if form in _IN_TIME_ORDER else found
        info, names = replace(encoder.info, labels=tuple(ranked)), list(map(str, recordings.files))
        if table:
            with owner.replacing_text(table) as file:
                EVENT_FORMATS[form].write(
                    EventDestination(file, info, options.channel, names), written
                )
        elif out is not None and not isinstance(out, str | os.PathLike):
            EVENT_FORMATS[form].write(EventDestination(out, info, options.channel, names), written)
    matches = [
        Match(one.path, event.start, event.end, event.label, event.confidence, one.time_of(event))
        for one in found
        for event in one.events
    ]
    return SearchResult(matches, len(index.entries), index.hours, recordings.failures)


class RecordingSet:
    """The recordings in `paths`, which are files and folders.

    Attributes:
        files: Each recording once, as the user spelled it.
        failures: The errors so far of those that are left out.

    Raises:
        EarmarkError: There is no recording.
    """

    def __init__(self, paths: Paths) -> None:
        self.inputs, self.failures = as_paths(paths), list[EarmarkError]()
        listed = list_files(self.inputs)
        self._spelled = {os.path.abspath(one): one for one in listed if isinstance(one, Path)}
        self.files = list(self._spelled.values())
        errors = [one for one in listed if isinstance(one, EarmarkError)]
        if not self.files:
            raise errors[0] if errors else UsageError("Name the recordings to search, with --in.")
        for error in errors:
            self._note(error)

    def indexed(self, encoder: Encoder, channel: int | None) -> Index:
        """Return their index for an `encoder` and a `channel`, brought up to date."""
        return open_index(EmbeddingStore(encoder, channel), self.inputs, self.files, self._note)

    def result(self, index: Index, moment: Moment, label: str) -> RecordingEvents:
        """Return a `moment` of the `index` as the one event of its recording."""
        entry, confidence = index.entries[moment.recording], round(moment.score, 4)
        event = Event(moment.start, moment.end, label, min(confidence, 1.0))
        return entry.with_events(str(self._spelled[entry.path]), [event])

    def _note(self, outcome: StoredRecording | EarmarkError) -> None:
        if isinstance(outcome, EarmarkError):
            log.error(outcome)
            self.failures.append(outcome)


def _encoder(
    model: PathLike | Classifier | None,
    rate: int | None,
    threads: int | None,
    clips: Sequence[Clip],
    files: Sequence[Path],
) -> Encoder:
    if model is not None and getattr(model, "name", model) not in (STARTER, str(STARTER_FILE)):
        if rate is not None:
            raise UsageError("A model has its own sample rate. Leave out --rate.")
        return ModelEncoder(
            model if isinstance(model, Classifier) else load(model, threads=threads)
        )
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise UsageError(f"--rate is a sample rate from {MIN_RATE} to {MAX_RATE} Hz, not {rate}.")
    encoder = BuiltinEncoder(rate or choose_band(clips, files).rate, threads or usable_cores())
    log.info("Comparing sounds from {} to {} Hz.".format(*encoder.band_hz))
    return encoder


def _by_recording(found: Iterable[RecordingEvents]) -> list[RecordingEvents]:
    groups: dict[str, list[RecordingEvents]] = defaultdict(list)
    for one in sorted(found, key=lambda one: (one.path, one.events[0].start)):
        groups[one.path].append(one)
    return [replace(own[0], events=[one.events[0] for one in own]) for own in groups.values()]
