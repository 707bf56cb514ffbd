"""Which columns of a table hold its labels, and what their cells mean."""

import functools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from earmark.datasets.formats.base import LabelFile
from earmark.datasets.formats.common.metadata import source_columns
from earmark.datasets.labels import NO_CLASS
from earmark.datasets.split_names import is_fold_name, split_named
from earmark.tables.cells import is_missing
from earmark.tables.columns import USUAL_NAMES, Table
from earmark.tables.read import Row, parse_number

_YES = {"1", "true", "yes", "y", "x", "pos", "positive", "present", "wahr", "vrai", "ja"}
_NO = {"0", "false", "no", "n", "neg", "negative", "absent", "falsch", "faux", "nein"}
_NO |= {"not_present"}
_UNSURE = {"unk", "unknown", "?", "na", "n/a", "nan", "-1"}
_VERDICTS = ("present", "presence", "correct", "is_correct", "true_positive")
RATER = r"(rater|annotator|labell?er|coder|judge|expert|listener|worker)"
_PRESENCE = re.compile(r"(?i)[\s_-]presence$")
_REMARKS = re.compile(
    r"(note|comment|remark|embedding)s?|unnamed\d+|index|id|(duration|length)(s|secs?|ssmsec)?|"
)

Labeller = Callable[[Row], tuple[str, ...]]


@dataclass(frozen=True)
class LabelColumns:
    """The columns that give labels, and for each rater a function from a row to its labels."""

    columns: list[int]
    labellers: dict[str | None, Labeller]


def find_label_columns(file: LabelFile, table: Table) -> LabelColumns | None:
    """Find the labels of a table.

    They are in the columns that the user named, or else in the first of these that it has: a column
    with a usual name, a column for each rater, a yes-or-no column for each class, or one spare
    column.

    Args:
        file: The table's file, with the user's options.
        table: Its rows and the roles of its other columns.

    Returns:
        The columns, or `None` if the table has none or they are ambiguous.
    """
    spare = [c for c in table.spare_columns() if not _REMARKS.fullmatch(table.key(c))]
    raters = [c for c in spare if re.fullmatch(rf"{RATER}(\d+|[a-z])(label)?", table.key(c))]
    if "label" in table.columns:
        columns = [table.columns["label"]]
    elif chosen := file.chosen_columns.get("label"):
        named = [table.find(name) for name in chosen.split("+")]
        columns = [] if None in named else [column for column in named if column is not None]
    elif len(raters) > 1:
        return LabelColumns(raters, {table.key(c): _labeller(table, [c], True) for c in raters})
    else:
        columns = _one_for_each_class(table, spare) or _only_spare(file, table, spare)
    return with_verdicts(table, columns) if columns else None


def with_verdicts(table: Table, columns: list[int]) -> LabelColumns:
    """Read label columns, and let a column such as `correct` or `present` reject their labels.

    Args:
        table: The table.
        columns: Those that hold its labels.

    Returns:
        Columns that give `A` for an accepted label, `-A` for a rejected one, and otherwise `A?`.

    Raises:
        EarmarkError: The column of verdicts holds something other than yes or no.
    """
    labeller, verdict = _labeller(table, columns), table.find(*_VERDICTS)
    if verdict is None or verdict not in set(table.spare_columns()) - set(columns):
        return LabelColumns(columns, {None: labeller})
    values = _marks(table, verdict)
    if not _are_marks(values):
        raise table.header.error(
            f"'{table.header[verdict]}' must hold yes or no. "
            f"To leave it unread, add --ignore-column '{table.header[verdict]}'."
        )
    rejections = _noes(values)

    def judged(row: Row) -> tuple[str, ...]:
        mark = _mark(row[verdict])
        form = "{}" if mark in _YES else "-{}" if mark in rejections else "{}?"
        return tuple(form.format(label) for label in labeller(row) if label != NO_CLASS)

    return LabelColumns([*columns, verdict], {None: judged})


