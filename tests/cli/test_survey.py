import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
import soundfile
from PIL import Image
from sounds import noise, recording, write

import earmark

CALLS = [(0.5 + 2 * n, 1.3 + 2 * n, "low") for n in range(12)]
BY_NIGHT = [("marsh", "2024-05-01", "12"), ("wood", "2024-05-01", "0"), ("wood", "2024-05-02", "1")]


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def save(path, table):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([table[0], *(row.values() for row in table)])


def lows(survey):
    counts = survey.counts("site,night")
    return [(r["site"], str(r["night"]), str(r["events"])) for r in counts if r["label"] == "low"]


@pytest.fixture(autouse=True)
def project(model, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write(Path("survey/marsh/20240501_235950.wav"), recording(24, CALLS))
    write(Path("survey/wood/20240501_220000.flac"), noise(3.6, level=0.01))
    write(Path("survey/wood/20240503_020000.wav"), recording(3.6, [(1, 2, "low")], seed=1))
    earmark.detect(model, "survey", "events.csv")


def test_from_events_to_a_survey(cli, run):
    assert "None of these events" in cli("validate", "events.csv")[2]
    assert cli("sample", "events.csv", "-o", "check", "--size", 12)[0] == 0
    sheet = rows("check/reviews.csv")
    assert (len(sheet), "confidence" in sheet[0]) == (12, False)
    clip_s = soundfile.info(Path("check", sheet[0]["clip"])).duration
    assert clip_s == pytest.approx(float(sheet[0]["end"]) - float(sheet[0]["start"]) + 1, abs=0.3)
    save(
        "check/reviews.csv",
        [row | {"decision": "No" if n else "yes"} for n, row in enumerate(sheet)],
    )
    summary = earmark.check("check/reviews.csv").summary
    assert (summary["clips"], list(summary["classes"])) == (12, ["low"])

    status, shown, _ = cli("validate", "events.csv", "--reviews", "check", "-o", "valid")
    assert (status, "1 of 12" in shown) == (0, True)
    assert Image.open("valid/validation/low.png").width > 500
    (row,) = rows("valid/thresholds.csv")
    assert (row["threshold"], row["note"], row["detections"]) == ("1.0", "target not reached", "13")
    arguments = ["--thresholds", "valid/thresholds.csv"]
    assert cli("summarize", "events.csv", "--reviews", "check", *arguments, "-o", "n.csv")[0] == 0
    assert sum(int(row["events"]) for row in rows("n.csv")) == 1
    assert "0 events" in cli("detect", "survey", "-m", run.folder, *arguments)[2]
    assert "another model" in cli("detect", "survey", *arguments)[2]
    assert (
        "is an input"
        in cli("summarize", "events.csv", *arguments, "-o", arguments[1], "--overwrite")[2]
    )


def test_a_validation_serves_as_thresholds_in_python(model):
    sheet = earmark.sample("events.csv", "check")
    save("survey/reviews.csv", [row | {"decision": "yes"} for row in rows(sheet)])
    validation = earmark.validate("events.csv", precision=0.8)
    least = min(float(row["confidence"]) for row in rows("events.csv"))
    assert validation.thresholds.by_label == {"low": least}
    assert lows(earmark.summarize("events.csv", thresholds=validation, reviews=[])) == BY_NIGHT
    earmark.detect(model, "survey", "kept.csv", thresholds=validation)
    assert min(float(row["confidence"]) for row in rows("kept.csv")) >= least


def test_a_folder_gets_tables_histories_and_plots_and_keeps_the_users_edits(cli):
    assert cli("summarize", "events.csv", "-o", "out")[0] == 0
    counted = [r for r in rows("out/counts_by_site_night.csv") if r["label"] == "low"]
    assert [(r["site"], r["night"], r["events"]) for r in counted] == BY_NIGHT
    assert Path("out/histories/low.csv").read_text().splitlines()[1:] == [
        "marsh,1,NA,0.00666667,NA,122,NA",
        "wood,0,1,0.001,0.001,122,123",
    ]
    assert [row["first_night"] for row in rows("out/occasions.csv")] == ["2024-05-01", "2024-05-02"]
    assert [path.name for path in Path("out/activity").iterdir()] == ["low.png"]
    Path("out/mine.txt").write_text("mine")
    assert cli("summarize", "events.csv", "-o", "out", "--threshold", 1)[0] == 0
    assert (Path("out/activity/low.png").exists(), Path("out/mine.txt").exists()) == (False, True)
    Path("out/counts_by_site.csv").write_text("edited")
    assert "has changed" in cli("summarize", "events.csv", "-o", "out")[2]
    assert Path("out/counts_by_site.csv").read_text() == "edited"


@pytest.mark.parametrize(
    ("out", "form"),
    [
        *((name, None) for name in ("e.jsonl", "e.json", "e.txt", "e.tsv")),
        *(("each", name) for name in ("csv", "raven", "audacity")),
    ],
)
def test_every_output_of_detect_gives_the_same_counts(model, out, form):
    earmark.detect(model, "survey", out, format=form)
    shutil.rmtree("survey")
    assert lows(earmark.summarize(out, reviews=[])) == BY_NIGHT
    with pytest.raises(earmark.UsageError, match="a review in it would be missed"):
        earmark.summarize(out)


def test_a_moved_project_and_an_edited_table(tmp_path, monkeypatch):
    _, second, *others = rows("events.csv")
    Path("survey/reviews.csv").write_text(
        "path,start,end,label,decision,detected\n"
        f"marsh/20240501_235950.wav,{second['start']},{second['end']},-low,reject,low\n"
    )
    save("events.csv", [second, *others, others[0]])
    monkeypatch.chdir(shutil.copytree(tmp_path / "project", tmp_path / "moved"))
    os.rename(tmp_path / "project/survey", tmp_path / "gone")
    assert lows(earmark.summarize("events.csv"))[0] == ("marsh", "2024-05-01", "10")
    assert {Path(row["path"]).parts[-4] for row in rows(earmark.sample("events.csv", "s"))} == {
        "moved"
    }


def test_a_job_that_was_run_on_windows():
    journal = Path(".events.csv.earmark.journal")

    def on_windows(path):
        return json.dumps(str(PureWindowsPath("D:/work", Path(path[1]).relative_to(Path.cwd()))))

    here = re.escape(Path.cwd().as_posix())
    journal.write_text(changed := re.sub(f'"({here}[^"]*)"', on_windows, journal.read_text()))
    save(
        "events.csv", [row | {"path": row["path"].replace("/", "\\")} for row in rows("events.csv")]
    )
    assert "D:" in changed
    assert lows(earmark.summarize("events.csv")) == BY_NIGHT


def test_a_copied_table_needs_its_recordings_for_the_effort(cli):
    shutil.copy("events.csv", "copy.csv")
    status, _, message = cli("summarize", "copy.csv")
    assert (status, "--recordings" in message) == (2, True)
    measured = earmark.summarize("copy.csv", recordings="survey").counts("site,hour")
    noted = earmark.summarize("events.csv").counts("site,hour")
    assert measured == [row for row in noted if row["label"] == "low"]
    assert "not among" in cli("summarize", "copy.csv", "--recordings", "survey/wood")[2]
    Path("copy.csv").write_text("")
    assert "need the columns" in cli("summarize", "copy.csv", "--recordings", "survey")[2]


def test_an_unfinished_job_is_not_taken_for_a_survey(cli):
    journal = Path(".events.csv.earmark.journal")
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    assert "has not finished" in cli("summarize", "events.csv")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("summarize events.csv --by week", "not by 'week'"),
        ("summarize events.csv --timezone Mars/Olympus", "not a time zone"),
        ("summarize events.csv --site folder2", "has no folder2"),
        ("summarize events.csv --classes lwo", "no class 'lwo'"),
        ("summarize events.csv --threshold 80", "at most 1"),
        ("summarize events.csv --occasion date", "need a folder"),
        ("summarize events.csv -o x.xlsx", "not written as .xlsx"),
        ("summarize events.csv -o events.csv --overwrite", "is an input"),
        ("validate events.csv --precision 90", "such as 0.9"),
        ("sample events.csv -o survey/check", "taken for recordings"),
    ],
)
def test_a_wrong_request_gets_its_cause(cli, arguments, cause):
    status, _, message = cli(*arguments.split())
    assert (status, cause in message) == (2, True)


def test_tables_need_only_the_base_install():
    script = (
        "import sys, earmark; print(earmark.summarize('events.csv', 'n.csv')); earmark.validate;"
        "assert not {'torch', 'scipy', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    paths = os.pathsep.join([str(Path(earmark.__file__).parent.parent), *sys.path])
    shown = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths}
    )
    assert b"marsh  low        12" in shown
