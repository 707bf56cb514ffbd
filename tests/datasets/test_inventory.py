"""Every file and column is used or named, and one that could matter stops the reading."""

import json
import re
import shlex
import sys

import pyarrow.parquet
import pytest
from sounds import class_folders, placeholders

import earmark
from earmark import DataOptions, EarmarkError, UsageError
from earmark.datasets import locate
from earmark.datasets.load import load_data
from earmark.tables import read

DOG_AND_CAT = {"a": ("dog",), "b": ("cat",)}


def make(folder, audio, files):
    placeholders(folder, *audio.split())
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def listing(data, field="labels", **options):
    clips = load_data(data, DataOptions(**options)).dataset.clips
    return {clip.path.stem: getattr(clip, field) for clip in clips}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("north/a.eaf", "<ANNOTATION_DOCUMENT/>"),
        ("north/a.txt", "0.1\t0.5\t0\t1\n0.5\t0.9\t1\t0\n"),
        ("north/a.json", {"file": "a.wav", "label": "dog"}),
        ("all.yaml", "a.wav: dog\nb.wav: cat\nc.wav: dog\n"),
        ("labels.csv", "id,label\nXC1,dog\nXC2,cat\n"),
        ("labels.csv", "path,label\n"),
        ("labels.mat", "\0\1"),
        ("birds.csv", "id,species\n1001,dog\n1002,cat\n"),
        ("project.sqlite", "\0\1"),
        ("all.csv.gz", "\0\1"),
        ("exclude.txt", "north/a.wav\n"),
    ],
)
def test_an_unread_file_stops_folders_from_becoming_classes(tmp_path, cli, name, content):
    make(tmp_path, "north/a.wav south/b.wav south/c.wav", {name: content})
    status, _, message = cli("check", tmp_path)
    assert (status, name in message) == (1, True)
    status, output, _ = cli(
        "check", tmp_path, *shlex.split(re.search("--ignore-file '.*'", message)[0])
    )
    assert (status, f"Not used (ignored): {tmp_path / name}" in output) == (0, True)


def test_harmless_files_are_named_and_stop_nothing(tmp_path):
    files = {
        "README.md": "a.wav and b.wav",
        "LICENSE": "a.wav by someone\nb.wav by someone else",
        "dog/CONFIG.TXT": "Gain : Medium\nSample rate (Hz) : 48000",
        "labels.txt": "dog\ncat\n",
        "temperatures.csv": "1,20.5,60\n2,21.5,61\n",
        "S4A_Summary.txt": "DATE,TIME,LAT,LON\n2024-May-01,06:00:00,51.5,52.1\n",
        "dog/a.png": "",
        "vectors.rows.csv": "path,start,end\ndog/a.wav,0,1\ncat/b.wav,0,1\n",
        "vectors.jsonl": {"path": "dog/a.wav", "start": 0, "end": 1, "embedding": [0.5, 2]},
        "run/predictions.csv": "path,label,confidence\ndog/a.wav,cat,0.75\n",
        "download.zip": "dog/a.wav cat/b.wav",
    }
    loaded = load_data(make(tmp_path, "dog/a.wav cat/b.wav", files), DataOptions())
    assert (loaded.dataset.labels, loaded.provenance.doubts) == (("cat", "dog"), [])
    named = {path for paths in loaded.provenance.unused_files.values() for path in paths}
    assert named == {str(tmp_path / name) for name in files}


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("label2", ("rain", "")),
        ("corrected_label", ("", "wolf")),
        ("seg_start", ("0.5", "1.5")),
        ("is_test", ("0", "1")),
        ("verified", ("yes", "no")),
        ("fold_id", ("1", "2")),
        ("split", ("A", "B")),
    ],
)
def test_an_unread_column_that_could_matter_stops_the_reading(tmp_path, column, cells):
    table = f"path,label,{column}\na.wav,dog,{cells[0]}\nb.wav,dog,{cells[1]}\n"
    with pytest.raises(EarmarkError, match=f"--ignore-column '{column}'"):
        listing(make(tmp_path, "a.wav b.wav", {"t.csv": table}))
    assert listing(tmp_path, ignore_columns=[column]) == {"a": ("dog",), "b": ("dog",)}


def test_events_under_unknown_names_are_not_taken_for_whole_clips(tmp_path):
    make(
        tmp_path, "a.wav", {"t.csv": "file,von,bis,label\na.wav,0,0.01,dog\na.wav,0.02,0.03,cat\n"}
    )
    with pytest.raises(EarmarkError, match="--start-column"):
        listing(tmp_path)
    assert listing(tmp_path, "boxes_s", start_column="von", end_column="bis")["a"]


