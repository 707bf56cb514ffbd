import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.tables import read
from earmark.tables.read import parse_number, read_sheets
from earmark.tables.write import escape_cell, unescape_cell, write_rows


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.5", 1.5),
        ("1,5", 1.5),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1 234,5", 1234.5),
        ("1:02:03.5", 3723.5),
        ("1E-3", 0.001),
        ("nan", None),
        ("1e999", None),
        ("dog", None),
    ],
)
def test_numbers_as_people_write_them(text, value):
    assert parse_number(text) == value


@given(st.text("=+-@'a1. ", max_size=5))
def test_escaping_can_be_undone(text):
    assert unescape_cell(escape_cell(text)) == text


def test_formulas_stay_text_and_numbers_stay_numbers():
    file = io.StringIO()
    write_rows(file, [["=1+1", "@x", "-A", "-5", -2.5]])
    assert next(csv.reader([file.getvalue()])) == ["'=1+1", "'@x", "'-A", "-5", "-2.5"]


def test_an_unclosed_quote_does_not_swallow_rows(tmp_path):
    (tmp_path / "t.csv").write_text('path,label\na.wav,"dog\nb.wav,cat\n')
    with pytest.raises(EarmarkError, match=r"line 2.*quotation"):
        read_sheets(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("lines", "cells"),
    [
        (['"Go on,', "she said", 'and left."'], ['"Go on,', "she said", 'and left."']),
        (['"Hi," he said'], ['"Hi," he said']),
        ([' "a ""b""" '], ['a "b"']),
        (['"a\tb"', '"c\nd"'], ["a\tb", "c\nd"]),
    ],
)
def test_tab_separated_text_may_be_quoted_or_not(tmp_path, lines, cells):
    text = "".join(f"a.wav\t{line}\tdog\n" for line in lines)
    (tmp_path / "t.tsv").write_text(f"path\tsentence\tlabel\n{text}")
    (rows,) = read_sheets(tmp_path / "t.tsv")
    assert [row.cells for row in rows[1:]] == [["a.wav", cell, "dog"] for cell in cells]


def test_a_code_page_is_asked_for_and_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_bytes("path;label\na.wav;pájaro niño\n".encode("cp1252"))
    with pytest.raises(EarmarkError, match="--encoding"):
        read_sheets(tmp_path / "t.csv")
    assert read_sheets(tmp_path / "t.csv", "cp1252")[0][1].cells == ["a.wav", "pájaro niño"]


def test_an_oversized_table_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "MAX_TABLE_BYTES", 10)
    (tmp_path / "t.csv").write_text("path,label\na.wav,dog\n")
    with pytest.raises(EarmarkError, match="Split it up"):
        read_sheets(tmp_path / "t.csv")


def test_a_label_merged_down_several_rows_holds_for_each(tmp_path):
    book = openpyxl.Workbook()
    for row in [("path", "label"), ("a.wav", "dog"), ("b.wav", None), ("c.wav", "cat")]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "labels.xlsx")
    (rows,) = read_sheets(tmp_path / "labels.xlsx", None)
    assert [row[1] for row in rows] == ["label", "dog", "dog", "cat"]


def test_a_json_array_past_the_row_limit_is_refused_as_soon_as_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "MAX_ROWS", 10)
    (tmp_path / "t.json").write_text(str([0] * 99))
    with pytest.raises(EarmarkError, match="10 rows"):
        read.read_json(tmp_path / "t.json")
