"""Writing DCASE event lists."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from earmark.annotations.box import Box, marked_onset, seconds
from earmark.files import PathLike
from earmark.tables.write import escape_cell

HEADER = ("filename", "onset", "offset", "event_label")


def file_names(paths: Iterable[PathLike]) -> dict[str, str]:
    """Name recordings as DESED's ground truth does, since scorers match names letter for letter.

    Args:
        paths: All the recordings of one list.

    Returns:
        For each path, as a string: its bare name or, if another has that name too, the path with
        forward slashes.
    """
    given = {os.fspath(path): Path(path) for path in paths}
    uses = Counter(path.name.casefold() for path in given.values())
    return {
        text: path.name if uses[path.name.casefold()] == 1 else path.as_posix()
        for text, path in given.items()
    }


def write(file: TextIO, boxes: Iterable[Box], without_events: Iterable[str] = ()) -> None:
    """Write an event list with a header.

    Args:
        file: Open for writing text.
        boxes: Each with its `file`, such as `file_names` gives.
        without_events: Recordings that get a row with their name alone. Read after `boxes`.
    """
    writer = csv.writer(file, delimiter="\t", lineterminator="\n")
    writer.writerow(HEADER)
    writer.writerows(
        (_name(b.file or ""), marked_onset(b), seconds(b.end_s), escape_cell(b.label))
        for b in boxes
    )
    writer.writerows((_name(name), "", "", "") for name in without_events)


def _name(name: str) -> object:
    # AudioSet's names may start with a hyphen. They call no function, and must stay as they are.
    return name if re.fullmatch(r"[-\w.]+", name) else escape_cell(name)
