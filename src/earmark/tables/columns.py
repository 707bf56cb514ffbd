"""What each column of a table of clips or events is for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

from earmark.errors import EarmarkError
from earmark.tables.header import has_audio_suffix, split_header
from earmark.tables.read import Row, find_column, header_key

_SAMPLED_ROWS = 200
_TIME_UNITS = ("", "s", "sec", "secs", "seconds", "ms", "msec", "milliseconds", "sample", "samples",
    "min", "minutes", "ssmsec", "hhmmssms")  # fmt: skip


def _names(stems: str, units: Iterable[str] = ("",), infix: str = "") -> list[str]:
    """Each stem with each unit, with and without `infix`: `start`, `starttime`, `startms`."""
    return [stem + part + unit for unit, stem, part in product(units, stems.split(), ("", infix))]


# In order of preference: ESC-50 has both `category` and a numeric `target`.
USUAL_NAMES = {
    "path": _names("""path filepath audiopath filename slicefilename file audiofile audiofilename
        audiofilepath audio wav wavfile fname soundfile infile pfad datei dateiname fichier chemin
        archivo ruta arquivo ficheiro bestand plik файл 文件 文件名 ファイル ファイル名"""),
    "label": _names("""label labels eventlabel eventlabels scenelabel primarylabel manualid
        classname class classes category species commonname scientificname speciescode annotation
        scene tag tags target classid speciesid klasse kategorie art classe catégorie espèce
        étiquette clase categoría categoria especie espécie etiqueta soort gatunek класс метка вид
        标签 类别 ラベル"""),
    "group": _names("""group groupid fsid srcfile identifier recordingid recording sourcefile
        source gruppe groupe grupo gruppo groep"""),
    "fold": ["fold", "kfold", "cvfold"],
    "split": ["split", "subset", "partition", "set"],
    "start": _names(
        "start onset begin beginn anfang début inicio início tmin", _TIME_UNITS, "time"
    ),
    "end": _names("end offset stop ende fin fim tmax", _TIME_UNITS, "time"),
    "duration": _names("duration", _TIME_UNITS, "time"),
    "low": _names("lowfreq minfreq fmin", ("", "hz", "khz"), "uency"),
    "high": _names("highfreq maxfreq fmax", ("", "hz", "khz"), "uency"),
    "channel": ["channel"],
}  # fmt: skip
_ROLE_OF = {name: role for role, names in USUAL_NAMES.items() for name in names}


class Recordings(Protocol):
    """The audio files that a table may name."""

    def has(self, name: str) -> bool:
        """Return whether `name` is the path, the file name or the stem of a recording."""

    def count(self) -> int:
        """Return how many recordings there are."""


@dataclass(frozen=True)
class Table:
    """A header, the rows below it, and the column of each role of `USUAL_NAMES` that was found."""

    header: Row
    body: list[Row]
    columns: Mapping[str, int]
    """Columns are counted from 0."""
    ignored: frozenset[int] = frozenset()
    """Columns that are not to be read."""

    @property
    def has_header(self) -> bool:
        """Otherwise the columns go by the made-up names `column1`, `column2`, ..."""
        return self.header.line > 0

    def has(self, *names: str) -> bool:
        """Return whether the header has all these names, in any case and spacing."""
        return set(map(header_key, names)) <= set(map(header_key, self.header.cells))

    def key(self, column: int) -> str:
        """Return the name of `column` without case, spaces or punctuation."""
        return header_key(self.header[column])

    def values(self, column: int) -> set[str]:
        """Return the distinct cells of `column` that are not blank, without case."""
        return {row[column].casefold() for row in self.body} - {""}

    def spare_columns(self) -> list[int]:
        """Return the columns that hold something and have no role."""
        taken = {*self.columns.values(), *self.ignored}
        return [
            column
            for column in range(len(self.header.cells))
            if column not in taken and any(row[column] for row in self.body)
        ]

    def find(self, *names: str) -> int | None:
        """Return the column with the first of these `names` that the header has, if any."""
        return find_column(self.header, names)

    def column(self, name: str) -> int:
        """Return the column with this `name`, or raise `EarmarkError` if there is none."""
        if (column := self.find(name)) is None:
            raise self.no_such_column(name)
        return column

    def no_such_column(self, name: str) -> EarmarkError:
        """Return the error for a `name` that the header lacks."""
        others = ", ".join(filter(None, self.header.cells))
        return self.header.error(f"has no column '{name}', only {others}.")

    def names(self) -> dict[str, str]:
        """Return the name in the header of each role's column."""
        return {role: self.header[column] for role, column in self.columns.items()}

    def with_roles(self, **columns: int | None) -> Table:
        """Return the table with these roles added or, for `None`, taken away."""
        roles = {**self.columns, **columns}
        return replace(self, columns={role: c for role, c in roles.items() if c is not None})

    def ignoring(self, names: Iterable[str]) -> Table:
        """Return the table with the columns of these `names` neither in a role nor spare."""
        keys = set(map(header_key, names))
        ignored = self.ignored | {c for c in range(len(self.header.cells)) if self.key(c) in keys}
        columns = {role: c for role, c in self.columns.items() if c not in ignored}
        return replace(self, columns=columns, ignored=ignored)


