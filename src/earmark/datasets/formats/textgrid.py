"""Praat TextGrids, in the long and the short text form."""

import re
from collections.abc import Iterator

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import valid_times

NAME = "Praat TextGrid"
# Praat reads only the quoted strings and the free-standing numbers. `!` starts a comment.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|!.*|(?<![^\s=])([-+]?\d[\d.eE+-]*)(?!\S)')


def matches(file: LabelFile) -> bool:
    """Return whether `file` has Praat's suffix."""
    return file.suffix == ".textgrid"


def read(file: LabelFile) -> FileLabels:
    """Read the intervals or points of the label tier. One without text is no event."""
    tokens = [
        match[2] or match[1].replace('""', '"').strip()
        for match in _TOKEN.finditer(file.text)
        if match.lastindex
    ]
    if tokens[1:2] != ["TextGrid"]:
        raise ValueError("it has no text header; in Praat, choose 'Save as text file'")
    tiers = list(_tiers(tokens))
    chosen = file.choose_label_fields((name for name, _ in tiers), "tier", preferred=())
    entries = [entry for name, own in tiers if name in chosen for entry in own]
    return FileLabels(
        entries or [Entry(None)],
        columns={"label": "+".join(chosen)},
        unused_columns=[name for name, _ in tiers if name not in chosen],
        in_editor_time=True,
    )


def _tiers(tokens: list[str]) -> Iterator[tuple[str, list[Entry]]]:
    # The file's type, class, start and end come before the number of tiers.
    at = 5
    for _ in range(int(tokens[4])):
        kind, name, _, _, size = tokens[at : at + 5]
        width = {"IntervalTier": 3, "TextTier": 2}[kind]
        at += 5
        entries = []
        for _ in range(int(size)):
            start, end, text = tokens[at], tokens[at + width - 2], tokens[at + width - 1]
            at += width
            if text:
                entries.append(Entry(None, (text,), valid_times(float(start), float(end))))
        yield name, entries
