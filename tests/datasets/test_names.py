"""Labels, sources and ids that are only a part of a recording's path."""

import re
from itertools import product

import pytest
from sounds import placeholders

from earmark import DataOptions, EarmarkError, UsageError
from earmark.datasets.load import load_data


def crossed(folder, form):
    """Two sources that each made the sounds `x` and `y` three times."""
    names = (form.format(s=s, c=c, n=n) for s, c, n in product((1, 2), "xy", range(3)))
    placeholders(folder, *names)
    return folder


def load(folder, **options):
    return load_data(folder, DataOptions(**options))


@pytest.mark.parametrize(
    "form",
    [
        "Actor_0{s}/03-{c}-0{n}-0{s}.wav",
        "all/speaker{s}/{c}_{n}.wav",
        "fan/id_0{s}/{c}/000{n}.wav",
        "train/site {s}/{c}.{s}{n}.wav",
        "site{s}/{c}{n}.wav",
    ],
)
def test_folders_of_sources_stop_the_reading_with_a_remedy_that_works(tmp_path, form):
    with pytest.raises(EarmarkError, match="named like sources") as stop:
        load(crossed(tmp_path, form))
    (label, level), (group,) = (
        re.findall(rf"--{option} (\w+)", str(stop.value)) for option in ("label-column", "group-by")
    )
    clips = load(tmp_path, label_column=label, group_by=group).dataset.clips
    assert {(clip.labels, clip.group[-1]) for clip in clips} == set(product([("x",), ("y",)], "12"))
    assert [name[-1] for name in load(tmp_path, label_column=level).dataset.labels] == ["1", "2"]


@pytest.mark.parametrize(
    ("form", "notes", "doubts"),
    [
        ("{c}/{c}_{s}{n}.wav", 0, 0),
        ("site{s}/rec{n}{c}.wav", 0, 0),
        ("{c}/{c}{s}{n}.wav", 0, 0),
        ("{c}/{s}-{n}.wav", 1, 0),
        ("0{s}/{c}_0{s}_{n}.wav", 0, 1),
    ],
)
def test_other_folders_stay_the_classes(tmp_path, form, notes, doubts):
    loaded = load(crossed(tmp_path, form))
    assert set(loaded.dataset.labels) == {folder.name for folder in tmp_path.iterdir()}
    assert (len(loaded.provenance.notes), len(loaded.provenance.doubts)) == (notes, doubts)


def test_a_code_before_a_counter_is_named_and_can_be_the_label(tmp_path):
    names = product(("DC", "JE"), ("a", "sa", "su"), (1, 2))
    placeholders(tmp_path, *(f"{speaker}/{code}0{n}.wav" for speaker, code, n in names))
    assert "--label-column nameprefix" in load(tmp_path).provenance.notes[0]
    clips = load(tmp_path, label_column="nameprefix", group_by="folder1").dataset.clips
    assert {(clip.group, *clip.labels) for clip in clips} == set(
        product(("DC", "JE"), ("a", "sa", "su"))
    )


def test_split_folders_without_classes_name_the_part_that_may_be_the_label(tmp_path):
    parts = product(("train", "test"), "xy", range(2))
    placeholders(tmp_path, *(f"{split}/{c}_{split}{c}{n}.wav" for split, c, n in parts))
    with pytest.raises(EarmarkError, match=r"splits, not classes.*--label-column namepart1"):
        load(tmp_path)


@pytest.mark.parametrize("folder", ["", "recordings/"])
def test_parts_of_names_give_labels_groups_and_folds(tmp_path, folder):
    with pytest.raises(EarmarkError, match=r"namepart1 \(x, y\).*--label-column namepart1"):
        load(crossed(tmp_path, folder + "{c}_p{s}_{n}.wav"))
    loaded = load(tmp_path, label_column="namepart1", group_by="namepart2", fold_column="namepart3")
    for clip in loaded.dataset.clips:
        assert clip.path.stem.split("_") == [*clip.labels, clip.group, clip.fold]
    with pytest.raises(EarmarkError, match="has no namepart4, only"):
        load(tmp_path, label_column="namepart1", group_by="namepart4")


@pytest.mark.parametrize(
    ("header", "options"), [("file", {}), ("id", {}), ("xc", {"path_column": "xc"})]
)
def test_an_id_finds_the_one_name_that_it_is_a_part_of(tmp_path, header, options):
    placeholders(tmp_path, "north/XC41 a.wav", "south/XC410 b.wav", "south/c_7-f3_16k.wav")
    (tmp_path / "t.csv").write_text(f"{header},label\n41,owl\n410,frog\n7-F3,wren\n")
    found = {clip.path.name: clip.labels for clip in load(tmp_path, **options).dataset.clips}
    assert found == {"XC41 a.wav": ("owl",), "XC410 b.wav": ("frog",), "c_7-f3_16k.wav": ("wren",)}


@pytest.mark.parametrize(
    "audio", [("41_a.wav", "41_b.wav", "52_a.wav"), ("41_a.wav", "52.wav"), ("41_a_52.wav",)]
)
def test_an_id_that_may_mean_another_file_is_reported(tmp_path, audio):
    placeholders(tmp_path, *audio)
    (tmp_path / "t.csv").write_text("file,label\n41,owl\n52,frog\n")
    loaded = load(tmp_path)
    assert "41 (it is only a part of names such as 41_a" in loaded.failures[0]
    assert "owl" not in loaded.dataset.labels


def test_the_ids_of_a_list_of_classes_name_no_recordings(tmp_path):
    placeholders(tmp_path, *(f"{c}/{c}_{2 * n + (c == 'y')}.wav" for c in "xy" for n in range(4)))
    (tmp_path / "classes.csv").write_text("id,class\n0,y\n1,x\n")
    assert [clip.labels for clip in load(tmp_path).dataset.clips] == [("x",)] * 4 + [("y",)] * 4


@pytest.mark.parametrize(
    "options",
    [{"ignore_files": ["old.cvs"]}, {"ignore_files": ["a.wav"]}, {"ignore_columns": ["sight"]}],
)
def test_ignoring_what_is_not_there_is_an_error(tmp_path, options):
    placeholders(tmp_path, "a.wav", "b.wav")
    (tmp_path / "t.csv").write_text("file,label,site\na.wav,owl,x\nb.wav,frog,y\n")
    with pytest.raises(UsageError, match="--ignore-"):
        load(tmp_path, **options)