def test_times_in_the_source_recordings_are_noticed(tmp_path):
    make(
        tmp_path, "a.wav b.wav", {"t.csv": "file,start,end,label\na.wav,30,40,dog\nb.wav,60,70,cat"}
    )
    with pytest.raises(EarmarkError, match="--ignore-column"):
        listing(tmp_path)
    assert listing(tmp_path, ignore_columns=["start", "end"]) == DOG_AND_CAT


@pytest.mark.parametrize("numbers", ["0,3", "0.01,0.02"])
def test_two_numbers_for_each_recording_are_not_taken_for_times(tmp_path, numbers):
    make(tmp_path, "a.wav b.wav", {"t.csv": f"a.wav,{numbers},dog\nb.wav,{numbers},cat\n"})
    with pytest.raises(EarmarkError, match="--label-column"):
        listing(tmp_path)
    assert listing(tmp_path, label_column="column4") == DOG_AND_CAT


@pytest.mark.parametrize(
    "content",
    [
        "clip,label\na,dog\nb,cat\n",
        "filename,clip,label\nlong1.wav,a,dog\nlong2.wav,b,cat\n",
        "recording,label\na,dog\nb,cat\n",
        "Nahrávka,Zvuk\na,dog\nb,cat\n",
        "a,dog\nb,cat\n",
        "wav/a.wav dog\nwav/b.wav  cat\n",
        "key,name,label\na,a,dog\nb,b,cat\n",
        {"a.wav": "dog", "b.wav": "cat"},
        {"a": {"label": "dog", "pitch": 1}, "b": {"label": "cat", "pitch": 2}},
        {"data": [{"wav": "a.wav", "labels": ["dog"]}, {"wav": "b.wav", "labels": ["cat"]}]},
    ],
)
def test_the_audio_column_is_the_one_that_names_the_recordings(tmp_path, content):
    name = "t.csv" if isinstance(content, str) else "t.json"
    assert listing(make(tmp_path, "wav/a.wav wav/b.wav", {name: content})) == DOG_AND_CAT


def test_row_numbers_do_not_name_numbered_recordings(tmp_path):
    audio = " ".join(f"{'dog' if n % 2 else 'cat'}/{n}.wav" for n in range(6))
    make(tmp_path, audio, {"classes.csv": "id,name\n0,dog\n1,cat\n"})
    assert listing(tmp_path) == {str(n): ("dog" if n % 2 else "cat",) for n in range(6)}


def test_another_cell_may_name_the_folder(tmp_path):
    make(tmp_path, "n/1.wav s/1.wav", {"t.csv": "folder,file,label\nn,1.wav,dog\ns,1.wav,cat\n"})
    clips = load_data(tmp_path, DataOptions()).dataset.clips
    assert [(clip.path.parent.name, *clip.labels) for clip in clips] == [("n", "dog"), ("s", "cat")]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,set,hasbird\na,x,1\nb,x,0\nc,x,1", {"a": ("hasbird",), "b": (), "c": ("hasbird",)}),
        ("file,dog,cat\na,1,0\nb,0,0\nc,-1,0", {"a": ("dog",), "b": ()}),
        ("file,dog,cat\na,1,-1\nb,-1,-1\nc,-1,1", {"a": ("dog",), "b": (), "c": ("cat",)}),
        ("file,dog,cat\na,x,\nb,,\nc,,x", {"a": ("dog",), "b": (), "c": ("cat",)}),
        ("file,label\na,POS\nb,NEG\nc,UNK", {"a": ("positive",), "b": ()}),
        ("file,label\na,yes\nb,no", {"a": ("yes",), "b": ("no",)}),
        ("file,rater1,rater2,rater3\na,dog,Dog,cat\nb,cat,,\nc,dog,cat,", DOG_AND_CAT),
        ("file,rater1,rater2,rater3\na,dog,dog.,cat\nb,cat,\uff43at,dog", DOG_AND_CAT),
        ("file,annotator,label\na,1,dog\na,2,dog\na,3,cat\nb,1,cat\nc,1,dog\nc,2,cat", DOG_AND_CAT),
        (
            "file,annotator_id,dog_presence\na,1,1\na,2,-1\nb,1,0\nb,2,0\nb,3,1",
            {"a": ("dog",), "b": ()},
        ),
    ],
)
def test_marks_and_raters(tmp_path, table, expected):
    assert listing(make(tmp_path, "a.wav b.wav c.wav", {"t.csv": table})) == expected


