"""Visiting the audio of many clips, on all cores, reading each file once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from earmark.audio.convert import pick_channel
from earmark.audio.decode import Recording, Samples, open_recording
from earmark.audio.spans import END, cut
from earmark.datasets.clips import Clip
from earmark.errors import EarmarkError, file_failure
from earmark.messages import progress
from earmark.parallel import ordered_map

type Visitor[Result] = Callable[[int, Recording, Iterator[Samples]], Result]


def visit_clips[Result](
    clips: Sequence[Clip], visitor: Visitor[Result], description: str
) -> list[Result | EarmarkError]:
    """Decode clips in parallel, and call a function on each.

    Args:
        clips: In any order.
        visitor: Takes a clip's index, its open recording, and its `(samples, channels)` blocks.
        description: The text of the progress bar.

    Returns:
        For each clip, the visitor's result or the error that its file gave.
    """
    by_file: dict[Path, list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        by_file[clip.path].append(index)

    def visit_file(path: Path) -> dict[int, Result | EarmarkError]:
        indices = sorted(by_file[path], key=lambda index: clips[index].start_s)
        try:
            with open_recording(path) as recording:
                spans = [_span(clips[index], recording.sample_rate) for index in indices]
                return {
                    index: visitor(
                        index, recording, pick_channel(blocks, recording, clips[index].channel)
                    )
                    for index, blocks in zip(indices, cut(recording, spans), strict=True)
                }
        except Exception as error:
            return dict.fromkeys(indices, file_failure(path, error))

    results: dict[int, Result | EarmarkError] = {}
    for found in progress(ordered_map(visit_file, by_file), description, len(by_file)):
        results.update(found)
    return [results[index] for index in range(len(clips))]


def visit_readable_clips[Result](
    clips: Sequence[Clip], visitor: Visitor[Result], description: str
) -> list[Result]:
    """Decode clips that are known to be readable, and call a function on each.

    Args:
        clips: In any order.
        visitor: As for `visit_clips`.
        description: The text of the progress bar.

    Returns:
        The visitor's result for each clip.

    Raises:
        EarmarkError: A file could not be read after all.
    """
    results = []
    for result in visit_clips(clips, visitor, description):
        if isinstance(result, EarmarkError):
            raise result
        results.append(result)
    return results


def _span(clip: Clip, rate: int) -> tuple[int, int]:
    return round(clip.start_s * rate), END if clip.end_s is None else round(clip.end_s * rate)
