"""Small graphs with the habits of published ONNX models."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from sounds import PITCHES, noise, sound, write
from torch import nn

import earmark
from earmark.embeddings.load import open_encoder
from earmark.embeddings.spec import TransferSettings, find_backbone
from earmark.nn.logmel import LogMel
from earmark.onnx_export.convert import export_by_tracing

SIZE = 4000
AUDIO = noise(SIZE / 16000)
WEIGHTS = np.random.default_rng(0).standard_normal((SIZE, 3), np.float32)


@pytest.fixture
def opened(tmp_path):
    def open_(nodes, outputs, shape=("batch", SIZE), opset=17, output="", rate=16000, **settings):
        constants = {"weights": WEIGHTS, "bias": np.ones(3, "f4"), "yes": np.array(True)}
        graph = helper.make_graph(
            nodes,
            "model",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            list(map(floats, outputs)),
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        opsets = [helper.make_opsetid("", opset)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "m.onnx")
        spec = find_backbone(f"{tmp_path / 'm.onnx'}{output}", fine_tune=False)
        return open_encoder(spec, TransferSettings(sample_rate=rate, **settings), 1.0)

    return open_


def floats(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


def embedded(encoder, samples=AUDIO):
    """The mean over frames, which is the first half of an embedding."""
    return np.split(encoder.embed(samples[None, None])[0], 2)[0]


@pytest.mark.parametrize("opset", [13, 17])
def test_nodes_may_come_in_any_order(opened, opset):
    inner = [node("Neg", ["same"], ["minus"]), node("Identity", ["size"], ["same"])]
    branch = helper.make_graph(inner, "branch", [], [floats("minus")])
    nodes = [
        node("Neg", ["chosen"], ["embedding"]),
        node("If", ["yes"], ["chosen"], then_branch=branch, else_branch=branch),
        node("Abs", ["x"], ["size"]),
    ]
    np.testing.assert_allclose(embedded(opened(nodes, ["embedding"], opset=opset)), abs(AUDIO))


GEMM = [node("Gemm", ["hidden", "weights", "bias"], ["sums"])]
MATMUL = [node("MatMul", ["hidden", "weights"], ["p"]), node("Add", ["bias", "p"], ["sums"])]


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize(
    ("linear", "last", "name"),
    [(GEMM, "Sigmoid", "logits"), (MATMUL, "Softmax", "output"), (GEMM, "Identity", "logits")],
)
def test_a_classifier_gives_what_its_last_layer_takes(opened, linear, last, name, opset):
    nodes = [node("Abs", ["x"], ["hidden"]), *linear, node(last, ["sums"], [name])]
    np.testing.assert_allclose(embedded(opened(nodes, [name], opset=opset)), abs(AUDIO))
    for asked in (name, "sums"):
        assert len(embedded(opened(nodes, [name], opset=opset, output=f":{asked}"))) == 3


def test_a_last_linear_layer_alone_does_not_make_a_classifier(opened):
    assert len(embedded(opened([node("Abs", ["x"], ["hidden"]), *GEMM], ["sums"]))) == 3


def test_probabilities_from_no_linear_layer_are_refused(opened):
    with pytest.raises(earmark.UsageError, match="class scores"):
        opened([node("Sigmoid", ["x"], ["output"])], ["output"])


@pytest.mark.parametrize(
    "shape", [("batch", "frames", 64), ("batch", 64, "frames"), ("frames", 128), (1, "frames", 513)]
)
def test_a_model_of_spectrograms_is_refused(opened, shape):
    with pytest.raises(earmark.UsageError, match="not a spectrogram"):
        opened([node("Abs", ["x"], ["embedding"])], ["embedding"], shape)


def test_perch_gets_its_rate_its_peak_and_its_embedding(opened):
    others = ["spatial_embedding", "spectrogram", "label"]
    nodes = [node("Identity", ["x"], ["embedding"]), *(node("Neg", ["x"], [o]) for o in others)]
    encoder = opened(nodes, [*others, "embedding"], ("batch", 160000), rate=0)
    assert (encoder.sample_rate, encoder.window) == (32000, 160000)
    audio = noise(10, level=0.01) + np.float32(0.02)
    centred = audio - audio.mean()
    expected = 0.25 * centred / abs(centred).max()
    np.testing.assert_allclose(embedded(encoder, audio), expected, atol=1e-4)
    assert not embedded(encoder, 0 * audio).any()


def test_any_model_can_be_given_a_peak(opened):
    encoder = opened([node("Abs", ["x"], ["embedding"])], ["embedding"], peak=0.5)
    assert embedded(encoder).max() == pytest.approx(0.5)


def test_a_model_that_is_never_finite_is_refused(opened):
    nodes = [node("Sub", ["x", "x"], ["zero"]), node("Div", ["zero", "zero"], ["embedding"])]
    with pytest.raises(earmark.EarmarkError, match="not finite"):
        embedded(opened(nodes, ["embedding"]))


class Normalising(nn.Module):
    """Divides by zero on silence."""

    def __init__(self):
        super().__init__()
        self.log_mel = LogMel(16000, 256, 128, 20)

    def forward(self, audio):
        peak = audio.abs().amax()
        return self.log_mel(audio).transpose(-1, -2) * (peak / peak)


@pytest.mark.parametrize("with_silent_clip", [False, True])
def test_nan_on_silence_reaches_neither_training_nor_answers(clips, tmp_path, with_silent_clip):
    (path := tmp_path / "m.onnx").write_bytes(
        export_by_tracing(Normalising(), torch.zeros(1, 8000), ["embeddings"])
    )
    gap = np.concatenate([sound("low", 5), np.zeros(24000, "f4")])
    data = [clips, write(tmp_path / "more/low/gap.wav", gap).parents[1]][: 1 + with_silent_clip]
    options = {"folds": 2, "settings": {"sample_rate": 16000}}
    model = earmark.load(earmark.train(data, tmp_path / "run", backbone=path, **options))
    assert [model.predict(sound(label, 77), 16000).label for label in PITCHES] == list(PITCHES)
    assert model.predict(gap, 16000).label == "low"
    silence = model.predict(np.zeros(8000), 16000)
    assert (silence.label, np.isfinite(silence.confidence)) == ("unknown", True)
