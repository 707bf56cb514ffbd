"""What users stored in format version 1 keeps opening. Never remake the files in `v1`."""

import shutil
from pathlib import Path

import pytest
from sounds import PITCHES, class_folders, recording, sound, write

import earmark
from earmark.data.load import load_data
from earmark.server.decisions import Decisions

STORED = Path(__file__).with_name("v1")
NIGHT = recording(6, [(1, 2, "low"), (4, 5, "high")])


def test_the_model_gives_the_answers_that_it_gave():
    model = earmark.load(STORED / "run")
    answers = [model.predict(sound(label, 77), 16000) for label in PITCHES]
    assert [answer.label for answer in answers] == list(PITCHES)
    assert [a.confidence for a in answers] == pytest.approx([0.9725, 0.9754, 0.9836], abs=1e-3)
    assert [event.label for event in model.detect(NIGHT, 16000)] == ["low", "high"]


def test_the_run_folder_still_leads_to_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "clips")
    exported = earmark.export(STORED / "run", "small.onnx", int8=True)
    assert (exported.clips, exported.seen_clips, exported.accuracy_after) == (30, 30, 1)


def test_the_review_opens_and_labels_its_recording(tmp_path):
    table = Path(shutil.copy(STORED / "reviews.csv", tmp_path))
    write(tmp_path / "night.wav", NIGHT)
    assert [row["label"] for row in Decisions(table, None).all().values()] == ["low", "-high"]
    data = [class_folders(tmp_path / "clips", clips=1), table]
    clips = load_data(data, earmark.DataOptions()).dataset.clips
    reviewed = {(c.labels, c.negatives) for c in clips if c.path.name == "night.wav"}
    assert reviewed == {(("low",), None), ((), ("high",))}
