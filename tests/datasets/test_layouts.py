import json

import openpyxl
import pytest
from sounds import placeholders

from earmark import DataOptions, EarmarkError, UsageError
from earmark.datasets.load import load_data


def load(data, **options):
    return load_data(data, DataOptions(**options))


def listing(data, field="labels", **options):
    return {clip.path.name: getattr(clip, field) for clip in load(data, **options).dataset.clips}


def test_class_folders_ignore_what_is_not_audio(tmp_path):
    placeholders(tmp_path, "audio/dog/a.wav", "audio/dog/site/b.wav", "audio/cat/c.wav", ".x/d.wav")
    (tmp_path / "audio/docs").mkdir()
    (tmp_path / "README.txt").write_text("Sounds\n2020 2021 were the years\n")
    assert listing(tmp_path) == {"a.wav": ("dog",), "b.wav": ("dog",), "c.wav": ("cat",)}


def test_split_folders(tmp_path):
    placeholders(tmp_path, "Train/dog/a.wav", "val/dog/b.wav", "test/cat/c.wav")
    assert listing(tmp_path, "split") == {"a.wav": "train", "b.wav": "validation", "c.wav": "test"}
    assert listing(tmp_path)["c.wav"] == ("cat",)


def test_train_can_be_a_class(tmp_path):
    placeholders(tmp_path, "train/a.wav", "test/b.wav", "tram/c.wav")
    assert listing(tmp_path)["a.wav"] == ("train",)
    assert set(listing(tmp_path, "split").values()) == {None}


def test_folder_levels_name_labels_and_groups(tmp_path):
    placeholders(tmp_path, "north/dog/a.wav", "south/cat/b.wav")
    options = {"label_column": "folder2", "group_by": "folder1"}
    assert listing(tmp_path, **options) == {"a.wav": ("dog",), "b.wav": ("cat",)}
    assert listing(tmp_path, "group", **options) == {"a.wav": "north", "b.wav": "south"}


def test_birdnet_folder_names(tmp_path):
    placeholders(tmp_path, "A/a.wav", "A,B/b.wav", "-A/c.wav", "Noise/d.wav")
    dataset = load(tmp_path).dataset
    assert (dataset.labels, dataset.multi_label) == (("A", "B"), True)
    assert {clip.path.name: (clip.labels, clip.negatives) for clip in dataset.clips} == {
        "a.wav": (("A",), None),
        "b.wav": (("A", "B"), None),
        "c.wav": ((), ("A",)),
        "d.wav": ((), None),
    }
    assert load(tmp_path, classes=["A", "noise"]).dataset.labels == ("A", "noise")


@pytest.mark.parametrize("label", ["-6dB", "Air horn, truck horn", "0,5 kHz", "NA", "None", "007"])
def test_odd_labels_are_kept_as_they_are(tmp_path, label):
    placeholders(tmp_path, "a.wav", "b.wav")
    (tmp_path / "t.csv").write_text(f'path,label\na.wav,"{label}"\nb.wav,dog\n')
    assert listing(tmp_path)["a.wav"] == (label,)


def test_classes_are_kept_and_merged(tmp_path):
    placeholders(tmp_path, "robin/a.wav", "wren/b.wav", "dog/c.wav", "car/d.wav")
    found = listing(tmp_path, classes=["bird=robin+Wren", "dog"])
    assert found == {"a.wav": ("bird",), "b.wav": ("bird",), "c.wav": ("dog",)}
    assert listing(tmp_path, classes=["dog"])["d.wav"] == ()
    with pytest.raises(UsageError, match="labelled 'cow'"):
        load(tmp_path, classes=["cow"])


def test_spellings_of_one_label_are_merged_unless_listed(tmp_path):
    placeholders(tmp_path, "a.wav", "b.wav", "c.wav")
    (tmp_path / "t.csv").write_text("path,label\na.wav,dog\nb.wav,Dog\nc.wav,dog\n")
    assert load(tmp_path).dataset.labels == ("dog",)
    assert load(tmp_path).merged_labels == (("dog", "Dog"),)
    assert listing(tmp_path, classes=["dog", "Dog"])["b.wav"] == ("Dog",)