def test_a_flag_is_not_a_class_beside_a_column_of_words(tmp_path):
    make(tmp_path, "a.wav b.wav c.wav", {"t.csv": "file,bird,noisy\na,owl,1\nb,owl,0\nc,tit,0\n"})
    with pytest.raises(EarmarkError, match="--label-column"):
        listing(tmp_path)
    assert listing(tmp_path, label_column="bird")["c"] == ("tit",)
    assert listing(tmp_path, label_column="noisy") == {"a": ("noisy",), "b": (), "c": ()}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["2,4-D sprayer", "Owl, barn", "Owl, tawny", "rain,heavy"], 4),
        (["bird,animal", "frog,animal", "car,road"], 5),
        (["dog", "dog, rain"], 2),
    ],
)
def test_a_comma_separates_labels_only_where_the_data_shows_it(tmp_path, folders, classes):
    placeholders(tmp_path, *(f"{name}/a.wav" for name in folders))
    assert len(load_data(tmp_path, DataOptions()).dataset.labels) == classes


def test_unknown_is_no_class_unless_it_is_renamed(tmp_path):
    make(tmp_path, "dog/a.wav unknown/b.wav", {})
    assert listing(tmp_path) == {"a": ("dog",), "b": ()}
    assert listing(tmp_path, classes=["dog", "stray=unknown"])["b"] == ("stray",)
    with pytest.raises(UsageError, match="another name"):
        listing(tmp_path, classes=["dog", "unknown"])


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        ("train/a.wav test/b.wav", "splits, not classes"),
        ("audio/fold1/a.wav audio/fold2/b.wav", "splits, not classes"),
        ("train/dog/a.wav test/dog/b.wav extra/dog/c.wav", "folder2"),
        ("audio/a.wav audio/b.wav", "no labels"),
    ],
)
def test_folders_that_are_no_classes(tmp_path, audio, cause):
    with pytest.raises(EarmarkError, match=cause):
        listing(make(tmp_path, audio, {}))


def test_split_folders_may_be_inside_the_classes(tmp_path):
    make(tmp_path, "dog/train/a.wav cat/test/b.wav", {})
    assert (listing(tmp_path), listing(tmp_path, "split")) == (
        DOG_AND_CAT,
        {"a": "train", "b": "test"},
    )


def test_lists_of_held_out_clips_give_the_split(tmp_path):
    lists = {"validation_list.txt": "yes/b.wav\n", "testing_list.txt": "no/c.wav\n"}
    make(tmp_path, "yes/a.wav yes/b.wav no/c.wav _background_noise_/d.wav", lists)
    assert listing(tmp_path) == {"a": ("yes",), "b": ("yes",), "c": ("no",), "d": ()}
    assert listing(tmp_path, "split") == {"a": "train", "b": "validation", "c": "test", "d": None}
    (tmp_path / "train.txt").write_text("no/c.wav\n")
    with pytest.raises(EarmarkError, match="another split"):
        listing(tmp_path)


def test_a_second_table_adds_its_splits_and_groups(tmp_path):
    files = {
        "labels.csv": "file,label\na.wav,dog\nb.wav,cat\n",
        "more.csv": "file,usage,farm\na.wav,train,x\nb.wav,test,y\n",
    }
    assert listing(make(tmp_path, "a.wav b.wav", files), "group", group_by="farm") == {
        "a": "x",
        "b": "y",
    }
    assert listing(tmp_path, "split", group_by="farm") == {"a": "train", "b": "test"}


def test_a_table_of_durations_gives_no_labels(tmp_path):
    files = {"t.csv": "file,label\na,dog\nb,cat\n", "d.csv": "file,duration\na,10.0\nb,10.0\n"}
    assert listing(make(tmp_path, "a.wav b.wav", files)) == DOG_AND_CAT


