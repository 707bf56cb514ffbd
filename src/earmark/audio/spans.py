"""Cutting many stretches out of one recording in a single pass."""

from collections import deque
from collections.abc import Iterator, Sequence

from earmark.audio.decode import Recording, Samples

END = 1 << 62  # A sample index beyond the end of any recording.


def cut(recording: Recording, spans: Sequence[tuple[int, int]]) -> Iterator[Iterator[Samples]]:
    """Yield an iterator over the blocks of `recording` for each of `spans`.

    Spans are `(start, stop)` in samples, are sorted by start, and may overlap. Each must be read
    before the next is asked for. Only overlapping audio is held in memory.
    """
    source = recording.blocks()
    buffered: deque[tuple[int, Samples]] = deque()

    def blocks_with_offsets(
        start: int, stop: int, next_start: int
    ) -> Iterator[tuple[int, Samples]]:
        while buffered and buffered[0][0] + len(buffered[0][1]) <= start:
            buffered.popleft()
        yield from list(buffered)
        recording.skip_to(start)
        while recording.position < stop and (block := next(source, None)) is not None:
            first = recording.position - len(block)
            if recording.position > next_start:
                buffered.append((first, block))
            yield first, block

    def span(start: int, stop: int, next_start: int) -> Iterator[Samples]:
        for first, block in blocks_with_offsets(start, stop, next_start):
            part = block[max(start - first, 0) : max(stop - first, 0)]
            if len(part):
                yield part

    for index, (start, stop) in enumerate(spans):
        yield span(start, stop, spans[index + 1][0] if index + 1 < len(spans) else END)
