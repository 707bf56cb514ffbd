import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pyarrow import parquet
from sounds import TINY, class_folders, noise, recording, write

import earmark
from earmark.annotations import read_annotations
from earmark.workflows.detect import DetectionTask

NIGHT = "site/a/20240501_235958.wav"


@pytest.fixture
def detect(cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path(NIGHT), recording(6, [(0.5, 1.5, "low"), (4, 5, "high")]))
    write(Path("site/a/quiet.wav"), noise(3, level=0.01))
    write(Path("site/b/=x.flac"), recording(4, [(2, 3, "mid")], seed=1))
    return lambda *arguments: cli("detect", "-m", run.folder, *arguments)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_format_holds_the_events_of_the_python_api(detect, model):
    expected = [(e.start, e.end, e.label) for e in model.detect(NIGHT)]
    assert len(expected) == 2
    for form in ("raven", "audacity", "dcase"):
        Path("x.txt").write_text(detect(NIGHT, "--format", form)[1])
        boxes = read_annotations("x.txt").boxes
        assert [(round(b.start_s, 6), b.end_s, b.label) for b in boxes] == expected
    lines = [json.loads(line) for line in detect(NIGHT, "--format", "jsonl")[1].splitlines()]
    assert [(line["start"], line["end"], line["label"]) for line in lines] == expected
    table = rows(detect(NIGHT, "--format", "csv")[1])
    assert table == [{name: str(value) for name, value in line.items()} for line in lines]
    assert "2024-05-02 00:00:0" in detect(NIGHT)[1]


def test_a_combined_raven_table_counts_files_without_events(detect):
    assert detect("site", "-o", "all.txt")[0] == 0
    last = list(csv.DictReader(io.StringIO(Path("all.txt").read_text()), delimiter="\t"))[-1]
    assert float(last["Begin Time (s)"]) == pytest.approx(9 + float(last["File Offset (s)"]))
    assert Path(last["Begin Path"]).samefile("site/b/=x.flac")
    assert detect("site", "--format", "audacity")[0] == 2


def test_outputs_mirror_the_inputs_and_a_bad_file_is_skipped(detect):
    Path("site/a/bad.wav").touch()
    extras = ["--scores", "out", "--clips", "site/cut", "--summary", "sum.csv"]
    for _ in range(2):
        status, _, errors = detect("site", "-o", "out", "--format", "raven", *extras)
        assert (status, "bad.wav" in errors, "3 events in 3 recordings" in errors) == (
            1,
            True,
            True,
        )
    assert Path("out/a/quiet.wav.earmark.selections.txt").exists()
    scores = rows(Path("out/b/=x.flac.earmark.scores.csv").read_text())
    assert 2 <= float(max(scores, key=lambda row: float(row["mid"]))["start"]) <= 3
    (clip,) = Path("site/cut/mid/b").iterdir()
    assert soundfile.info(clip).duration == pytest.approx(2, abs=0.3)
    counted = [tuple(r.values()) for r in rows(Path("sum.csv").read_text()) if r["events"] != "0"]
    assert [(day, label, hours) for _, day, label, _, _, hours in counted] == [
        ("2024-05-01", "low", "0.0006"),
        ("2024-05-02", "high", "0.0011"),
        ("", "mid", "0.0011"),
    ]


@pytest.mark.parametrize("out", ["all.csv", "each"])
def test_an_interrupted_job_neither_repeats_nor_loses_a_file(detect, monkeypatch, out):
    def written():
        return [path.read_text() for path in sorted(Path().rglob("*.csv"))]

    detect("site", "-o", out)
    expected = written()
    for path in [*Path().rglob("*.csv"), *Path().rglob("*.journal")]:
        path.unlink()
    find, names = DetectionTask.__call__, []

    def interrupted(self, session, audio, parts):
        names.append(Path(audio.name).name)
        if len(names) == 2:
            raise KeyboardInterrupt
        return find(self, session, audio, parts)

    monkeypatch.setattr(DetectionTask, "__call__", interrupted)
    assert detect("site", "-o", out, "--threads", 1)[0] == 130
    with next(Path().rglob("*.journal")).open("a") as journal:
        journal.write('{"file": "cut sho')
    assert detect("site", "-o", out, "--threads", 1)[0] == 0
    assert (written(), names[2:]) == (expected, ["quiet.wav", "=x.flac"])
    write(Path("site/a/quiet.wav"), recording(3, [(1, 2, "low")]))
    assert "4 events" in detect("site", "-o", out)[2]
    assert (names[4:], "".join(written()).count("low")) == (["quiet.wav"], 2)