@pytest.mark.parametrize(
    ("role", "folders", "parts"),
    [("split", ("train", "test"), ("train", "test")), ("fold", ("fold1", "fold2"), ("1", "2"))],
)
def test_folders_and_table_names_divide_the_clips_of_tables(tmp_path, role, folders, parts):
    expected = dict(zip("ab", parts, strict=True))
    audio = "audio/{}/a.wav audio/{}/b.wav".format(*folders)
    assert listing(make(tmp_path / "1", audio, {"t.csv": "a,dog\nb,cat\n"}), role) == expected
    tables = {f"{folders[0]}.csv": "a.wav,dog\n", f"{folders[1]}.csv": "b.wav,cat\n"}
    assert listing(make(tmp_path / "2", "a.wav b.wav", tables), role) == expected


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("dog/a.BirdNET.results.csv", "Start (s),End (s),Common name,Confidence", "--reviewed"),
        ("id.csv", "IN FILE,AUTO ID*,MANUAL ID\na.wav,PIPPIP,\n", "--reviewed"),
        ("all.csv", "file,species,score\na.wav,owl,0.75\n", "--reviewed"),
        ("all.json", {"data": {"collection_type": "model_run"}}, "--reviewed"),
        ("corrections.csv", "file,label\na.wav,cat\n", "--ignore-file"),
    ],
)
def test_a_doubtful_layout_is_a_serious_finding(tmp_path, name, content, option):
    make(tmp_path, "dog/a.wav cat/b.wav cat/c.wav", {name: content})
    (finding,) = (f for f in earmark.check(tmp_path).findings if f.kind == "doubtful_layout")
    assert (finding.serious, option in finding.items[0]) == (True, True)


def test_birdclef_keeps_secondary_birds_under_the_chosen_names(tmp_path):
    table = "primary_label,secondary_labels,name,filename\nd,['c'],dog,a.wav\nc,[''],cat,b.wav\n"
    make(tmp_path, "train_audio/a.wav train_audio/b.wav", {"train_metadata.csv": table})
    assert listing(tmp_path) == {"a": ("c", "d"), "b": ("c",)}
    assert listing(tmp_path, label_column="name") == {"a": ("cat", "dog"), "b": ("cat",)}


def test_audioset_clips_are_whole_and_have_display_names(tmp_path):
    files = {
        "eval_segments.csv": "# Segments csv created today\n"
        "# YTID, start_seconds, end_seconds, positive_labels\n"
        '-ab, 30.000, 40.000, "/m/1,/m/2"\ncd, 0.000, 10.000, "/m/2"\n',
        "class_labels_indices.csv": 'index,mid,display_name\n0,/m/1,"Hen, rooster"\n1,/m/2,Hen\n',
    }
    make(tmp_path, "audio/Y-ab_30.000_40.000.wav audio/cd.wav", files)
    assert listing(tmp_path) == {"Y-ab_30.000_40.000": ("Hen", "Hen, rooster"), "cd": ("Hen",)}
    assert all(listing(tmp_path, "is_whole_file").values())


def test_fsd50k_is_read_from_its_ground_truth_alone(tmp_path):
    files = {
        "FSD50K.ground_truth/dev.csv": 'fname,labels,mids,split\n71,"Bird,Animal",m,train\n',
        "FSD50K.metadata/collection/collection_dev.csv": "fname,labels,mids\n71,Owl,m\n",
    }
    make(tmp_path, "FSD50K.dev_audio/71.wav", files)
    for data in (tmp_path, tmp_path / "FSD50K.ground_truth/dev.csv"):
        assert listing(data) == {"71": ("Animal", "Bird")}


def test_older_dcase_scenes_keep_their_folds(tmp_path):
    files = {"meta.txt": "audio/a.wav\tbus\tx\naudio/b.wav\tcar\ty\n"}
    for fold, (held, fitted) in enumerate(("ab", "ba"), 1):
        files[f"evaluation_setup/fold{fold}_evaluate.txt"] = f"audio/{held}.wav\tbus\n"
        files[f"evaluation_setup/fold{fold}_train.txt"] = f"audio/{fitted}.wav\tbus\n"
    assert listing(make(tmp_path, "audio/a.wav audio/b.wav", files), "fold") == {"a": "1", "b": "2"}


def test_parquet(tmp_path, monkeypatch):
    table = pyarrow.table({"file_name": ["a.wav", "b.wav"], "label": [["dog"], ["cat"]]})
    pyarrow.parquet.write_table(table, make(tmp_path, "a.wav b.wav", {}) / "metadata.parquet")
    assert listing(tmp_path) == DOG_AND_CAT
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"metadata\.parquet.*earmark\[parquet\]"):
        listing(tmp_path)


def test_a_table_past_the_row_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "MAX_ROWS", 10)
    make(tmp_path, "a.wav", {"t.csv": 'path,label\n"unclosed\n' + "a.wav,dog\n" * 99})
    with pytest.raises(EarmarkError, match="10 rows"):
        listing(tmp_path)


