"""Events in audio that arrives piece by piece."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.arrays import array_recording
from earmark.audio.convert import Converter, pick_channel
from earmark.errors import UsageError
from earmark.inference.chunk_scores import score_chunk
from earmark.inference.chunks import Chunk, Chunker
from earmark.inference.detector import DetectOptions, Detector, Event, EventChange
from earmark.inference.session import ModelSession

_EAGER_S = 0.3


class Stream:
    """Made by `Classifier.stream`. It gives the events that `detect` finds in the same audio."""

    def __init__(
        self,
        session: ModelSession,
        sample_rate: int,
        channels: int,
        options: DetectOptions,
        check: Callable[[Chunk], Chunk],
    ) -> None:
        info, self._check = session.info, check
        self._session, self._rate, self._channel = session, sample_rate, options.channel
        self._converter = Converter(sample_rate, info.sample_rate, info.channels)
        self._chunker = Chunker(session.window_spec, round(_EAGER_S * info.sample_rate))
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
        scored = (
            score_chunk(self._session, chunk, with_steps=True) for chunk in map(self._check, chunks)
        )
        return [change for windows in scored for change in self._detector.push(windows)]


def closed(changes: Iterable[EventChange]) -> list[Event]:
    return [change.event for change in changes if change.state == "close"]