def test_nothing_of_the_users_is_replaced_and_another_model_is_noticed(detect, cli):
    Path("mine.txt").write_text("1\t2\tlow\n")
    assert detect(NIGHT, "-o", "mine.txt")[0] == 2
    detect("site", "-o", "all.csv")
    status, _, errors = cli("detect", "site", "-o", "all.csv", "-m", "starter")
    assert (status, "model differed" in errors) == (2, True)
    Path("all.csv").write_text("corrected")
    assert detect("site", "-o", "all.csv")[0] == 2
    assert (Path("mine.txt").read_text(), Path("all.csv").read_text()) == (
        "1\t2\tlow\n",
        "corrected",
    )
    assert detect("site", "-o", "all.csv", "--overwrite")[0] == 0


@pytest.mark.parametrize("form", ["raven", "audacity", "dcase", "csv", "jsonl"])
def test_detections_are_labels_only_once_reviewed(detect, form):
    table = Path(NIGHT).with_suffix(f".{form}" if form in ("csv", "jsonl") else ".txt")
    table.write_text(detect(NIGHT, "--format", form)[1])
    with pytest.raises(earmark.EarmarkError, match="--reviewed"):
        earmark.check(table)
    assert list(earmark.check("site").summary["classes"]) == ["a", "b"]
    checked = earmark.check(table, options=earmark.DataOptions(reviewed=True)).summary
    assert (list(checked["classes"]), checked["background"]["clips"]) == (["high", "low"], 0)


def test_clips_that_were_cut_out_are_labels_only_once_reviewed(detect, cli):
    detect("site", "--clips", "cut")
    assert "--reviewed" in cli("check", "cut")[2]
    assert cli("check", "cut", "--reviewed")[0] == 0


def test_embeddings_as_numpy_and_parquet(detect, cli, run, model):
    Path("site/bad.wav").touch()
    assert cli("embed", "site", "-m", run.folder, "-o", "e.npy")[0] == 1
    assert [row["path"] for row in rows(Path("e.rows.csv").read_text())][::2] == [
        str(Path(NIGHT)),
        str(Path("site/b/=x.flac")),
    ]
    expected = model.embed(NIGHT).vectors
    np.testing.assert_allclose(np.load("e.npy")[0], expected.mean(0), atol=1e-5)
    cli("embed", NIGHT, "-m", run.folder, "-o", "e.parquet", "--windows")
    np.testing.assert_allclose(
        parquet.read_table("e.parquet")["embedding"].to_pylist(), expected, atol=1e-5
    )


def test_an_eight_bit_model_is_smaller_and_answers_the_same(cli, run, model, clips, tmp_path):
    status, output, _ = cli("export", run.folder, "--int8", "-o", tmp_path / "small.onnx")
    assert (status, "Accuracy lost: 0.0" in output, "fitted on 30" in output) == (0, True, True)
    small = earmark.load(tmp_path / "small.onnx")
    assert len(small.content) < 0.8 * len(model.content)
    batch = np.stack([gain * recording(0.5, [(0, 0.5, "mid")]) for gain in (1, 0.01)])[:, None]
    (together,), (alone,) = (small.session.run(audio, ["logits"]) for audio in (batch, batch[1:]))
    np.testing.assert_allclose(together[1:], alone, atol=1e-5)
    np.testing.assert_allclose(together, model.session.run(batch, ["logits"])[0], atol=0.1)
    fresh = earmark.export(
        run, tmp_path / "b.onnx", int8=True, data=class_folders(tmp_path / "new", 2, 3)
    )
    assert (fresh.clips, fresh.seen_clips) == (6, 0)
    assert (
        cli("export", run.folder, "--int8", "-o", run.folder / "model.onnx", "--overwrite")[0] == 2
    )


def test_annotated_recordings_get_event_scores_from_train_and_evaluate(tmp_path):
    def annotated(folder, seed):
        placed = [(s + seed / 7, s + seed / 7 + 0.1, "mid") for s in range(1, 19, 3)]
        write(folder / f"{seed}.wav", recording(20, placed, seed))
        (folder / f"{seed}.txt").write_text("".join(f"{a}\t{b}\t{c}\n" for a, b, c in placed))

    for seed in range(4):
        annotated(tmp_path / "data", seed)
    run = earmark.train(tmp_path / "data", tmp_path / "run", epochs=30, folds=2, settings=TINY)
    events = run.metrics["events"]
    assert (events["events"], events["hours"]) == (24, pytest.approx(80 / 3600))
    assert events["event_f1"] > 0.9
    annotated(tmp_path / "new", 5)
    for name in ("0.wav", "0.txt"):
        shutil.copy(tmp_path / "data" / name, tmp_path / "new")
    result = earmark.evaluate(run, tmp_path / "new", tmp_path / "scores", precision=1)
    events = result.metrics["events"]
    assert (events["events"], events["event_f1"], events["false_alarms_per_hour"]) == (6, 1, 0)
    assert "fitted on them" in str(result)
    lowest = events["classes"]["mid"]["threshold_for_precision"]
    assert len(list(earmark.load(run).detect(tmp_path / "new/5.wav", threshold=lowest))) <= 6
