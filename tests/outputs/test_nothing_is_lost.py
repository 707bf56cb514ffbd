"""No command replaces an input, or anything that the user made or changed."""

import csv
import errno
import json
import os
import shutil
import stat
from pathlib import Path

import pytest
import soundfile
from sounds import TINY, recording, write

import earmark
from earmark.outputs.owner import OutputOwner
from earmark.workflows.detect import DetectionTask

TABLE = Path("found/a.wav.earmark.selections.txt")


@pytest.fixture
def command(cli, run, tmp_path, monkeypatch):
    """Runs a command with the model `m.onnx`, beside a folder `s` of three recordings."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(run.folder / "model.onnx", "m.onnx")
    for seed, (name, label) in enumerate({"a": "low", "b": "mid", "c": "high"}.items()):
        write(Path(f"s/{name}.wav"), recording(4, [(1, 2, label)], seed))
    return lambda line: cli(*line.split(), *["-m", "m.onnx"] * (" -m " not in line))


def column(path, name):
    with open(path, newline="") as table:
        return [row[name] for row in csv.DictReader(table)]


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_corrected_table_outlives_a_change_of_its_recording(command):
    line = "detect s -o found --format raven"
    command(line)
    TABLE.write_text("corrected")
    os.utime("s/a.wav", (1, 1))
    assert (command(line)[0], TABLE.read_text()) == (0, "corrected")
    write(Path("s/a.wav"), recording(4, [(2, 3, "mid")]))
    write(Path("s/d.wav"), recording(4, [(2, 3, "mid")], seed=5))
    status, _, errors = command(line)
    assert (status, "has changed" in errors, TABLE.read_text()) == (1, True, "corrected")
    assert "mid" in Path("found/d.wav.earmark.selections.txt").read_text()
    assert (command(f"{line} --overwrite")[0], "mid" in TABLE.read_text()) == (0, True)


def test_an_edited_summary_stays(command):
    line = "detect s -o g.csv --summary counts.csv"
    command(line)
    Path("counts.csv").write_text("mine")
    assert (command(line)[0], Path("counts.csv").read_text()) == (2, "mine")


def test_text_in_the_output_of_an_interrupted_job_stays(command, monkeypatch):
    find = DetectionTask.__call__

    def interrupted(self, session, audio, parts):
        if audio.name.endswith("c.wav"):
            raise KeyboardInterrupt
        return find(self, session, audio, parts)

    with monkeypatch.context() as patch:
        patch.setattr(DetectionTask, "__call__", interrupted)
        assert command("detect s -o g.csv --threads 1")[0] == 130
    assert column("g.csv", "label") == ["low", "mid"]
    Path("g.csv").write_text("mine")
    assert (command("detect s -o g.csv")[0], Path("g.csv").read_text()) == (2, "mine")


@pytest.mark.parametrize("option", ["", "--overwrite"])
def test_results_stay_when_their_recordings_are_gone(command, option):
    line = f"detect s -o g.csv --summary counts.csv {option}"
    command(line)
    expected = [Path(name).read_text() for name in ("g.csv", "counts.csv")]
    Path("s/a.wav").unlink()
    Path("s/b.wav").unlink()
    assert "Kept the results of 2 recordings" in command(line)[2]
    Path("s").rename("unplugged")
    assert command(line)[0] == 1
    assert [Path(name).read_text() for name in ("g.csv", "counts.csv")] == expected


def test_a_renamed_recording_does_not_count_twice(command):
    command("detect s -o g.csv")
    Path("s/a.wav").rename("s/z.wav")
    command("detect s -o g.csv")
    assert [Path(path).stem for path in column("g.csv", "path")] == ["b", "c", "z"]


@pytest.mark.parametrize(
    "line",
    [
        "predict s/a.wav -o s/a.wav",
        "predict s -o m.onnx",
        "predict s -o link.csv",
        "detect s -o link.csv",
        "detect s --summary s/a.wav",
        "detect s --summary link.csv",
        "embed s -o link.npy",
        "explain s/a.wav -o link.png",
        "detect s -o good.csv --summary good.csv",
        "predict typo -o good.csv",
        "detect typo -o good.csv",
        "detect typo --summary good.csv",
        "embed typo -o good.npy",
    ],
)
def test_overwrite_spares_inputs_and_waits_for_a_result(command, line):
    for suffix in (".csv", ".npy", ".png"):
        Path(f"good{suffix}").write_text("earlier results")
        Path(f"link{suffix}").symlink_to("s/a.wav")
    before = all_files()
    assert command(f"{line} --overwrite")[0] != 0
    assert all_files() == before


def test_a_run_never_replaces_its_backbone_or_its_labels(run, clips, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    reviewed = earmark.DataOptions(reviewed=True)
    for data, more in (
        (clips, {"backbone": folder / "model.onnx"}),
        (folder / "predictions.csv", {"options": reviewed, "settings": TINY}),
    ):
        with pytest.raises(earmark.UsageError, match="is an input"):
            earmark.train(data, folder, overwrite=True, **more)


@pytest.mark.parametrize("out", ["g.csv", "found"])
def test_an_output_has_one_writer(command, out):
    with OutputOwner() as other:
        other.claim_file(Path(out)) if "." in out else other.claim_folder(Path(out), "job")
        status, _, errors = command(f"detect s -o {out} --overwrite")
    assert (status, "Another earmark is writing" in errors) == (2, True)
    assert command(f"detect s -o {out}")[0] == 0


def test_another_model_does_not_replace_scores(command):
    command("detect s --scores scores")
    before = all_files()
    status, _, errors = command("detect s --scores scores -m starter")
    assert (status, "already exists" in errors, all_files()) == (1, True, before)
    assert command("detect s --scores scores")[0] == 0


def test_clips_of_events_that_no_longer_exist_are_removed(command):
    def classes():
        return [path.parent.name for path in Path("cut").rglob("a.wav*")]

    command("detect s -o g.csv --clips cut")
    assert classes() == ["low"]
    write(Path("s/a.wav"), recording(4, [(2, 3, "mid")]))
    assert (command("detect s -o g.csv --clips cut")[0], classes()) == (0, ["mid"])
    command("detect s -o g.csv --clips cut --threshold 1 --overwrite")
    assert classes() == []


@pytest.mark.parametrize("name", ["predict", "detect"])
def test_a_replaced_file_keeps_its_mode_and_its_link(command, name):
    Path("private.csv").write_text("old")
    Path("private.csv").chmod(0o600)
    Path("link.csv").symlink_to("private.csv")
    assert command(f"{name} s -o link.csv --overwrite")[0] == 0
    assert (Path("link.csv").is_symlink(), len(column("private.csv", "path"))) == (True, 3)
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600


def test_a_suffix_gives_its_format_or_is_refused(command):
    for name in ("predict", "detect"):
        command(f"{name} s -o {name}.json")
        rows = json.loads(Path(f"{name}.json").read_text())
        assert [row["label"] for row in rows] == ["low", "mid", "high"]
        assert (command(f"{name} s -o x.xlsx")[0], Path("x.xlsx").exists()) == (2, False)
    command("predict s -o x.tsv")
    assert Path("x.tsv").read_text().startswith("path\tlabel\t")
    command("detect s -o desed.tsv")
    assert Path("desed.tsv").read_text().splitlines()[1].startswith("a.wav\t")


def test_a_carriage_return_in_a_name_stays_in_its_cell(command):
    Path("s/a.wav").rename("s/a\rb.wav")
    command("predict s -o x.csv")
    assert column("x.csv", "path")[0] == "s/a\rb.wav"


def test_a_full_disk_stops_the_job_with_a_message(command, monkeypatch):
    def full(*_):
        raise soundfile.LibsndfileError(2, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(soundfile.SoundFile, "write", full)
    status, _, errors = command("detect s --clips cut")
    assert (status, errors.count("cannot be written"), Path("cut").exists()) == (1, 1, False)
