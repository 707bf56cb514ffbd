"""Cutting many stretches out of one recording in a single pass."""

from collections import deque
from collections.abc import Iterator, Sequence

from earmark.audio.decode import Recording, Samples

END = 1 << 62


def cut(recording: Recording, spans: Sequence[tuple[int, int]]) -> Iterator[Iterator[Samples]]:
    """Yield the blocks of each `(start, stop)` span. Spans are sorted by start and may overlap.

    A span is over once the next is asked for. Only overlapping audio is held in memory.
    """
    source = recording.blocks()
    held: deque[tuple[int, Samples]] = deque()

    def numbered(start: int, stop: int, next_start: int) -> Iterator[tuple[int, Samples]]:
        while held and held[0][0] + len(held[0][1]) <= start:
            held.popleft()
        yield from list(held)
        recording.skip_to(start)
        while recording.position < stop and (block := next(source, None)) is not None:
            first = recording.position - len(block)
            if recording.position > next_start:
                held.append((first, block))
            yield first, block

    def span(start: int, stop: int, next_start: int) -> Iterator[Samples]:
        for first, block in numbered(start, stop, next_start):
            part = block[max(start - first, 0) : max(stop - first, 0)]
            if len(part):
                yield part

    for index, (start, stop) in enumerate(spans):
        yield span(start, stop, spans[index + 1][0] if index + 1 < len(spans) else END)
