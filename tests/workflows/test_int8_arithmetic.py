from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from model_kinds import model_of
from sounds import PITCHES, class_folders, sound

import earmark
from earmark.onnx_export.int8_arithmetic import quantize_static
from earmark.workflows import export


def windows(info, seeds):
    seconds = info.window / info.sample_rate
    clips = [sound(label, seed, seconds, info.sample_rate) for label in PITCHES for seed in seeds]
    return np.stack(clips)[:, None].repeat(info.channels, 1)


@pytest.mark.parametrize("kind", ["compact", "ensemble", "detector", "stereo"])
def test_convolutions_run_on_integers_and_answer_alike(kind, tmp_path, tmp_path_factory):
    model = model_of(kind, tmp_path_factory)
    content = quantize_static(model.content, [windows(model.info, range(4))])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "a.onnx"), 4
    session, audio = onnxruntime.InferenceSession(content, options), windows(model.info, [9])
    assert "QLinearConv" in {node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node}
    assert session.get_modelmeta().custom_metadata_map == model.session.metadata
    (found,), (wanted,) = (
        session.run(["logits"], {"audio": audio}),
        model.session.run(audio, ["logits"]),
    )
    assert np.abs(found - wanted).max() < 0.1 * np.ptp(wanted)
    np.testing.assert_allclose(
        session.run(["logits"], {"audio": audio[2:]})[0], found[2:], atol=1e-4
    )


def test_the_built_in_encoder_has_it_already():
    model = earmark.load()
    assert quantize_static(model.content, [windows(model.info, [0])]) is None


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("many"), clips=67, seed=7)


@pytest.mark.parametrize(
    ("speed_up", "lost", "is_kept"), [(2, 0.004, True), (1.1, 0, False), (2, 0.005, False)]
)
def test_it_is_kept_where_it_is_faster_and_costs_little(
    speed_up, lost, is_kept, many, tmp_path, tmp_path_factory, monkeypatch
):
    model, score_model = model_of("compact", tmp_path_factory), export.score_model

    def scored(one, *arguments):
        result = score_model(one, *arguments)
        return replace(result, metrics={"accuracy": 0.9 - lost * (one is not model)})

    monkeypatch.setattr(export, "score_model", scored)
    monkeypatch.setattr(export, "_cpu_seconds", lambda one, _: speed_up if one is model else 1)
    result = earmark.export(model, tmp_path / "a.onnx", int8=True, data=many, decisions=True)
    assert (b"QuantizeLinear" in result.path.read_bytes()) == is_kept
    assert ("2.0 times as fast" in str(result)) == is_kept
    assert earmark.load(result.path).predict(sound("mid", 3), 16000).label == "mid"
