"""The page's search by example: its table of decisions, its index, and the models it saves."""

import functools
import itertools
import os
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile

from earmark.audio.convert import Mixer
from earmark.audio.decode import Recording, Samples
from earmark.datasets.audio_info import read_audio_info
from earmark.datasets.clips import Clip
from earmark.datasets.labels import spelling_key
from earmark.datasets.reading import visit_readable_clips
from earmark.errors import EarmarkError, UsageError
from earmark.files import atomic_write
from earmark.messages import printable
from earmark.outputs.owner import MARK, OutputConflict, OutputOwner, writing_to
from earmark.report.media import SLOW_DOWN
from earmark.retrieval.active_learning import next_questions
from earmark.retrieval.band import Band, choose_band
from earmark.retrieval.encoder import BuiltinEncoder
from earmark.retrieval.examples import example_rows
from earmark.retrieval.index import Index
from earmark.retrieval.query import fit_queries
from earmark.retrieval.ranking import Moment, best_matches
from earmark.retrieval.rows import Rows
from earmark.retrieval.store import EmbeddingStore
from earmark.server.decisions import Decisions, Detection, Verdict
from earmark.server.folder_indexing import FolderIndexing
from earmark.server.review import Review, is_class_name
from earmark.surveys.decisions import Decision, is_class

TABLE, RUNS = "searches.csv", Path("runs")
Order = Literal["teach", "best"]
_EXAMPLES = f"{MARK}.examples"  # Hidden, so that its files are not taken for recordings.
_MAX_EXAMPLE_S, _KEPT_MARGIN_S = 60.0, 8.0
_MAX_UPLOADS, _MAX_NAMES = 6, 200
_AUDIBLE_RATE = 96000  # Audio at a higher rate is played slowed down.


