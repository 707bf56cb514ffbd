"""Held out means held out, a useless model says so, and every option acts or is refused."""

import sys

import numpy as np
import pytest
import soundfile
import soxr
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sounds import PITCHES, RATE, TINY, class_folders, encode, noise, recording, sound, write

import earmark
from earmark.datasets.corpus import read_corpus
from earmark.datasets.seen import find_seen, seen_metadata
from earmark.estimators import from_scratch
from earmark.evaluation.clip_metrics import ClipPredictions, score_clips

QUICK = {"epochs": 1, "settings": TINY}


def table_of(clips, path, header, cells):
    files = sorted(clips.rglob("*.wav"))
    rows = [f"{file},{file.parent.name},{cells(n)}" for n, file in enumerate(files)]
    path.write_text("\n".join([f"path,label,{header}", *rows]))
    return path


def test_resampled_training_clips_are_not_scored(run, clips, tmp_path):
    for path in clips.rglob("*.wav"):
        copy = 0.5 * soxr.resample(soundfile.read(path)[0], RATE, 22050)
        write(tmp_path / path.parent.name / f"copy {path.name}", copy, 22050)
    metrics = earmark.evaluate(run, class_folders(tmp_path, clips=2, seed=1)).metrics
    assert (metrics["test_clips"], list(metrics["left_out"].values())) == (6, [30])


def test_seen_audio_is_recognised_through_encoding_and_cutting(tmp_path):
    for seed in range(3):
        write(tmp_path / f"old/x/{seed}.wav", noise(10, seed))
    write(tmp_path / "new/x/cut.wav", noise(10, 0)[3 * RATE + 17 : 7 * RATE])
    encode(tmp_path / "new/x/lossy.mp3", noise(10, 1), "mp3")
    write(tmp_path / "new/x/other.wav", noise(10, 9))
    old, new = (read_corpus(tmp_path / name, None).stats for name in ("old", "new"))
    assert find_seen(seen_metadata(old), new).tolist() == [True, True, False]


