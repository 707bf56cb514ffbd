"""What users stored in format version 1 keeps opening. Never remake the files in `v1`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sounds import PITCHES, class_folders, noise, recording, sound, with_chunk, write

import earmark
from earmark.datasets.load import load_data
from earmark.outputs.owner import OutputOwner
from earmark.server.decisions import Decisions

STORED = Path(__file__).with_name("v1")
NIGHT = recording(6, [(1, 2, "low"), (4, 5, "high")])


def test_the_model_gives_the_answers_that_it_gave():
    model = earmark.load(STORED / "run")
    answers = [model.predict(sound(label, 77), 16000) for label in PITCHES]
    assert [answer.label for answer in answers] == list(PITCHES)
    assert [a.confidence for a in answers] == pytest.approx([0.9725, 0.9754, 0.9836], abs=1e-3)
    assert [event.label for event in model.detect(NIGHT, 16000)] == ["low", "high"]


@pytest.mark.parametrize("name", ["run", "run-with-noise-limits"])
def test_the_weights_load_whole_and_answer_as_the_model_file(name):
    stored = json.loads((STORED / name / "settings.json").read_text())
    network = earmark.create_model("compact", 3, stored["front_end"] | stored["architecture"])
    network.load_state_dict(load_file(STORED / name / "weights.safetensors"))
    audio = np.stack([*(sound(label, 77) for label in PITCHES), noise(0.5)])[:, None]
    (expected,) = earmark.load(STORED / name).session.run(audio, ["logits"])
    np.testing.assert_allclose(
        network.eval()(torch.from_numpy(audio)).detach(), expected, atol=1e-4
    )


def test_the_model_hears_time_expanded_files_as_it_learned_them(tmp_path):
    path = with_chunk(write(tmp_path / "a.wav", sound("mid", 77)), b"guan", b"TE: 10\n")
    assert earmark.load(STORED / "run").predict(path).label == "mid"


def test_the_run_folder_still_leads_to_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "clips")
    exported = earmark.export(STORED / "run", "small.onnx", int8=True)
    assert (exported.clips, exported.seen_clips, exported.accuracy_after) == (30, 30, 1)


def test_the_review_opens_and_labels_its_recording(tmp_path):
    table = Path(shutil.copy(STORED / "reviews.csv", tmp_path))
    write(tmp_path / "night.wav", NIGHT)
    with OutputOwner() as owner:
        rows = Decisions(table, None, owner).all().values()
    assert [row["label"] for row in rows] == ["low", "-high"]
    data = [class_folders(tmp_path / "clips", clips=1), table]
    clips = load_data(data, earmark.DataOptions()).dataset.clips
    reviewed = {(c.labels, c.negatives) for c in clips if c.path.name == "night.wav"}
    assert reviewed == {(("low",), None), ((), ("high",))}
