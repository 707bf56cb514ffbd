"""Tables whose ids are only a part of their recordings' names, as `41` is of `XC41_owl.wav`."""

import re
from collections import Counter
from dataclasses import replace

from earmark.datasets.locate import AudioLocator
from earmark.tables.cells import with_cells_replaced
from earmark.tables.columns import Table, is_short_counter
from earmark.tables.header import has_audio_suffix

# The id of a site or a class may be in a file's name too, and does not stand for that file.
_ID_NAME = re.compile(r"(file|audio|clip|recording|rec|item|sound|track|xc)?id|recording")


def with_whole_names(table: Table, locator: AudioLocator) -> Table:
    """Put the name of a recording in place of each id that is a part of that name alone.

    Where any cell is a whole name, nothing is replaced: the other cells name missing files.

    Args:
        table: Its audio column is tried or, if it has none, the columns that are named like ids.
        locator: The recordings.
    """
    path = table.columns.get("path")
    like_ids = [
        column
        for column in range(len(table.header.cells))
        if _ID_NAME.fullmatch(table.key(column)) and column not in table.ignored
    ]
    for column in like_ids if path is None else [path]:
        ids = {row[column] for row in table.body} - {""}
        if any(has_audio_suffix(one) or locator.has(one) for one in ids):
            continue
        names = {one: fits[0].name for one in ids if len(fits := locator.containing(one)) == 1}
        uses = Counter(names.values())
        names = {one: name for one, name in names.items() if uses[name] == 1}
        if column == path or (2 * len(names) > len(ids) and not is_short_counter(ids, locator)):
            body = [with_cells_replaced(row, [column], names) for row in table.body]
            return replace(table, body=body).with_roles(path=column)
    return table