class ExampleSearch:
    """Ranks a folder's moments by the examples and decisions in a table, and adds to that.

    Nothing is locked or indexed until it is first used.

    Args:
        review: Gives the folder's recordings, and the place of the table.
        scratch: A folder for uploads.
        encoding: The table's code page, if it is not Unicode.
    """

    def __init__(self, review: Review, scratch: Path, encoding: str | None) -> None:
        self._review, self._scratch, self._encoding = review, scratch, encoding
        self._channel, self._table = review.job.options.channel, review.decisions.path
        self._owner = OutputOwner([*review.job.files, self._table])
        self._lock, self._uploads = threading.RLock(), dict[str, Path]()
        self._indexing: FolderIndexing | None = None
        self._bands: dict[tuple[Clip, ...], Band] = {}
        self._rows: dict[Clip, Rows] = {}

    @functools.cached_property
    def _decisions(self) -> Decisions:
        table = self._table.with_name(TABLE)
        if table == self._table:
            raise UsageError(f"{TABLE} is for searches. Give --reviews another name.")
        return Decisions(table, self._channel, self._owner, self._encoding)

    def stop(self) -> None:
        """End any indexing, and unlock the table."""
        if self._indexing:
            self._indexing.stop()
        self._owner.close()

    def names(self, containing: str) -> list[str]:
        """List the first recordings of the folder whose names have this text in them."""
        names = (n for n in self._review.names if containing.casefold() in n.casefold())
        return list(itertools.islice(names, _MAX_NAMES))

    def file(self, name: str) -> Path:
        """Return the upload or the recording with this `name`, or raise `EarmarkError`."""
        return self._uploads.get(name) or self._review.file(name)

    def describe(self, name: str) -> dict[str, Any]:
        """Return what the page needs to draw and play the `file` with this `name`."""
        info = read_audio_info(self.file(name))
        return _described(name, info.duration_s, info.sample_rate)

    def add_upload(self, upload: Path) -> dict[str, Any]:
        """Keep the file `upload` for a while, and `describe` it under a new name."""
        info, name = read_audio_info(upload), secrets.token_hex(12)
        with self._lock:
            self._uploads[name] = upload.rename(self._scratch / name)
            if len(self._uploads) > _MAX_UPLOADS:
                self._uploads.pop(next(iter(self._uploads))).unlink()
        return _described(name, info.duration_s, info.sample_rate)

    def page(self, label: str, order: Order, size: int) -> dict[str, Any]:
        """Return the classes, the progress of indexing, and `size` candidates for `label`."""
        with self._lock:
            clips, missing = self._clips()
            accepted = Counter(name for clip in clips for name in clip.labels)
            rejected = Counter(name for clip in clips for name in clip.negatives or ())
            label = label if label in accepted else next(iter(accepted), "")
            indexing = self._indexing_for(clips) if accepted else None
            progress, candidates = indexing and indexing.progress(), []
            if indexing and (index := indexing.index):
                (query,) = fit_queries(clips, self._rows_of(clips, index), index, [label])
                if order == "teach":
                    moments = next_questions(index, query, size, accepted[label] + rejected[label])
                else:
                    (moments,) = best_matches(index, [query], size)
                candidates = [self._shown(index, moment, label) for moment in moments]
            return {
                "label": label,
                "classes": [[name, number, rejected[name]] for name, number in accepted.items()],
                "indexing": progress,
                "candidates": candidates,
                "missing": sorted(map(printable, missing))[:3],
                "table": printable(str(self._decisions.path)),
            }

    def decide(self, moment: Detection, verdict: Verdict, is_example: bool) -> Detection:
        """Save a decision on a candidate, or a new example, and return it as the table has it.

        Raises:
            OutputConflict: It has been decided already.
            EarmarkError: The class has no usable name, or the stretch is no usable example.
        """
        with self._lock:
            file, label = self.file(moment.path), self._spelled(moment.label)
            if verdict == "relabel" or not 0 <= moment.start < moment.end < np.inf:
                raise UsageError("Accept or reject a stretch whose end comes after its start.")
            if moment.end - moment.start > _MAX_EXAMPLE_S:
                raise UsageError(f"An example lasts at most {_MAX_EXAMPLE_S:g} s. Mark less.")
            moment = moment._replace(label=label)
            if moment in self._decisions.all():
                raise OutputConflict("That has been decided already.")
            is_upload = moment.path in self._uploads
            if is_example or is_upload:
                clip = Clip(file, (label,), start_s=moment.start, end_s=moment.end)
                self._check(clip if is_upload else replace(clip, channel=self._channel))
                moment = self._kept(clip) if is_upload else moment
            self._decisions.decide(moment, verdict, label, (), "search")
            return moment

    def undo(self, moment: Detection, verdict: Verdict) -> None:
        """Take back a decision, unless it has been changed since."""
        with self._lock:
            self._decisions.undo(moment, verdict)

    def save_model(self) -> Path:
        """Save all classes as one model in a new run folder, and return that."""
        # Imported here, so that the server starts sooner.
        from earmark.outputs.run_folder import RunFolder
        from earmark.workflows.few_shot import FewShotModel

        with self._lock:
            clips, _ = self._clips()
            indexing = self._indexing_for(clips) if any(clip.labels for clip in clips) else None
            if indexing is None or (index := indexing.index) is None:
                raise UsageError("Give an example, and wait for its candidates, before you save.")
            model = FewShotModel(
                clips, self._rows_of(clips, index), index, self._band(clips).needed_hz
            )
            names = (RUNS / f"search-{number}" for number in itertools.count(1))
            out = next(name for name in names if not os.path.lexists(name)).absolute()
            data = {
                "data": [str(self._decisions.path)],
                "unlabelled": [str(self._review.job.folder)],
            }
            with RunFolder(out, False, [], saves_model=True) as folder:
                model.save(folder, data, indexing.failures)
            return out

    def _clips(self) -> tuple[list[Clip], set[str]]:
        """The table's rows, and the files of those that are left out because they have gone."""
        decisions = self._decisions.current()
        missing = {one.path for one in decisions if not (one.folder / one.path).is_file()}
        return [self._clip(one) for one in decisions if one.path not in missing], missing

    def _clip(self, one: Decision) -> Clip:
        labels = (one.heard,) if is_class(one.heard) else ()
        negatives = None if one.heard else (one.not_heard,)
        return Clip(one.folder / one.path, labels, negatives, one.start, one.end, self._channel)

    def _band(self, clips: list[Clip]) -> Band:
        """Only each class's first example counts, so that no answer leads to a new index."""
        firsts = tuple({clip.labels: clip for clip in reversed(clips) if clip.labels}.values())
        if (key := tuple(sorted(firsts, key=lambda clip: clip.labels))) not in self._bands:
            self._bands[key] = choose_band(key, self._review.job.files)
        return self._bands[key]

    def _indexing_for(self, clips: list[Clip]) -> FolderIndexing:
        rate, job = self._band(clips).rate, self._review.job
        if self._indexing is None or self._indexing.store.encoder.info.sample_rate != rate:
            if self._indexing:
                self._indexing.stop()
            encoder = BuiltinEncoder(rate, job.classifier.threads)
            store, self._rows = EmbeddingStore(encoder, self._channel), {}
            self._indexing = FolderIndexing(store, job.folder, job.files)
        return self._indexing

    def _rows_of(self, clips: list[Clip], index: Index) -> list[Rows]:
        new = [clip for clip in clips if clip not in self._rows]
        self._rows |= zip(new, example_rows(new, index), strict=True)
        return [self._rows[clip] for clip in clips]

    def _shown(self, index: Index, moment: Moment, label: str) -> dict[str, Any]:
        entry = index.entries[moment.recording]
        name = self._decisions.name_of(file := Path(entry.path))
        return {
            **_described(name, entry.duration_s, entry.sample_rate),
            "path": printable(file.relative_to(self._review.job.folder).as_posix()),
            "start": moment.start,
            "end": moment.end,
            "label": label,
            "confidence": max(moment.score, 0.0),
        }

    def _spelled(self, label: str) -> str:
        label = " ".join(label.split())
        if not is_class_name(label):
            raise UsageError("Give the sound a name, such as 'tawny owl'.")
        known = {spelling_key(one.heard): one.heard for one in self._decisions.current()}
        return known.get(spelling_key(label), label)

    def _check(self, clip: Clip) -> None:
        """Refuse an example that would make every later ranking fail."""
        (has_sound,) = visit_readable_clips([clip], lambda _, __, b: any(map(np.any, b)), "Example")
        if not has_sound:
            raise EarmarkError("That stretch holds only silence. Mark the sound itself.")
        choose_band([clip], self._review.job.files)

    def _kept(self, clip: Clip) -> Detection:
        """Copy a stretch of an upload, with the audio around it, to beside the table."""
        assert clip.end_s is not None
        path = self._table.with_name(_EXAMPLES) / f"{secrets.token_hex(8)}.wav"
        from_s = max(clip.start_s - _KEPT_MARGIN_S, 0.0)

        def read(_: int, recording: Recording, blocks: Iterator[Samples]) -> tuple[Samples, int]:
            # The table names a channel for every row, so the copy must have it.
            mixer = Mixer(max(recording.channels, self._channel or 1))
            return mixer.push(np.concatenate(list(blocks))), recording.sample_rate

        widened = replace(clip, start_s=from_s, end_s=clip.end_s + _KEPT_MARGIN_S)
        ((audio, rate),) = visit_readable_clips([widened], read, "Example")
        with writing_to(path, soundfile.SoundFileError), atomic_write(path) as scratch:
            soundfile.write(scratch, audio, rate, "FLOAT", format="WAV")
        start, end = (round(time_s - from_s, 6) for time_s in (clip.start_s, clip.end_s))
        return Detection(self._decisions.name_of(path), start, end, clip.labels[0])


def _described(name: str, duration_s: float, sample_rate: int) -> dict[str, Any]:
    slow = SLOW_DOWN if sample_rate > _AUDIBLE_RATE else 1
    return {"recording": name, "duration": duration_s, "top_hz": sample_rate / 2, "slow": slow}
