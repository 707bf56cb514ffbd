"""Events in audio that arrives piece by piece."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.arrays import array_recording
from earmark.audio.convert import Converter, pick_channel
from earmark.errors import UsageError
from earmark.inference.chunks import Chunk, Chunker
from earmark.inference.detector import DetectOptions, Detector, Event, EventChange, closed
from earmark.inference.latency import LowLatencySession
from earmark.inference.readouts import ScoreReadout, read_chunks
from earmark.inference.runner import Runner

# The model runs as soon as this many seconds of new audio have arrived.
_EAGER_S = 0.48


class Stream:
    """A live detector, from `Classifier.stream`.

    Unless it was given a latency, it finds what `detect` finds in the same audio.
    """

    def __init__(
        self,
        runner: Runner,
        sample_rate: int,
        channels: int,
        options: DetectOptions,
        latency_s: float | None = None,
    ) -> None:
        session, info = runner.session, runner.session.info
        min_chunk_samples = round(_EAGER_S * info.sample_rate)
        if latency_s is not None:
            session = LowLatencySession(session, latency_s, options.is_timeline(info))
        self._session = session
        self._runner, self._rate, self._channel = runner, sample_rate, options.channel
        self._converter = Converter(sample_rate, info.sample_rate, info.channels)
        self._chunker = Chunker(session.window_spec, min_chunk_samples, latency_s is not None)
        self._detector = Detector(session, options)
        self._samples, self._channels, self._is_over = 0, channels, False

    @property
    def position(self) -> float:
        """Seconds of audio so far."""
        return self._samples / self._rate

    @property
    def open_events(self) -> list[Event]:
        """Events that have begun and not yet ended."""
        return self._detector.open_events()

    @property
    def scores(self) -> dict[str, float]:
        """Each class's latest confidence."""
        latest = self._detector.scores[-1:].ravel().tolist()
        return dict(zip(self._session.info.labels, latest, strict=False))

    def push(self, block: ArrayLike) -> list[Event]:
        """Take samples as `predict` does, and give the events that have ended."""
        return closed(self.changes(block))

    def finish(self) -> list[Event]:
        """End the stream, and with it the events that are still open."""
        return closed(self.last_changes())

    def changes(self, block: ArrayLike) -> list[EventChange]:
        """Like `push`, and also tells when an event opens."""
        if self._is_over:
            raise UsageError("The stream is finished. Start a new one.")
        if not np.size(block):
            return []
        recording = array_recording(block, self._rate, self._channels, bool(self._channel))
        self._channels = recording.channels
        # All of it is checked first, so that a bad block leaves the stream as it was.
        parts = list(pick_channel(recording.blocks(), recording, self._channel))
        self._samples += recording.position
        converted = map(self._converter.push, parts)
        return self._detect(chunk for part in converted for chunk in self._chunker.push(part))

    def last_changes(self) -> list[EventChange]:
        """Like `finish`, and also tells when an event opens."""
        was_over, self._is_over = self._is_over, True
        if was_over or not self._samples:
            return []
        chunks = [*self._chunker.push(self._converter.finish()), *self._chunker.finish()]
        return self._detect(chunks) + self._detector.finish(self.position)

    def _detect(self, chunks: Iterable[Chunk]) -> list[EventChange]:
        changes = []
        for chunk in chunks:
            self._runner.check_content("The stream", chunk)
            (scores,) = read_chunks(self._session, ScoreReadout(with_steps=True), [chunk])
            changes += self._detector.push(scores)
        return changes
