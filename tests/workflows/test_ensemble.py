import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from published import tiny_whisper
from safetensors.torch import load_file
from sounds import PITCHES, TINY, recording, sound

import earmark
from earmark.models.registry import SPECS
from earmark.models.settings import changed
from earmark.models.spec import AudioStats
from earmark.onnx_export.convert import window_spec_of
from earmark.training import loop
from earmark.training.trainer import Trainer

HIGH = {"effort": "high", "folds": 2, "test_fold": 1}


@pytest.fixture(scope="module")
def committee(clips, tmp_path_factory):
    return earmark.train(clips, tmp_path_factory.mktemp("run"), epochs=30, settings=TINY, **HIGH)


def reported_and_saved_confidences(run):
    rows = np.genfromtxt(run.folder / "predictions.csv", None, delimiter=",", names=True)
    answers = earmark.load(run).predict_files(rows["path"].tolist())
    return rows["confidence"], [answer.confidence for answer in answers]


def test_the_file_gives_the_mean_of_its_members(committee):
    settings = json.loads((committee.folder / "settings.json").read_text())
    weights, members = load_file(committee.folder / "weights.safetensors"), []
    audio = sound("low", 5, seconds=settings["front_end"]["window_s"]).astype("f4")[None, None]
    for number, own in enumerate([settings, *settings["averaged_with"]], 1):
        net = earmark.create_model("compact", 3, own["front_end"] | own["architecture"])
        prefix = f"member{number}."
        net.load_state_dict({k.removeprefix(prefix): v for k, v in weights.items() if prefix in k})
        members.append(net.eval().all_outputs(torch.from_numpy(audio)))
    names = ["logits", "window_logits", "step_logits"]
    for name, found in zip(names, earmark.load(committee).session.run(audio, names), strict=True):
        votes = np.stack([member[name].detach() for member in members])
        assert np.ptp(votes, axis=0).max() > 0.1
        assert found == pytest.approx(votes.mean(0), abs=0.003)


def test_it_is_scored_as_saved_and_detects(committee):
    reported, saved = reported_and_saved_confidences(committee)
    assert saved == pytest.approx(reported, abs=1e-3)
    night = recording(6, [(1, 2, "low"), (4, 5, "high")])
    found = earmark.load(committee).detect(night, 16000)
    assert [event.label for event in found] == ["low", "high"]


@pytest.mark.parametrize("rate", [2000, 8000, 22050, 32000, 250000])
@pytest.mark.parametrize("window_s", [0.25, 1.33, 4.0])
def test_the_members_take_the_same_steps(rate, window_s):
    spec = SPECS["compact"].at_effort("high")
    config = spec.config(AudioStats(rate, window_s), {"width": 2})
    nets = [variant(config).build(2).eval() for variant in spec.members]
    audio = torch.randn(1, 1, config.front_end.window + 4321)
    shapes = [{name: x.shape for name, x in net.all_outputs(audio).items()} for net in nets]
    assert shapes[0] == shapes[1]
    assert window_spec_of(nets[0]).hop == window_spec_of(nets[1]).hop


def test_it_resumes_inside_its_second_member(clips, tmp_path, monkeypatch):
    def train(out):
        earmark.train(clips, tmp_path / out, epochs=3, settings=TINY, **HIGH)
        return (tmp_path / out / "model.onnx").read_bytes()

    def interrupted(self, step, original=Trainer.step):
        if step == 1 and self._training_set.seed:
            raise KeyboardInterrupt
        return original(self, step)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("resumed")
    assert train("resumed") == train("undisturbed")


def test_a_backbone_is_joined_by_the_default_network(clips, tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.estimators.choose.find_spec", short)
    tiny_whisper(tmp_path / "whisper")
    run = earmark.train(clips, tmp_path / "run", backbone=tmp_path / "whisper", **HIGH)
    reported, saved = reported_and_saved_confidences(run)
    assert saved == pytest.approx(reported, abs=1e-3)
    assert "member2.network.head.1.weight" in load_file(run.folder / "weights.safetensors")
    model = earmark.load(run)
    assert [model.predict(sound(label, 77), 16000).label for label in PITCHES] == list(PITCHES)


def short(name):
    spec = SPECS[name]
    return replace(
        spec,
        architecture=changed(spec.architecture, TINY),
        recipe=changed(spec.recipe, {**TINY, "min_steps": 0}),
    )