@pytest.mark.parametrize("written", ["D:\\old\\site{}\\0600.wav", "0600"])
def test_finding_files_with_one_name_takes_linear_time(tmp_path, monkeypatch, written):
    calls, key = [], locate._key
    monkeypatch.setattr(locate, "_key", lambda name: calls.append(name) or key(name))

    def cost(size):
        calls.clear()
        files = [tmp_path / f"audio/site{n}/0600.wav" for n in range(size)]
        locator = locate.AudioLocator([tmp_path], lambda root: files)
        tables = [tmp_path / f"tables/site{n}/0600.txt" for n in range(size)]
        assert [locator.locate(written.format(n), tables[n]) for n in range(size)] == files
        return len(calls)

    assert cost(500) < 11 * cost(50)


def test_check_shows_how_the_data_was_understood(tmp_path):
    table = "path,label,group,split,weather\na.wav,dog,farm,train,wet\nb.wav,cat,town,test,dry\n"
    audit = earmark.check(make(tmp_path, "a.wav b.wav c.wav", {"t.csv": table}))
    assert re.search(r"b\.wav +cat +town +test +0\.00 +0\.05", str(audit))
    assert "Columns not used: weather." in str(audit)
    assert json.loads(json.dumps(audit.as_dict()))["unlabelled_recordings"] == [
        str(tmp_path / "c.wav")
    ]


def test_check_fails_where_train_does(tmp_path, cli):
    one_class = class_folders(tmp_path / "one", clips=2, labels=["low"])
    table = "path,label,group,split\na.wav,dog,g,train\nb.wav,cat,g,test\n"
    for data in (one_class, make(tmp_path / "two", "a.wav b.wav", {"t.csv": table})):
        with pytest.raises(EarmarkError) as refusal:
            earmark.train(data, tmp_path / "run")
        status, output, _ = cli("check", data)
        assert (status, str(refusal.value) in output) == (1, True)


def test_check_refuses_the_band_that_train_does(tmp_path):
    data, options = class_folders(tmp_path / "data", clips=2), DataOptions(band_hz=(40e3, 60e3))
    with pytest.raises(UsageError, match="starts at 40000 Hz"):
        earmark.check(data, options=options)
    with pytest.raises(UsageError, match="starts at 40000 Hz"):
        earmark.train(data, tmp_path / "run", options=options)


def test_a_table_of_other_recordings_is_reported_once_with_its_remedy(tmp_path):
    files = {
        "whole.csv": "path,label\na.wav,dog\nb.wav,cat\n",
        "cuts.csv": "path,label\na.0.wav,dog\na.1.wav,dog\nb.0.wav,cat\n",
    }
    (failure,) = load_data(make(tmp_path, "a.wav b.wav", files), DataOptions()).failures
    assert re.search("none of its 3 recordings.*a.0.wav.*--ignore-file 'cuts.csv'", failure)
    assert load_data(tmp_path, DataOptions(ignore_files=["cuts.csv"])).failures == ()


def test_a_constant_column_is_not_offered_as_a_class(tmp_path):
    table = "path,kind,song_type,checked\na.wav,3,1,0\nb.wav,4,1,1\nc.wav,4,1,1\n"
    with pytest.raises(EarmarkError, match="--label-column 'checked'"):
        listing(make(tmp_path, "a.wav b.wav c.wav", {"t.csv": table}))


def test_a_class_number_is_the_same_with_a_decimal_point(tmp_path):
    table = "path,species_id,call\na.wav,3,song\nb.wav,3,song\nc.wav,3.0,alarm\nd.wav,30,song\n"
    make(tmp_path, "a.wav b.wav c.wav d.wav", {"t.csv": table})
    assert listing(tmp_path) == {"a": ("3",), "b": ("3",), "c": ("3",), "d": ("30",)}


def test_a_label_column_is_refused_where_the_format_has_no_choice(tmp_path):
    make(tmp_path, "a.wav", {"a.txt": "0\t0.01\towl\n"})
    with pytest.raises(UsageError, match="no column 'species'"):
        listing(tmp_path, label_column="species")


def test_a_group_number_is_the_same_with_a_decimal_point(tmp_path):
    make(tmp_path, "a.wav b.wav", {"t.csv": "path,label,group\na.wav,dog,12\nb.wav,cat,12.0\n"})
    assert listing(tmp_path, "group") == {"a": "12", "b": "12"}
