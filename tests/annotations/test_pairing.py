"""Annotation files with the recordings that they name."""

import pytest
from sounds import noise, write

from earmark import DataOptions, EarmarkError
from earmark.datasets.load import load_data

TIMES = "Begin Time (s)\tEnd Time (s)\tSpecies"


@pytest.fixture
def sequence(tmp_path):
    """Loads a Raven table over three recordings of 10 s."""

    def load(columns, *rows):
        for seed, name in enumerate("abc"):
            write(tmp_path / f"{name}.wav", noise(10, seed))
        (tmp_path / "a.Table.1.selections.txt").write_text("\n".join([TIMES + columns, *rows]))
        return load_data(tmp_path, DataOptions())

    return load


def boxes_of(loaded):
    annotated = loaded.dataset.annotated.items()
    return {path.stem: [(box.start_s, box.end_s) for box in boxes] for path, boxes in annotated}


@pytest.mark.parametrize(
    ("columns", "begin", "end"),
    [
        ("Begin File\tEnd File", "{}.wav", "{}.wav"),
        ("Begin Path\tEnd File", "E:\\site\\{}.wav", "{}.wav"),
        ("Begin File\tEnd Path", "{}.wav", "E:\\site\\{}.wav"),
    ],
)
def test_a_selection_across_two_files_is_a_box_in_each(sequence, columns, begin, end):
    loaded = sequence(
        f"\tFile Offset (s)\t{columns}",
        f"1\t2\towl\t1\t{begin.format('a')}\t{end.format('a')}",
        f"19\t21.5\towl\t9\t{begin.format('b')}\t{end.format('c')}",
    )
    assert boxes_of(loaded) == {"a": [(1, 2)], "b": [(9, 10)], "c": [(0, 1.5)]}
    assert not loaded.failures


def test_a_selection_across_three_files_is_not_guessed_at(sequence):
    loaded = sequence("\tFile Offset (s)\tBegin File\tEnd File", "9\t21\towl\t9\ta.wav\tc.wav")
    assert boxes_of(loaded) == {"a": [(9, 10)]}
    assert "more than two files" in loaded.failures[0]


@pytest.mark.parametrize(("columns", "cells"), [("", ""), ("\tBegin File", "\tc.wav")])
def test_times_that_count_through_a_sequence_are_named_with_a_remedy(sequence, columns, cells):
    loaded = sequence(columns, f"22\t23\towl{cells}", f"25\t26\tfrog{cells}")
    assert not loaded.dataset.clips, "the recording must not become background"
    assert "File Offset (s)" in loaded.failures[0]


def test_check_gives_no_traceback_for_such_a_table(sequence, tmp_path, cli):
    sequence("", "22\t23\towl", "25\t26\tfrog")
    status, _, messages = cli("check", tmp_path)
    assert (status, "Begin File" in " ".join(messages.split())) == (1, True)


def test_offsets_into_files_that_are_not_named_are_refused(sequence):
    with pytest.raises(EarmarkError, match=r"line 3.*'Begin File'"):
        sequence("\tFile Offset (s)", "1.04\t2\towl\t1.0", "14\t15\towl\t4")


@pytest.mark.parametrize("header", ["filename\tonset\toffset\tevent_label\n", ""])
def test_a_desed_list_finds_its_audio_by_bare_names(tmp_path, header):
    for seed, name in enumerate(["validation/Y1_0.000_10.000", "validation/Y2", "train/Y2"]):
        write(tmp_path / f"audio/{name}.wav", noise(3, seed))
    (table := tmp_path / "metadata/validation/validation.tsv").parent.mkdir(parents=True)
    table.write_text(f"{header}Y1_0.000_10.000.wav\t1\t2\tDog\nY2.wav\t\t\t\n")
    loaded = load_data(tmp_path, DataOptions())
    assert boxes_of(loaded) == {"Y1_0.000_10.000": [(1, 2)], "Y2": []}
    assert {clip.path.parent.name for clip in loaded.dataset.clips} == {"validation"}