def _labeller(table: Table, columns: list[int], of_rater: bool = False) -> Labeller:
    by_column = [_marks(table, column) for column in columns]
    values = set().union(*by_column)
    is_named = of_rater or (len(columns) == 1 and table.key(columns[0]) in USUAL_NAMES["label"])
    # In a column called `label`, 0 and 1 or yes and no are two classes, but POS or -1 are marks.
    is_marked = not is_named or (len(values) > 1 and bool(values & {"unk", "neg", "-1"}))
    if not (is_marked and _are_marks(values)):
        is_blank = is_missing if of_rater or len(columns) > 1 else lambda cell: not cell
        return lambda row: tuple(row[column] for column in columns if not is_blank(row[column]))
    names = {c: _PRESENCE.sub("", table.header[c]) for c in columns}
    if is_named or not table.has_header:
        names = dict.fromkeys(columns, "positive") if len(columns) == 1 else names
    unsure = _UNSURE - _noes(values)

    def marked(row: Row) -> tuple[str, ...]:
        marks = [(name, _mark(row[column])) for column, name in names.items()]
        labels = [name for name, mark in marks if mark in _YES]
        labels += [f"{name}?" for name, mark in marks if mark in unsure]
        # A row that is blank throughout was not labelled, unless blanks are how the table says no.
        is_filled = any(mark for _, mark in marks) or values <= _YES
        return tuple(labels) or (NO_CLASS,) * is_filled

    return marked


@functools.lru_cache(maxsize=256)
def _mark(cell: str) -> str:
    """One spelling for `1`, `1.00` and `1E+00`, and for `POS`, `pos` and `Pos.`."""
    number = parse_number(cell)
    is_whole = number is not None and number.is_integer()
    return (
        f"{number:.0f}"
        if is_whole
        else unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")
    )


def _marks(table: Table, column: int) -> set[str]:
    return set(map(_mark, table.values(column)))


def _are_marks(values: set[str]) -> bool:
    return values <= _YES | _NO | _UNSURE


def _noes(values: set[str]) -> set[str]:
    """-1 means no beside 1 alone, and unsure beside 1 and 0."""
    return _NO if values & _NO else _NO | {"-1"}


def marked_columns(table: Table, spare: list[int]) -> list[int]:
    """Return those of the `spare` columns of `table` that say yes, no or unsure in each row."""
    values = {column: _marks(table, column) for column in spare}
    marked = [column for column in spare if _are_marks(values[column])]
    # A column that is the same in every row is a class only if it has the marks of the others.
    varying = [column for column in marked if len({row[column] for row in table.body}) > 1]
    marks = set().union(*(values[column] for column in varying or marked))
    return [column for column in marked if values[column] <= marks]


def stray_marks(table: Table) -> dict[str, str]:
    """Return the one odd cell of each column of `table` that otherwise says yes or no, by name."""
    values = {table.header[column]: _marks(table, column) for column in table.spare_columns()}
    odd = {name: own - _YES - _NO - _UNSURE for name, own in values.items() if len(own) > 2}
    return {name: min(cells) for name, cells in odd.items() if len(cells) == 1}


def _one_for_each_class(table: Table, spare: list[int]) -> list[int]:
    marked = marked_columns(table, spare)
    if named := [column for column in marked if _PRESENCE.search(table.header[column])]:
        return named
    others = set(spare) - {*marked, *source_columns(table).values()}
    # Beside a column of words that recur, the marks may be mere flags such as `is_noisy`.
    has_word_column = any(
        len(cells) > 1 and not all(parse_number(c) is not None and not c.isdigit() for c in cells)
        for cells in (_marks(table, column) for column in others)
        if len(cells) < len(table.body)
    )
    # A class whose column has a mistyped mark must not be dropped, however short the table is.
    words = {mark for column in marked for mark in _marks(table, column) if mark.isalpha()}
    has_typo = any(words & _marks(table, column) - _UNSURE for column in others)
    return marked if table.has_header and not has_word_column and not has_typo else []


def _only_spare(file: LabelFile, table: Table, spare: list[int]) -> list[int]:
    if len(spare) != 1:
        return []
    values = table.values(spare[0])
    is_measurement = all(parse_number(cell) is not None for cell in values) and any(
        re.search(r"[.,:]\d*[1-9]", cell) for cell in values
    )
    # A table beside class folders may hold only facts about their files, such as the site.
    names = file.locator.folder_names if file.locator and "start" not in table.columns else set()
    folders = {name for name in names if not split_named(name) and not is_fold_name(name)}
    return [] if is_measurement or (len(folders) > 1 and folders.isdisjoint(values)) else spare
