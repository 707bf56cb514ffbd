"""`sample`: clips of the detections to review, with a table to fill in."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import count, log, progress
from earmark.outputs import survey_files
from earmark.outputs.event_extras import stage_clips
from earmark.outputs.owner import OutputOwner, StagedFile
from earmark.outputs.tree import OutputTree
from earmark.surveys.decisions import REVIEWS
from earmark.surveys.detections import Detections
from earmark.surveys.sampling import SAMPLE_SIZE, StratifiedSample
from earmark.workflows.path_lists import Paths, as_paths
from earmark.workflows.survey_inputs import read_inputs

_COLUMNS = ("clip", "detected", "decision", "label", "path", "start", "end", "channel", "model")


def sample(
    events: Paths,
    out: PathLike,
    *,
    size: int = SAMPLE_SIZE,
    reviews: Paths | None = None,
    recordings: Paths | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Cut out a random sample of detections, stratified by score, as `earmark sample` does.

    Args:
        events: What `earmark.detect` wrote: tables, or folders of them.
        out: A folder for the clips, and for `reviews.csv` with a row for each.
        size: How many detections of each class to have reviewed, with those that already are.
        reviews: Tables of earlier decisions, or their folders. By default, `reviews.csv` in the
            folders that were searched.
        recordings: The audio that was searched, if it has been moved or the events have been.
        encoding: The code page of tables that are not Unicode.
        overwrite: Whether to replace outputs that this job did not write.

    Returns:
        The table. Write `yes` or `no` in its column `decision`, and give it to `earmark.validate`.

    Raises:
        EarmarkError: A table is faulty, a recording cannot be read, or nothing is left to review.
        UsageError: The size is not positive, or an output may not be replaced.
    """
    if size < 1:
        raise UsageError("A sample has at least 1 detection of each class.")
    folder, events = Path(out), as_paths(events)
    if survey_files.table_delimiter(folder):
        raise UsageError(f"{out}: a sample is a folder of clips. Give a folder.")
    inputs = read_inputs(events, recordings, reviews, encoding)
    inputs.need_scores()
    detections = inputs.detections
    if any(Path(os.path.abspath(folder)).is_relative_to(root) for root in detections.roots):
        raise UsageError(
            f"In {out}, the clips would be taken for recordings. Choose another place."
        )
    chosen = StratifiedSample(detections).remaining(inputs.verdicts, size).tolist()
    if not chosen:
        raise EarmarkError(f"Nothing is left to review for a sample of {size} from each class.")
    with OutputOwner(inputs.files, overwrite) as owner:
        owner.claim_folder(folder, ["sample", list(map(os.path.abspath, events))])
        clips = dict(_clips(detections, sorted(chosen), folder))
        rows = [
            _row(detections, index, clips[index].target.relative_to(folder)) for index in chosen
        ]
        table = survey_files.stage(folder, [(REVIEWS, survey_files.table_bytes([_COLUMNS, *rows]))])
        survey_files.replace_files(owner, folder, "sample", [*clips.values(), *table])
    log.info(
        f"Cut out {count(len(chosen), 'clip')}. Write yes or no under 'decision' in "
        f"{folder / REVIEWS}, and give it to `earmark validate` with --reviews."
    )
    return folder / REVIEWS


def _clips(
    detections: Detections, positions: list[int], folder: Path
) -> Iterator[tuple[int, StagedFile]]:
    tree, numbers = OutputTree(detections.roots, are_folders=True), detections.events["recording"]
    ticking = progress(positions, "Cutting", len(positions))
    for number, group in groupby(ticking, numbers.__getitem__):
        own, source = list(group), Path(detections.recordings[number].path)
        clips = stage_clips(source, list(map(detections.event, own)), folder, tree)
        yield from zip(own, clips, strict=True)


def _row(detections: Detections, index: int, clip: Path) -> tuple[object, ...]:
    """It has no confidence, which would sway the reviewer."""
    event, source = detections.event(index), detections.source
    path = detections.recordings[detections.events["recording"][index]].path
    stretch = path, event.start, event.end, source.channel
    return clip.as_posix(), event.label, "", "", *stretch, source.model