def test_calibration_clips_count_as_seen(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        class_folders(tmp_path / "data" / split, clips=3, seed=seed)
    run = earmark.train(tmp_path / "data", tmp_path / "run", **QUICK)
    with pytest.raises(earmark.EarmarkError, match="fitted on them"):
        earmark.evaluate(run, tmp_path / "data/val")


@pytest.mark.parametrize("name", ["site", "Location", "recorder", "speaker_id", "Individual"])
def test_a_column_that_names_a_source_groups_the_clips(clips, tmp_path, name):
    corpus = read_corpus(table_of(clips, tmp_path / "t.csv", name, lambda n: f"s{n % 4}"), None)
    assert corpus.groups.index.tolist() == [n % 4 for n in range(30)]


def test_sources_that_leave_no_split_are_named_beside_the_score(clips, tmp_path):
    table = table_of(clips, tmp_path / "t.csv", "site", lambda n: f"s{n // 10}")
    (finding,) = earmark.check(table).findings
    assert (finding.kind, finding.serious, finding.items) == ("shared_source", True, ("site",))
    assert "not for a new site" in str(earmark.crossval(table, tmp_path / "cv", folds=2, **QUICK))


@pytest.mark.parametrize("column", ["group", "site"])
@pytest.mark.parametrize("cell", ["", "#N/A", "#REF!"])
def test_a_missing_source_is_not_a_source_of_its_own(clips, tmp_path, column, cell):
    table = table_of(clips, tmp_path / "t.csv", column, lambda n: cell if n == 3 else f"g{n % 5}")
    with pytest.raises(earmark.EarmarkError, match=f"line 5: '{column}' is"):
        earmark.check(table)
    assert earmark.check(table, options=earmark.DataOptions(group_by="file")).summary["clips"] == 30


def test_a_spreadsheet_error_is_not_a_class(clips, tmp_path):
    (tmp_path / "t.csv").write_text(f"path,label\n{clips}/low/low_0.wav,#N/A\n")
    with pytest.raises(earmark.EarmarkError, match=r"low_0\.wav.*#N/A"):
        earmark.check(tmp_path / "t.csv")


@pytest.mark.parametrize(("content", "background"), [("", False), ("start,end,label\n", True)])
def test_an_empty_label_file_does_not_make_background(tmp_path, content, background):
    write(tmp_path / "a.wav", sound("low", 1, 1))
    (tmp_path / "a.txt").write_text("0\t1\tlow\n")
    write(tmp_path / "b.wav", noise(2))
    (tmp_path / "b.txt").write_text(content)
    audit = earmark.check(tmp_path)
    assert bool(audit.summary["background"]["clips"]) == background
    assert ("b.txt: is empty" in str(audit)) != background


def test_events_past_the_end_of_the_audio_get_a_message(tmp_path):
    write(tmp_path / "a.wav", noise(2))
    (tmp_path / "t.csv").write_text("path,start,end,label\na.wav,50,51,low\n")
    with pytest.raises(earmark.EarmarkError, match="after the end"):
        earmark.check(tmp_path / "t.csv")


def test_the_trivial_answer_is_that_of_a_dummy_classifier():
    truth = np.repeat([0, 1, 2], [84, 10, 6])
    answers = np.where(np.arange(100) % 2, truth, (truth + 1) % 3)
    one_hot, each = np.eye(3), np.arange(100)
    outcomes = ClipPredictions(
        one_hot[truth].astype("i1"), one_hot[answers], one_hot[answers] > 0, each, 0 * each
    )
    dummy = DummyClassifier().fit(each, truth).predict(each)
    assert score_clips(outcomes, "abc", False, False)["trivial"] == {
        "accuracy": pytest.approx(accuracy_score(truth, dummy)),
        "balanced_accuracy": pytest.approx(balanced_accuracy_score(truth, dummy)),
        "not_beaten_in": ["accuracy"],
    }


def test_a_model_at_chance_says_so_first(run, tmp_path):
    for number in range(30):
        write(tmp_path / f"data/{'abc'[number % 3]}/{number}.wav", noise(0.5, number))
    useless = earmark.train(tmp_path / "data", tmp_path / "run", folds=2, **QUICK)
    assert str(useless).startswith("The model does not beat the trivial answer.")
    assert "does not beat" in (tmp_path / "run/report.html").read_text()
    assert ("does not beat" in str(run), "would score 33.3%" in str(run)) == (False, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train DATA -o x --fit-all --test-fold 1", "--fit-all"),
        ("train DATA -o x --effort quick --epochs 3", "--effort would have no effect"),
        ("train DATA -o x --epochs 3 --set epochs=4", "once"),
        ("train DATA -o x --model dcase2018 --set degree=3", "linear kernel"),
        ("train DATA -o x --model dcase2018 --band 20-500", "--band would have no effect"),
        ("train DATA -o x --backbone MODEL --device cuda", "--device would have no effect"),
        ("train DATA -o x --backbone MODEL --set layers=2", "used whole"),
        ("check DATA --partial", "--partial"),
        ("check DATA --start-column begin", "no table"),
        ("evaluate MODEL DATA --precision 0.8", "--precision"),
        ("evaluate MODEL DATA --band 20-500", "--band"),
        ("evaluate MODEL DATA --report-audio", "-o"),
        ("export MODEL DATA -o x.onnx", "--int8"),
        ("reproduce kervolution DATA -o x --set kernel=polynomial", "differ in 'kernel'"),
        ("detect DATA --timeline --merge-gap 1", "--merge-gap"),
        ("predict DATA --threads 2 --scheduler tcp://127.0.0.1:1", "--threads"),
    ],
)
def test_an_option_that_cannot_act_is_refused(cli, run, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    names = {
        "DATA": class_folders(tmp_path / "data", 3, seed=2),
        "MODEL": run.folder / "model.onnx",
    }
    status, _, errors = cli(*(names.get(word, word) for word in line.split()))
    assert (status, cause in errors, (tmp_path / "x").exists()) == (2, True, False)


@pytest.mark.parametrize(("edit", "fits"), [("ReLU", 3), ("Tanh", 4)])
def test_an_edit_of_an_imported_module_is_noticed_on_resuming(
    clips, tmp_path, monkeypatch, edit, fits
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "net.py").write_text(
        "from torch import nn\nfrom my_parts import Middle\n"
        "def build(classes, bands):\n"
        "    pool = nn.AdaptiveAvgPool2d((bands, 1))\n"
        "    return nn.Sequential(pool, nn.Flatten(), Middle(), nn.Linear(bands, classes))\n"
    )
    fit_model, calls = from_scratch.fit_model, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return fit_model(*arguments)

    def crossval(layer):
        sys.modules.pop("my_parts", None)
        (tmp_path / "my_parts.py").write_text(f"from torch.nn import {layer} as Middle\n")
        earmark.crossval(
            clips, tmp_path / "cv", model=f"{tmp_path}/net.py:build", epochs=1, folds=2
        )

    monkeypatch.setattr(from_scratch, "fit_model", interrupted)
    with pytest.raises(KeyboardInterrupt):
        crossval("ReLU")
    crossval(edit)
    assert len(calls) == fits


def test_the_report_can_be_passed_on(tmp_path):
    data = class_folders(tmp_path / "secret place", clips=14, labels=list(PITCHES)[:2])
    write(data / "low/silent.wav", np.zeros(RATE))
    (data / "low/broken.wav").touch()
    write(data / "low,mid/both.wav", recording(0.5, [(0, 0.5, "low")]))
    table = table_of(data, tmp_path / "t.csv", "device", lambda n: f"unit{n % 14}")
    table.write_text(
        table.read_text().replace(f"{data}/low,mid/both.wav,low,mid", "both.wav,low;mid")
    )
    options = earmark.DataOptions(group_by="file")
    earmark.crossval(table, tmp_path / "cv", folds=2, options=options, **QUICK)
    page = (tmp_path / "cv/report.html").read_text()
    assert ("silent.wav" in page, "secret" in page, str(tmp_path) in page) == (True, False, False)
    assert ("<audio" in page, "Confusion matrix" in page) == (False, False)
    assert page.count("<td>unit") == 14