CLEAN = "path,label\naudio/a.wav,Vögel\naudio/b.wav,007\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";").replace("\n", ";;\r\n")).encode(),
        ("My labels, 2024\n\n" + CLEAN + ",\n\nTotal: 2,\n").encode(),
        ("File:,labels.csv\n" + CLEAN).encode(),
        CLEAN.replace("path,label", " File Name , CLASS ").replace(",V", ", V").encode(),
        CLEAN.replace("path,label", "Nahrávka,Zvuk").encode(),
        CLEAN.replace("path,label\n", "").encode(),
        CLEAN.replace("audio/", "C:\\Users\\me\\AUDIO\\").encode(),
        CLEAN.replace("audio/", "").replace(".wav", "").encode(),
        CLEAN.replace("ö", "o\u0308").encode(),
        CLEAN.replace("\naudio/b", "\nPath,Label\naudio/b").encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    placeholders(tmp_path, "audio/a.wav", "audio/b.wav")
    (tmp_path / "labels.csv").write_bytes(content)
    for data in (tmp_path, tmp_path / "labels.csv"):
        assert listing(data) == {"a.wav": ("Vögel",), "b.wav": ("007",)}


def test_workbooks(tmp_path):
    placeholders(tmp_path, "a.wav", "b.wav")
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["file", "label", "fold"], ["a.wav", "007", 1], ["b.wav", 12, 2.0]):
        sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert listing(tmp_path) == {"a.wav": ("007",), "b.wav": ("12",)}
    assert listing(tmp_path, "fold") == {"a.wav": "1", "b.wav": "2"}


def test_audio_folder_metadata(tmp_path):
    placeholders(tmp_path, "train/a.wav", "test/a.wav")
    for split, labels in (("train", ["dog", "rain"]), ("test", ["dog"])):
        record = {"file_name": "a.wav", "labels": labels}
        (tmp_path / split / "metadata.jsonl").write_text(json.dumps(record))
    found = {
        clip.path.parent.name: (clip.split, clip.labels) for clip in load(tmp_path).dataset.clips
    }
    assert found == {"train": ("train", ("dog", "rain")), "test": ("test", ("dog",))}


@pytest.mark.parametrize(
    "text",
    [
        "file,dog,rain\na.wav,1,1\nb.wav,0,1\n",
        "file,label\na.wav,dog\na.wav,rain\nb.wav,rain\n",
        "file,label\na.wav,dog;rain\nb.wav,rain\n",
        "file,label\na.wav,\"['dog', 'rain']\"\nb.wav,['rain']\n",
    ],
)
def test_ways_to_give_several_labels(tmp_path, text):
    placeholders(tmp_path, "a.wav", "b.wav")
    (tmp_path / "t.csv").write_text(text)
    assert listing(tmp_path) == {"a.wav": ("dog", "rain"), "b.wav": ("rain",)}


def test_esc50(tmp_path):
    placeholders(tmp_path, "audio/1-7-A-0.wav")
    (tmp_path / "meta").mkdir()
    table = tmp_path / "meta/esc50.csv"
    table.write_text(
        "filename,fold,target,category,esc10,src_file,take\n1-7-A-0.wav,1,0,dog,True,7,A\n"
    )
    for data in (tmp_path, table):
        (clip,) = load(data).dataset.clips
        assert (clip.labels, clip.group, clip.fold) == (("dog",), "7", "1")


def test_urbansound8k_is_never_cropped(tmp_path):
    placeholders(tmp_path, "audio/fold10/9-1-0-0.wav")
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/UrbanSound8K.csv").write_text(
        "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
        "9-1-0-0.wav,9,4.8,5.4,2,10,1,car_horn\n"
    )
    (clip,) = load(tmp_path).dataset.clips
    assert clip.is_whole_file
    assert (clip.labels, clip.group, clip.fold) == (("car_horn",), "9", "10")


