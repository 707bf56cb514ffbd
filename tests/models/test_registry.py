import contextlib

import numpy as np
import pytest
import torch
from sounds import PITCHES, RATE, class_folders, noise, sound, write

import earmark
from earmark.models.catalogue import SUMMARIES
from earmark.models.registry import SPECS, default_config
from earmark.models.spec import AudioStats
from earmark.training import trainer
from earmark.training.features import Features
from earmark.training.hardware import Hardware
from earmark.training.training_set import TrainingSet


def test_the_catalogue_lists_the_registry():
    assert list(SUMMARIES) == ["base", "detector", *SPECS]


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    root = tmp_path_factory.mktemp("stereo")
    for split, seeds in (("train", range(8)), ("val", [8]), ("test", range(10, 14))):
        for offset, label in enumerate(PITCHES):
            for seed in seeds:
                left = sound(label, 100 * offset + seed, seconds=0.25)
                write(root / split / label / f"{seed}.wav", np.stack([left, 0.5 * left], axis=1))
    return root


@pytest.mark.parametrize("name", SPECS)
def test_every_model_learns_exports_and_predicts(name, stereo, tmp_path):
    quick = {"batch_size": 12, "learning_rate": 3e-3}
    run = earmark.train(stereo, tmp_path, model=name, epochs=25, settings=quick)
    assert run.accuracy >= 0.9
    model = earmark.load(run)
    assert model.info.channels == (2 if name.startswith("subspectral") else 1)
    for samples in (noise(0.01), noise(1.3), np.zeros(RATE, "f4")):
        assert np.isfinite(list(model.predict(samples, RATE).scores.values())).all()


@pytest.mark.parametrize("name", ["compact", "capsule-gmm-lstm", "subspectral-gaussian"])
def test_a_step_stays_on_its_device_and_reads_nothing_back(name, monkeypatch):
    """The meta device holds no values, so waiting for one fails, as does a stray CPU tensor."""
    monkeypatch.setattr(trainer, "seed_dropout", lambda *_: None)
    monkeypatch.setattr(trainer, "_optimizers", lambda *_: [])
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    config = default_config(name, {"window_s": 0.1})
    front, targets = config.front_end, np.eye(3, 2, dtype="i1")
    frames = noise(1)[: 30 * front.channels * front.bands].reshape(30, front.channels, -1)
    training_set = TrainingSet(Features(frames, np.arange(4) * 10), np.arange(3), targets, True, 0)
    assert (
        trainer.Trainer(config, training_set, Hardware(torch.device("meta"), torch.float))
        .step(0)
        .is_meta
    )


@pytest.mark.parametrize("name", SPECS)
def test_every_model_is_a_plain_torch_module_that_runs_in_bfloat16(name):
    net = earmark.create_model(name, num_classes=7, settings={"window_s": 0.2})
    front = net.front_end
    with torch.autocast("cpu", torch.bfloat16):
        logits = net(torch.randn(2, front.channels, front.window))
    logits.float().square().sum().backward()
    assert logits.shape == (2, 7)
    assert all(p.grad.isfinite().all() for p in net.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    ("name", "features", "parameters"),
    [("dcase2018", (1, 40, 501), 116_118), ("subspectral", (2, 40, 501), 331_560)],
)
def test_the_scene_networks_have_the_published_sizes(name, features, parameters):
    net = earmark.create_model(name, num_classes=10)
    assert net.log_mel(torch.zeros(net.front_end.channels, 480_000)).shape == features
    assert sum(weight.numel() for weight in net.parameters()) == parameters


def test_the_capsule_network_has_the_published_sizes():
    net = earmark.create_model("capsule-gmm-lstm", num_classes=10)
    assert net.log_mel(torch.zeros(net.front_end.window)).shape == (128, 257)
    assert [len(m.seeds) for m in net.modules() if hasattr(m, "seeds")] == [512, 128, 128]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"widht": 3}, "no setting 'widht'"),
        ({"width": "wide"}, "whole number"),
        ({"dropout": "nan"}, "number from"),
        ({"schedule": "cosine"}, "one of"),
        ({"high_hz": 9000}, "does not fit"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(earmark.UsageError, match=cause):
        earmark.create_model("compact", 2, settings)


def test_a_users_recurrent_network_is_saved_without_source_paths(stereo, tmp_path):
    class Recurrent(torch.nn.Module):
        def __init__(self, classes, bands):
            super().__init__()
            self.lstm, self.head = (
                torch.nn.LSTM(bands, 8, batch_first=True),
                torch.nn.Linear(8, classes),
            )

        def forward(self, features):
            embedding = self.lstm(features[:, 0, :, ::10].transpose(1, 2))[0].mean(1)
            return self.head(embedding), embedding

    run = earmark.train(
        stereo, tmp_path, model=Recurrent, epochs=80, settings={"learning_rate": 0.03}
    )
    assert run.accuracy >= 0.9
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()


def test_a_network_that_cannot_be_exported_fails_before_training(tmp_path, capsys):
    class Random(torch.nn.Linear):
        def forward(self, features):
            return super().forward(features.mean((1, 3))) + torch.rand(len(features), 3)

    clips = class_folders(tmp_path / "clips", clips=2)
    with pytest.raises(earmark.EarmarkError, match="export"):
        earmark.train(clips, tmp_path / "run", model=lambda classes, bands: Random(bands, classes))
    assert "fitted" not in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", SPECS)
def test_effort_orders_the_schedules_and_yields_to_settings(name):
    specs = [SPECS[name].at_effort(effort) for effort in ("quick", "normal", "high")]
    quick, normal, high = (spec.config(AudioStats(), {}).recipe.epochs for spec in specs)
    assert quick < normal < high
    assert specs[1] == SPECS[name]
    assert specs[2].config(AudioStats(), {"epochs": 2}).recipe.epochs == 2
