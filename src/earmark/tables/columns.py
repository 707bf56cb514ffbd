"""Finding the header of a table of clips, and what each column is for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from earmark.audio.find import is_audio
from earmark.tables.read import MAX_TITLE_ROWS, Row, body_below, find_column, header_key

# In order of preference: ESC-50 has both `category` and a numeric `target`.
_USUAL_NAMES = {
    "path": """path filepath audiopath filename slicefilename file audiofile audiofilename
        audio wav wavfile fname soundfile infile pfad datei dateiname fichier chemin archivo ruta
        arquivo ficheiro bestand plik файл 文件 文件名 ファイル ファイル名""",
    "label": """label labels eventlabel eventlabels scenelabel classname class classes category
        species commonname annotation scene tag tags target classid klasse kategorie art classe
        catégorie espèce étiquette clase categoría categoria especie espécie etiqueta soort
        gatunek класс метка вид 标签 类别 ラベル""",
    "group": """group groupid fsid srcfile identifier recordingid recording sourcefile source
        gruppe groupe grupo gruppo groep""",
    "fold": "fold kfold cvfold",
    "split": "split subset partition set",
    "start": """start starts starttime starttimes startsec startseconds onset onsets begin
        begintime beginn anfang début inicio início""",
    "end": "end ends endtime endtimes endsec endseconds offset offsets stop stoptime ende fin fim",
    "duration": "duration durations",
    "channel": "channel",
}


@dataclass(frozen=True)
class Table:
    header: Row
    body: list[Row]
    columns: dict[str, int]
    """The column of each role that was found."""

    @property
    def has_header(self) -> bool:
        """Otherwise the columns go by the made-up names `column1`, `column2`, ..."""
        return self.header.line > 0

    def has(self, *names: str) -> bool:
        return set(map(header_key, names)) <= set(map(header_key, self.header.cells))

    def spare_columns(self) -> list[int]:
        taken = set(self.columns.values())
        return [
            column
            for column in range(len(self.header.cells))
            if column not in taken and any(row[column] for row in self.body)
        ]


def named_column(header: Row, name: str) -> int:
    column = find_column(header, [name])
    if column is None:
        raise header.error(f"has no column '{name}', only {', '.join(filter(None, header.cells))}.")
    return column


def usual_column(header: Row, role: str) -> int | None:
    return find_column(header, _USUAL_NAMES[role].split())


def find_table(rows: list[Row], chosen: Mapping[str, str]) -> Table | None:
    """The table in `rows`, if a column names audio files. `chosen` maps roles to column names."""
    path_names = [chosen["path"]] if "path" in chosen else _USUAL_NAMES["path"].split()
    located = _by_name(rows, path_names) or _by_content(rows)
    if located is None:
        return None
    header, below, path = located
    keys = list(map(header_key, header.cells))
    columns = {role: named_column(header, name) for role, name in chosen.items()}
    columns.setdefault("path", path)
    for role, names in _USUAL_NAMES.items():
        free = [name for name in names.split() if name not in {keys[c] for c in columns.values()}]
        if role not in columns and (column := find_column(header, free)) is not None:
            columns[role] = column
    return Table(header, body_below(header, below), columns)


_Located = tuple[Row, list[Row], int]


def _by_name(rows: list[Row], names: list[str]) -> _Located | None:
    found = None
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if found and _audio_column(row) is not None:
            break
        # The widest candidate wins over a line such as "File: labels.csv" above the header.
        wider = found is None or _width(row) >= _width(found[0])
        if wider and _audio_column(row) is None and (path := find_column(row, names)) is not None:
            found = row, rows[index + 1 :], path
    return found


def _by_content(rows: list[Row]) -> _Located | None:
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if (path := _audio_column(row)) is not None:
            above = rows[index - 1]
            if index and _width(above) >= max(2, _width(row) - 1) and above[path]:
                return above, rows[index:], path
            numbered = [f"column{number + 1}" for number in range(len(row.cells))]
            return Row(row.source, 0, numbered), rows[index:], path
    return None


def _audio_column(row: Row) -> int | None:
    return next((column for column, cell in enumerate(row.cells) if is_audio(Path(cell))), None)


def _width(row: Row) -> int:
    return sum(map(bool, row.cells))