@pytest.mark.parametrize(("suffix", "header"), [("txt", ""), ("csv", "filename\tscene_label\n")])
def test_dcase_scenes_keep_their_official_split(tmp_path, suffix, header):
    placeholders(tmp_path, "audio/a.wav", "audio/b.wav")
    (tmp_path / "meta.csv").write_text(
        "filename\tscene_label\tidentifier\tsource_label\n"
        "audio/a.wav\tbus\tlyon-1\ta\naudio/b.wav\tbus\tlyon-2\ta\n"
    )
    (tmp_path / "evaluation_setup").mkdir()
    for stem, name in (("train", "a"), ("evaluate", "b")):
        listed = tmp_path / f"evaluation_setup/fold1_{stem}.{suffix}"
        listed.write_text(f"{header}audio/{name}.wav\tbus\n")
    assert listing(tmp_path, "split") == {"a.wav": "train", "b.wav": "test"}
    assert listing(tmp_path, "group") == {"a.wav": "lyon-1", "b.wav": "lyon-2"}


def test_several_arguments_are_joined(tmp_path):
    placeholders(tmp_path, "one/dog/a.wav", "one/cat/b.wav", "two/c.wav")
    (tmp_path / "two/more.csv").write_text("path,label\nc.wav,-dog\n")
    found = listing([tmp_path / "one", tmp_path / "two/more.csv"], "negatives")
    assert found == {"a.wav": None, "b.wav": None, "c.wav": ("dog",)}


def test_a_table_adds_to_the_class_folders_that_it_points_into(tmp_path):
    placeholders(tmp_path, "clips/dog/a.wav", "clips/cat/b.wav")
    (tmp_path / "more.csv").write_text("path,label\nclips/dog/a.wav,cat\n")
    found = listing([tmp_path / "clips", tmp_path / "more.csv"])
    assert found == {"a.wav": ("cat", "dog"), "b.wav": ("cat",)}


def test_a_missing_file_is_named_and_not_taken_from_another_folder(tmp_path):
    placeholders(tmp_path, "north/a.wav", "south/b.wav")
    (tmp_path / "t.csv").write_text("path,label\nnorth/a.wav,dog\nsouth/a.wav,cat\n")
    loaded = load(tmp_path)
    assert len(loaded.dataset.clips) == 1
    assert "line 3: no such audio file: south/a.wav" in loaded.failures[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,who,what\nx/a.wav,me,dog\n", "--label-column"),
        ("path,label,label\nx/a.wav,dog,cat\n", "two columns"),
        ("path,label\nx/a.wav,horn, truck\n", "more cells"),
        ("path,label\na.wav,dog\n", "could be"),
        ("path,label,start\nx/a.wav,dog,1\n", "--end-column"),
        ("path,label,split\nx/a.wav,dog,train\ny/a.wav,dog,tset\n", "line 3.*not a split"),
        ("path,label,confidence,duration\nx/a.wav,dog,0.9,1\n", "model's answers"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, cause):
    placeholders(tmp_path, "x/a.wav", "y/a.wav")
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(EarmarkError, match=cause):
        load(tmp_path / "t.csv")


def test_a_table_of_facts_beside_class_folders_is_not_taken_for_labels(tmp_path):
    placeholders(tmp_path, "dog/a.wav", "cat/b.wav")
    (tmp_path / "sites.csv").write_text("file,site\ndog/a.wav,north\ncat/b.wav,south\n")
    with pytest.raises(EarmarkError, match="folder1"):
        load(tmp_path)
    clips = load(tmp_path, label_column="folder1", group_by="site").dataset.clips
    assert [(*clip.labels, clip.group) for clip in clips] == [("dog", "north"), ("cat", "south")]


def test_two_tables_over_the_same_files_are_a_question(tmp_path):
    placeholders(tmp_path, "a.wav")
    for name in ("new.csv", "old.csv"):
        (tmp_path / name).write_text("path,label\na.wav,dog\n")
    with pytest.raises(EarmarkError, match=r"new\.csv and old\.csv"):
        load(tmp_path)


def test_predictions_in_the_folder_are_not_taken_for_labels(tmp_path):
    placeholders(tmp_path, "dog/a.wav", "cat/b.wav")
    (tmp_path / "out.csv").write_text("path,label,confidence,duration\ndog/a.wav,cat,0.9,1\n")
    (tmp_path / "out.tsv").write_text("filename\tscene_label\tcat\tdog\ndog/a.wav\tcat\t0.9\t0.1\n")
    record = {"path": "dog/a.wav", "label": "cat", "confidence": 0.9, "duration": 1}
    (tmp_path / "out.jsonl").write_text(json.dumps(record))
    assert listing(tmp_path) == {"a.wav": ("dog",), "b.wav": ("cat",)}
