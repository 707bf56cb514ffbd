import csv
import io
import os
import shutil
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest
from sounds import class_folders, noise, recording, sound, tone, write

import earmark
from earmark.datasets.clips import Clip
from earmark.files import cache_folder
from earmark.retrieval import store
from earmark.retrieval.encoder import BuiltinEncoder
from earmark.retrieval.examples import example_rows
from earmark.retrieval.query import cosines, fit_queries
from earmark.workflows.search import RecordingSet

PLACED = {
    "a.wav": [(3, 4, "low"), (12, 13, "high")],
    "b.flac": [(7, 8, "high"), (15, 16, "mid")],
    "20240501_043000.wav": [(5, 6, "mid"), (10, 11, "low")],
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for seed, (name, placed) in enumerate(PLACED.items()):
        write(tmp_path / "site" / name, recording(20, placed, seed))
    write(tmp_path / "high.wav", sound("high", 99, 1.0))
    return tmp_path / "site"


@pytest.fixture
def encoded(monkeypatch):
    """The names of the recordings that have been encoded."""
    names, original = [], store._StoreTask.__call__

    def noting(self, session, recording, parts):
        names.append(os.path.basename(recording.name))
        return original(self, session, recording, parts)

    monkeypatch.setattr(store._StoreTask, "__call__", noting)
    return names


def heard(path, start, end):
    placed = PLACED[os.path.basename(path)]
    return next((label for first, last, label in placed if first < end and start < last), None)


def heard_in(found):
    return [heard(match.path, match.start, match.end) for match in found.matches]


def test_a_file_finds_its_like_first(site):
    found = earmark.search("high.wav", "site", top=4)
    assert heard_in(found)[:2] == ["high", "high"]
    assert "high" not in heard_in(found)[2:]
    confidences = [match.confidence for match in found.matches]
    assert confidences == sorted(confidences, reverse=True)
    assert {match.label for match in found.matches} == {"high"}
    assert (found.recordings, found.hours) == (3, pytest.approx(1 / 60))


def test_a_stretch_is_not_its_own_match_and_a_match_has_its_clock_time(site):
    (match,) = earmark.search("site/a.wav@3-4", "site", top=1, label="hum").matches
    assert (match.path, match.label) == (os.path.join("site", "20240501_043000.wav"), "hum")
    assert abs((match.time - datetime(2024, 5, 1, 4, 30, 10)).total_seconds()) < 1


@pytest.mark.parametrize("own_model", [False, True])
def test_labelled_data_gives_a_ranking_for_each_class(site, tmp_path, own_model, request):
    examples = class_folders(tmp_path / "examples", clips=3, seconds=1.0)
    model = request.getfixturevalue("run") if own_model else None
    found = earmark.search(examples, site, top=2, model=model)
    assert [match.label for match in found.matches] == heard_in(found)
    assert len(found.matches) == 6


@pytest.mark.parametrize("length_s", [30, 300])  # Only the second has more rows than components.
def test_unlike_ranks_faults_above_a_rare_normal_sound(site, tmp_path, length_s):
    def machine(seed, seconds, *others):
        audio = tone(300, seconds, level=0.1) + noise(seconds, seed, level=0.02)
        for start, extra in others:
            audio[16000 * start :][: len(extra)] += extra
        return audio

    beep = tone(2000, 1)
    write(tmp_path / "normal/day.wav", machine(0, 400, (200, beep)))
    write(tmp_path / "now/a.wav", machine(1, length_s, (5, beep), (20, tone(5000, 1, level=0.05))))
    write(tmp_path / "now/b.wav", machine(2, length_s, (10, noise(1, 3, level=0.2)), (25, beep)))
    found = earmark.search("normal", "now", unlike=True, top=2)
    places = sorted((os.path.basename(m.path), m.start, m.label) for m in found.matches)
    near = [pytest.approx(second, abs=1) for second in (20, 10)]
    assert places == [("a.wav", near[0], "unlike"), ("b.wav", near[1], "unlike")]
    assert all(match.confidence > 0.6 for match in found.matches)


def test_only_new_changed_and_damaged_recordings_are_encoded(site, encoded):
    first = earmark.search("high.wav", "site")
    assert earmark.search("high.wav", "site") == first
    earmark.search("high.wav", "site/a.wav")
    assert sorted(encoded) == sorted(PLACED)
    encoded.clear()
    write(site / "a.wav", recording(9, [(2, 3, "high")]))
    write(site / "new/c.wav", recording(5, [(1, 2, "high")], 7))
    (site / "b.flac").unlink()
    found = earmark.search("high.wav", "site", top=2)
    assert sorted(encoded) == ["a.wav", "c.wav"]
    assert sorted(os.path.basename(match.path) for match in found.matches) == ["a.wav", "c.wav"]
    for file in cache_folder().rglob("*.rows"):
        file.write_bytes(file.read_bytes()[:-7])
    assert earmark.search("high.wav", "site", top=2) == found


def test_a_small_arrival_keeps_the_other_recordings_scores(site):
    before = earmark.search("high.wav", "site", top=2).matches
    write(site / "0.wav", recording(4, [(1, 2, "high")], 5))
    after = earmark.search("high.wav", "site", top=3).matches
    assert [match for match in after if not match.path.endswith("0.wav")] == before
    assert len(list(cache_folder().rglob("index-*/*"))) == 1


def test_an_interrupted_search_resumes(site, encoded, monkeypatch):
    def interrupt(self, outcome):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RecordingSet, "_note", interrupt)
        with pytest.raises(KeyboardInterrupt):
            earmark.search("high.wav", "site", threads=1)
    assert len(encoded) == 1
    assert earmark.search("high.wav", "site", threads=1).recordings == len(encoded) == 3