def detect_header(
    rows: list[Row],
    chosen: Mapping[str, str],
    recordings: Recordings | None = None,
    ignored: Collection[str] = (),
) -> Table:
    """Find the header of a sheet, and the role of each column.

    Args:
        rows: The sheet, which is not empty.
        chosen: Column names that the user gave, by role. A role whose column is not in this table
            stays empty.
        recordings: With these, the audio column is the one whose cells name the most of them.
            Otherwise it is found by the cells' suffixes, or by its name.
        ignored: The names of columns that get no role.

    Raises:
        EarmarkError: Two columns have the name of one role, or name the recordings equally well.
    """
    known = {*_ROLE_OF, *map(header_key, chosen.values())}
    header, body = split_header(rows, known, recordings.has if recordings else lambda cell: False)
    given = {role: find_column(header, [name]) for role, name in chosen.items()}
    table = Table(header, body, {}).ignoring(ignored).with_roles(**given)
    if "path" not in table.columns:
        table = table.with_roles(path=_audio_column(table, recordings))
    taken = {*table.columns.values(), *table.ignored}
    free = {table.key(column) for column in range(len(header.cells)) if column not in taken}
    usual = {
        role: find_column(header, (name for name in names if name in free))
        for role, names in USUAL_NAMES.items()
        if role not in chosen and role != "path"
    }
    return table.with_roles(**usual)


def _audio_column(table: Table, recordings: Recordings | None) -> int | None:
    sample = table.body[:: 1 + len(table.body) // _SAMPLED_ROWS]
    cells = {
        column: {row[column] for row in sample} - {""}
        for column in range(len(table.header.cells))
        if column not in table.ignored
    }
    usual = [c for name in USUAL_NAMES["path"] for c in cells if table.key(c) == name]
    suffixed = [column for column in cells if any(map(has_audio_suffix, cells[column]))]
    # A column `recording` may hold the names of the files, but a column `label` or `fold` does not.
    others = [c for c in cells if _ROLE_OF.get(table.key(c), "path") in ("path", "group")]
    for columns in (suffixed, others) if recordings else ():
        assert recordings
        found = {column: sum(map(recordings.has, cells[column])) for column in columns}
        for column in set(columns) - set(usual):
            if found[column] and _matches_by_chance(table, column, recordings):
                found[column] = 0
        if most := max(found.values(), default=0):
            best = [column for column in columns if found[column] == most]
            named = [column for column in usual if column in best]
            if not named and any(row[c] != row[best[0]] for row in sample for c in best):
                names = " and ".join(f"'{table.header[column]}'" for column in best)
                raise table.header.error(f"{names} name recordings. Choose with --path-column.")
            return (named or best)[0]
    return next(iter([c for c in usual if c in suffixed] or suffixed or usual), None)


def _matches_by_chance(table: Table, column: int, recordings: Recordings) -> bool:
    """Where files are named by numbers, row numbers and counts name some of them too."""
    values = table.values(column)
    are_few = 2 * sum(map(recordings.has, values)) < len(values)
    return is_short_counter(values, recordings) or (are_few and all(map(str.isdecimal, values)))


def is_short_counter(values: Collection[str], recordings: Recordings) -> bool:
    """Return whether the distinct `values` count rows, and fewer than half of the `recordings`."""
    is_counter = all(v.isdecimal() and len(v) < 20 and int(v) <= len(values) for v in values)
    return is_counter and 2 * len(values) < recordings.count()
