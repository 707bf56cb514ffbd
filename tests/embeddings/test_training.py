import json

import numpy as np
import onnx
import pytest
import torch
from published import tiny_ast, tiny_whisper
from safetensors.torch import load_file
from sounds import PITCHES, class_folders, noise, recording, sound, write
from torch import nn

import earmark
from earmark.embeddings.hugging_face import load_transformer
from earmark.estimators.fine_tuning import FineTuningTrainer
from earmark.inference.session import OnnxSession
from earmark.nn.logmel import LogMel
from earmark.onnx_export.convert import export_by_tracing
from earmark.training import loop


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    tiny_whisper(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.fixture(scope="module")
def trained(whisper, clips, tmp_path_factory):
    return earmark.train(clips, tmp_path_factory.mktemp("run"), backbone=whisper, folds=2)


def hears_the_classes(model):
    return [model.predict(sound(label, 77), 16000).label for label in PITCHES] == list(PITCHES)


def test_the_model_is_one_calibrated_file_that_works_in_every_command(trained, tmp_path, cli):
    model = earmark.load(trained)
    assert trained.accuracy > 0.9
    assert hears_the_classes(model)
    assert model.info.calibration.thresholds
    for nothing in (np.zeros(8000), noise(0.5, 5), noise(0.5, 6, level=0.003)):
        assert model.predict(nothing, 16000).label == "unknown"
    night = write(tmp_path / "night.wav", recording(6, [(1, 2, "low"), (4, 5, "high")]))
    assert [event.label for event in model.detect(night)] == ["low", "high"]
    new = class_folders(tmp_path / "new", clips=2, seed=3)
    for command in (
        ["evaluate", trained.folder, new],
        ["embed", new, "-m", trained.folder, "-o", tmp_path / "new.npy"],
        ["explain", night, "-m", trained.folder, "-o", tmp_path / "why.png"],
        ["export", trained.folder, new, "--int8", "-o", tmp_path / "small.onnx"],
    ):
        assert cli(*command)[0] == 0
    assert hears_the_classes(earmark.load(tmp_path / "small.onnx"))


def test_the_reported_answers_are_those_of_the_saved_file(whisper, clips, tmp_path):
    run = earmark.train(clips, tmp_path, backbone=whisper, folds=2, test_fold=1)
    rows = np.genfromtxt(tmp_path / "predictions.csv", None, delimiter=",", names=True)
    answers = list(earmark.load(run).predict_files(rows["path"].tolist()))
    assert [answer.confidence for answer in answers] == pytest.approx(rows["confidence"], abs=1e-3)


def test_a_second_run_embeds_nothing_again(trained, whisper, clips, tmp_path, monkeypatch):
    def run(self, audio, outputs, original=OnnxSession.run):
        assert audio.ndim == 2, "the encoder was run"
        return original(self, audio, outputs)

    monkeypatch.setattr(OnnxSession, "run", run)
    again = earmark.crossval(clips, tmp_path, backbone=whisper, folds=2)
    assert again.accuracy == pytest.approx(trained.accuracy)


def test_backbones_and_networks_are_compared(whisper, clips, tmp_path, cli):
    tiny_ast(tmp_path / "ast")
    chosen = ["--model", "compact", "--backbone", whisper, "--backbone", tmp_path / "ast"]
    short = ["--epochs", 1, "--folds", 2, "--effort", "quick"]
    assert cli("crossval", clips, "-o", tmp_path / "run", *chosen, *short)[0] == 0
    models = json.loads((tmp_path / "run/metrics.json").read_text())["models"]
    assert list(models) == ["compact", whisper.name, "ast"]
    assert models["ast"]["accuracy"] > 0.7


def test_one_class_against_background_from_long_clips(whisper, tmp_path):
    for seed in range(4):
        write(tmp_path / f"data/low/{seed}.wav", sound("low", seed, seconds=12))
        write(tmp_path / f"data/background/{seed}.wav", sound("high", 10 + seed, seconds=12))
    options = earmark.DataOptions(window_s=0.5)
    run = earmark.train(
        tmp_path / "data",
        tmp_path / "run",
        backbone=whisper,
        options=options,
        folds=2,
        effort="quick",
    )
    answers = [earmark.load(run).predict(sound(one, 2), 16000).label for one in ("low", "high")]
    assert answers == ["low", "unknown"]


def test_fine_tuning_changes_only_the_last_block_and_resumes(whisper, clips, tmp_path, monkeypatch):
    def train(out):
        settings = {"tuned_layers": 1, "fill_to": 0, "learning_rate": 1e-3}
        options = {"fine_tune": True, "folds": 2, "test_fold": 1, "settings": settings}
        return earmark.train(clips, tmp_path / out, backbone=whisper, **options)

    def interrupted(self, step, original=FineTuningTrainer.step):
        if step == 2:
            raise KeyboardInterrupt
        return original(self, step)

    whole = train("whole")
    assert hears_the_classes(earmark.load(whole))
    tuned = load_file(tmp_path / "whole/weights.safetensors")
    to_device = [
        not torch.equal(block.widen.weight, tuned[f"net.blocks.{number}.widen.weight"])
        for number, block in enumerate(load_transformer(whisper, 0).blocks)
    ]
    assert to_device == [False, True]
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with monkeypatch.context() as patch:
        patch.setattr(FineTuningTrainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("resumed")
    assert earmark.load(train("resumed")).content == earmark.load(whole).content


class Frames(nn.Module):
    """As YAMNet: one waveform with no batch in, and a row for each frame out."""

    def __init__(self):
        super().__init__()
        self.log_mel = LogMel(16000, 256, 128, 20)

    def forward(self, audio):
        frames = self.log_mel(audio).transpose(-1, -2)
        return frames.amax(-1), frames


def foreign(path, shape, outputs=("scores", "embeddings"), opset=17, **metadata):
    model = onnx.load_from_string(export_by_tracing(Frames(), torch.zeros(shape), list(outputs)))
    model = onnx.version_converter.convert_version(model, opset)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("shape", "opset"), [((8000,), 17), ((1, 6000), 21), ((1, 1, 8000), 17)])
def test_any_onnx_model_of_a_waveform(clips, tmp_path, shape, opset):
    path = foreign(tmp_path / "other.onnx", shape, opset=opset, sample_rate="16000")
    model = earmark.load(earmark.train(clips, tmp_path / "run", backbone=path, folds=2))
    assert hears_the_classes(model)
    assert model.info.window == shape[-1]


def test_an_earmark_model_is_a_backbone_too(run, clips, tmp_path):
    again = earmark.train(clips, tmp_path, backbone=run.folder / "model.onnx", folds=2)
    assert hears_the_classes(earmark.load(again))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--backbone", "wisper"], "There is no backbone 'wisper'"),
        (["--backbone", "./typo"], "There is no backbone"),
        (["--backbone", "bare.onnx"], "--set sample_rate"),
        (["--backbone", "bare.onnx", "--set", "sample_rate=16000"], "Its outputs: a, b"),
        (["--backbone", "bare.onnx:b", "--set", "sample_rate=4000"], "hears up to 2000 Hz"),
        (["--backbone", "bare.onnx", "--fine-tune"], "cannot be fine-tuned"),
        (["--backbone", "bare.onnx", "--epochs", "3"], "no setting 'epochs'"),
        (["--backbone", "bare.onnx", "--model", "compact"], "a model or a backbone"),
        (["--backbone", "text.onnx"], "not an ONNX model"),
        (["--backbone", "."], "holds no config.json"),
        (["--backbone", ".", "--set", "peak=0.5"], "only for an ONNX"),
        (["--fine-tune"], "needs a --backbone"),
    ],
)
def test_a_wrong_request_names_its_cause(clips, tmp_path, monkeypatch, cli, arguments, cause):
    monkeypatch.chdir(tmp_path)
    foreign(tmp_path / "bare.onnx", (1, 8000), outputs="ab")
    (tmp_path / "text.onnx").write_text("no model")
    status, _, messages = cli("train", clips, "-o", "run", *arguments)
    assert status != 0
    assert cause in " ".join(messages.split())


def test_two_clips_a_class_give_a_model_a_wide_interval_and_advice(whisper, tmp_path):
    data = class_folders(tmp_path / "data", clips=2)
    few = earmark.train(data, tmp_path / "run", backbone=whisper)
    assert hears_the_classes(earmark.load(few))
    assert few.metrics["accuracy_interval"][0] < 0.65
    assert "A typical class has 2 sources" in str(few)
    assert "--backbone" not in str(few)
