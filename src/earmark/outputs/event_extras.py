"""The files that `detect` can write beside its events: step scores, and each event's audio."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import soundfile

from earmark.audio.decode import open_recording
from earmark.audio.spans import cut
from earmark.files import TEXT
from earmark.inference.detector import Detector, Event
from earmark.outputs.owner import StagedFile, staged_in, writing_to
from earmark.outputs.tree import OutputTree, safe_name
from earmark.tables.write import write_rows

_MARGIN_S = 0.5  # The audio that is kept before and after an event.
_LONGEST_CLIP_S = 60.0  # A longer event is cut short.


@contextmanager
def score_writer(file: StagedFile, labels: Sequence[str]) -> Iterator[Callable[[Detector], None]]:
    """Yield a function that appends a detector's latest step scores to a CSV table."""
    assert file.scratch is not None
    written = 0

    def append(detector: Detector) -> None:
        nonlocal written
        edge_s, rows = detector.track.edge_s, detector.scores.round(4).tolist()
        write_rows(table, ((edge_s(n), edge_s(n + 1), *row) for n, row in enumerate(rows, written)))
        written += len(rows)

    with writing_to(file.target), file.scratch.open("w", **TEXT) as table:
        write_rows(table, [("start", "end", *labels)])
        yield append


def stage_clips(
    source: Path, events: Sequence[Event], folder: Path, tree: OutputTree
) -> Iterator[StagedFile]:
    """Cut each event out of the recording `source`, for a subfolder of its class in `folder`."""
    with open_recording(source) as recording:
        rate, channels = recording.sample_rate, recording.channels
        times = [(e.start, min(e.end, e.start + _LONGEST_CLIP_S)) for e in events]
        spans = [
            (max(round((start - _MARGIN_S) * rate), 0), round((end + _MARGIN_S) * rate))
            for start, end in times
        ]
        for event, blocks in zip(events, cut(recording, spans), strict=True):
            suffix = f".{event.start:.3f}s.wav"
            file = staged_in(folder, tree.output(folder / safe_name(event.label), source, suffix))
            with (
                writing_to(file.target, soundfile.SoundFileError),
                soundfile.SoundFile(
                    file.scratch, "w", rate, channels, "FLOAT", format="WAV"
                ) as wav,
            ):
                for block in blocks:
                    wav.write(block)
            yield file