def test_each_channel_has_rows_of_its_own(site, tmp_path):
    channels = [recording(12, [(start, start + 1, "high")], start) for start in (2, 8)]
    write(tmp_path / "stereo.wav", np.stack(channels, axis=1))
    for channel, start in ((1, 2), (2, 8)):
        options = earmark.DataOptions(channel=channel)
        (match,) = earmark.search("high.wav", "stereo.wav", top=1, options=options).matches
        assert match.start == pytest.approx(start, abs=1)


def test_the_command_writes_detect_s_formats_and_names_a_bad_file(site, cli):
    (site / "broken.wav").write_bytes(b"?" * 99)
    files = sorted(site.iterdir())
    status, printed, messages = cli("search", "high.wav", "--in", *files, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert (status, list(rows[0])) == (1, ["path", "start", "end", "label", "confidence", "time"])
    assert heard(rows[0]["path"], float(rows[0]["start"]), float(rows[0]["end"])) == "high"
    assert "broken.wav: empty, damaged" in messages
    assert "of 3 recordings" in messages
    command = (
        "search",
        "high.wav",
        "--in",
        "site/a.wav",
        "site/b.flac",
        "--top",
        2,
        "-o",
        "found.txt",
    )
    assert cli(*command)[0] == 0
    table = csv.DictReader(io.StringIO((site.parent / "found.txt").read_text()), delimiter="\t")
    starts = [float(row["Begin Time (s)"]) for row in table]
    assert (len(starts), starts) == (2, sorted(starts))
    assert "already exists" in cli(*command)[2]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["none.wav"], 1, "no such file"),
        (["high.wav@1:00-1:02"], 1, "FILE@12.5-14"),
        (["high.wav@2-1"], 2, "the end must come after"),
        (["high.wav@30-31"], 1, "starts after the end"),
        (["site/a.wav@30-31"], 1, "starts after the end"),
        (["silent.wav"], 1, "only silence"),
        (["high.wav", "--top", 0], 2, "--top is from 1"),
        (["high.wav", "--rate", 5], 2, "--rate is a sample rate"),
        (["high.wav", "--unlike"], 2, "of normal sound"),
        (["high.wav", "--band", "20-500"], 2, "--rate"),
        (["high.wav", "--format", "audacity"], 2, "for one recording"),
        (["high.wav", "-o", "site/a.wav", "--overwrite"], 2, "not written as .wav"),
    ],
)
def test_a_faulty_request_gets_one_line(site, cli, arguments, status, message):
    write(site.parent / "silent.wav", np.zeros(8000))
    found = cli("search", *arguments, "--in", "site")
    assert (found[0], found[1]) == (status, "")
    assert message in found[2].splitlines()[-1]


def test_a_silent_recording_can_be_searched(site, tmp_path):
    write(tmp_path / "quiet.wav", np.zeros(48000))
    found = earmark.search("high.wav", "quiet.wav")
    assert (found.matches, found.recordings) == ([], 1)


def test_search_needs_no_torch(site):
    code = (
        "import sys, earmark; earmark.search('high.wav', 'site');"
        "assert not {'torch', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_few_examples_and_unlabelled_recordings_give_an_ordinary_model(site, tmp_path, cli):
    examples = class_folders(tmp_path / "examples", clips=3, labels=["high"], seconds=1.0)
    status, printed, _ = cli("train", examples, "--unlabelled", site, "-o", "run")
    assert (status, "No independent score" in printed) == (0, True)
    shutil.rmtree(cache_folder())
    model = earmark.load("run")
    audio = recording(20, [(4, 5, "high"), (9, 10, "low"), (14, 15, "high")], 50)
    events = [(event.label, event.start, event.end) for event in model.detect(audio, 16000)]
    near = [pytest.approx(second, abs=1.2) for second in (4, 5, 14, 15)]
    assert events == [("high", *near[:2]), ("high", *near[2:])]
    assert model.predict("high.wav").label == "high"
    assert model.predict(noise(3, 8, level=0.01), 16000).label == "unknown"
    assert model.embed("high.wav").vectors.ndim == 2
    assert (
        "would have no effect"
        in cli("train", examples, "--unlabelled", site, "-o", "b", "--epochs", 3)[2]
    )


def test_the_saved_model_scores_as_the_index_does(site):
    model = earmark.load(earmark.train("site/a.wav@12-13", "run", unlabelled="site"))
    index = RecordingSet("site").indexed(BuiltinEncoder(16000, 1), None)
    clips = [Clip(site / "a.wav", ("a",), None, 12, 13)]
    (query,) = fit_queries(clips, example_rows(clips, index), index)
    rows = index.rows.read(*index.span(index.number_of[str(site / "b.flac")], 0, None))
    (logits,) = model.session.run(recording(20, PLACED["b.flac"], 1)[None, None], ["step_logits"])
    scores = logits[0] * query.deviation + query.threshold
    assert scores == pytest.approx(cosines(rows, query.direction[:, None]), abs=0.03)
