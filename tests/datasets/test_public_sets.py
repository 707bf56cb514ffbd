"""Public sets with all the files that their makers document, and not only the main table."""

import json
from collections import Counter

import pyarrow.parquet
import pytest
from sounds import noise, placeholders, write

from earmark import DataOptions, EarmarkError
from earmark.annotations import read_annotations
from earmark.datasets.load import load_data

FEW_SHOT = "Audiofilename,Starttime,Endtime"
CLASS_LABEL = {"_type": "ClassLabel", "names": ["cat", "dog"]}


def load(folder, audio="", files=None, **options):
    for seed, name in enumerate(audio.split()):
        write(folder / name, noise(15, seed))
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return load_data(folder, DataOptions(**options))


def labelled(loaded, *fields):
    clips = (clip for clip in loaded.dataset.clips if clip.labels)
    return [(c.path.stem, *c.labels, *(getattr(c, name) for name in fields)) for c in clips]


def write_parquet(path, columns, **features):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)


@pytest.mark.parametrize("name", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet"])
def test_hugging_face_parquet_holds_its_audio_and_class_names(tmp_path, name):
    sounds = [path.read_bytes() for path in placeholders(tmp_path, *(f"{n}.wav" for n in range(6)))]
    for split, own in (("test", sounds[:3]), ("train", sounds[3:])):
        audio = [{"bytes": data, "path": "../a.wav" if split == "test" else None} for data in own]
        columns = {"audio": audio, "label": [1, 0, -1]}
        write_parquet(tmp_path / "set" / name.format(split), columns, label=CLASS_LABEL)
    clips = load(tmp_path / "set").dataset.clips
    assert [(*clip.labels, clip.split, sounds.index(clip.path.read_bytes())) for clip in clips] == [
        ("dog", "test", 0), ("cat", "test", 1), ("dog", "train", 3), ("cat", "train", 4)
    ]  # fmt: skip
    assert clips[0].path.name == "a.wav"


@pytest.mark.parametrize("feature", [[CLASS_LABEL], {"_type": "List", "feature": CLASS_LABEL}])
def test_hugging_face_parquet_may_only_name_its_audio(tmp_path, feature):
    audio = [{"bytes": None, "path": f"/elsewhere/{name}.wav"} for name in "ab"]
    write_parquet(tmp_path / "t.parquet", {"audio": audio, "labels": [[0, 1], [1]]}, labels=feature)
    assert labelled(load(tmp_path, "a.wav b.wav")) == [("a", "cat", "dog"), ("b", "dog")]


def test_parquet_s_bytes_are_text_and_its_nan_is_blank(tmp_path):
    columns = {"path": [b"a.wav", b"b.wav"], "label": [3.0, float("nan")]}
    write_parquet(tmp_path / "t.parquet", columns)
    assert labelled(load(tmp_path, "a.wav b.wav")) == [("a", "3")]


def test_tut_sound_events_are_read_once_with_their_folds(tmp_path):
    row = "audio/street/{}.wav\tstreet\t1.0\t2.0\t{}"
    files = {
        "meta.txt": "".join(row.format(name, "car\tmixture\n") for name in "ab"),
        "non_verified/meta.txt": row.format("a", "children\tmixture\n"),
        "meta/street/a.ann": "1.0\t2.0\tcar\n",
    }
    for fold, (held, fitted) in enumerate(("ab", "ba"), 1):
        files[f"evaluation_setup/street_fold{fold}_evaluate.txt"] = row.format(held, "car")
        files[f"evaluation_setup/street_fold{fold}_train.txt"] = row.format(fitted, "car")
    loaded = load(tmp_path, "audio/street/a.wav audio/street/b.wav", files)
    assert labelled(loaded, "fold") == [("a", "car", "1"), ("b", "car", "2")]
    assert loaded.provenance.read[0].unused_columns == ["column2", "column6"]


def test_the_microphone_faults_of_tut_scenes_are_no_class(tmp_path):
    files = {"meta.txt": "a.wav\tbus\nb.wav\tcar\n", "error.txt": "a.wav\t1.0\t2.0\tmobile\n"}
    with pytest.raises(EarmarkError, match=r"both list a\.wav.*--ignore-file 'error\.txt'"):
        load(tmp_path, "a.wav b.wav", files)
    assert load(tmp_path, ignore_files=["error.txt"]).dataset.labels == ("bus", "car")
    setup = {"evaluation_setup/fold1_evaluate.txt": "a.wav\tbus\n"}
    assert load(tmp_path, "", setup).dataset.labels == ("bus", "car")


def test_boxes_may_say_where_a_labelled_recording_has_its_sound(tmp_path):
    files = {"weak.csv": "path,label\na.wav,owl;frog\n", "a.txt": "1\t2\tOwl\n"}
    assert len(labelled(load(tmp_path, "a.wav", files))) == 2


def test_few_shot_queries_take_their_names_from_the_list_of_classes(tmp_path):
    files = {f"Val/ME/{n}.csv": f"{FEW_SHOT},Q\n{n}.wav,1,2,POS\n{n}.wav,4,5,UNK\n" for n in "ab"}
    files["DCASE2022_task5_Validation_set_classes.csv"] = (
        "dataset,recording,class_code,class_name\nME,a,Q,move\nME,b ,Q,alarm\n"
    )
    files["eval_output.csv"] = f"{FEW_SHOT}\na.wav,7,8\n"
    loaded = load(tmp_path, "Val/ME/a.wav Val/ME/b.wav", files)
    assert labelled(loaded, "start_s") == [("a", "move", 1), ("b", "alarm", 1)]


def test_the_level_that_is_offered_for_few_shot_folders_works(tmp_path):
    marks = {"HB": "Q", "PB": "Q", "JD": "Jackdaw"}
    rows = "\na.wav,1,2,POS\na.wav,4,5,UNK\n"
    files = {f"all/{folder}/a.csv": f"{FEW_SHOT},{name}{rows}" for folder, name in marks.items()}
    loaded = load(tmp_path, " ".join(f"all/{folder}/a.wav" for folder in marks), files)
    assert "--label-column folder2" in loaded.provenance.doubts[0]
    found = labelled(load(tmp_path, label_column="folder2"), "start_s")
    assert found == [("a", folder, 1) for folder in sorted(marks)]


@pytest.mark.parametrize(
    "files",
    [
        {
            "train_soundscape_labels.csv": "row_id,site,audio_id,seconds,birds\n"
            "7019_COR_5,COR,7019,5,nocall\n7019_COR_10,COR,7019,10,owl tit\n",
            "test.csv": "row_id,site,audio_id,seconds\n7019_COR_5,COR,7019,5\n",
        },
        {
            "train_soundscapes_labels.csv": "filename,start,end,primary_label\n"
            "7019_COR_1.wav,00:00:00,00:00:05,nocall\n7019_COR_1.wav,00:00:05,00:00:10,owl;tit\n"
        },
    ],
)
def test_birdclef_soundscapes_label_only_the_windows_that_they_list(tmp_path, files):
    clips = load(tmp_path, "7019_COR_1.wav XC7019.wav", files).dataset.clips
    assert [(c.start_s, c.end_s, *c.labels) for c in clips] == [(0, 5), (5, 10, "owl", "tit")]


def test_a_word_that_was_not_kept_is_not_taken_for_another(tmp_path):
    placeholders(tmp_path, "yes/a.wav", "yes/b.wav", "no/a.wav", "no/b.wav")
    loaded = load(tmp_path, "", {"testing_list.txt": "up/a.wav\nyes/a.wav\nno/a.wav\n"})
    assert Counter(clip.split for clip in loaded.dataset.clips) == {"test": 2, "train": 2}
    assert "no such audio file: up/a.wav" in loaded.provenance.notes[0]


def test_a_row_of_a_missing_folder_does_not_label_its_namesake(tmp_path):
    files = {"t.csv": "path,label\nup/a.wav,up\nyes/a.wav,yes\nmoved/b.wav,no\n"}
    loaded = load(tmp_path, "yes/a.wav b.wav", files)
    assert (labelled(loaded), len(loaded.failures)) == ([("a", "yes"), ("b", "no")], 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1.500000000,0.734,owl\n"),
        ("a.svl", '<sv><model sampleRate="2"/><point frame="3" height="0.7" label="owl"/></sv>'),
    ],
)
def test_the_height_of_a_sonic_visualiser_text_is_no_time(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (box,) = read_annotations(tmp_path / name).boxes
    assert (box.start_s, box.end_s, box.label, box.high_hz) == (1.5, 1.5, "owl", None)


def test_audacity_writes_an_open_edge_as_minus_one(tmp_path):
    (tmp_path / "a.txt").write_text("1.000000\t2.000000\towl\n\\\t500.000000\t-1.000000\n")
    (box,) = read_annotations(tmp_path / "a.txt").boxes
    assert (box.low_hz, box.high_hz) == (500, None)


def test_a_review_adds_to_labelled_recordings_whatever_it_names(tmp_path):
    review = "path,start,end,label,decision,detected\na.wav,1,2,wren,accept,wren\n"
    files = {"weak.csv": "path,label\na.wav,owl\n", "reviews.csv": review}
    assert load(tmp_path, "a.wav", files).dataset.labels == ("owl", "wren")
