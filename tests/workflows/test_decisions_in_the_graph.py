"""`export --decisions` gives the answer of `predict`, in plain ONNX Runtime and in a browser."""

import functools
import json
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from browser import page_in_chromium
from model_kinds import KINDS, model_of
from sounds import PITCHES, noise, recording, sound, write

import earmark
from earmark.inference.model_info import Calibration
from earmark.onnx_export.convert import with_metadata

EXAMPLE = Path(__file__).parents[2] / "examples" / "browser"
OUTPUTS = ["label", "confidence", "probabilities", "accepted"]


def inputs_for(info):
    """`(channels, samples)`: known and other sounds, and silence, at lengths around each edge."""
    rate, window, hop, rng = info.sample_rate, info.window, info.hop, np.random.default_rng(0)
    lengths = [1, window // 3, window - 1, window, window + 1, window + hop, 3 * window + 17]
    lengths += rng.integers(window, 4 * window, 3).tolist()
    seconds = max(lengths) / rate + 0.1
    sounds = [sound(label, 5, seconds, rate) for label in PITCHES]
    clips = [sounds[number % 3][:length] for number, length in enumerate(lengths)]
    quiet = np.zeros(3 * window + hop // 2, "f4")
    clips += [quiet, quiet[: window // 2] + 0.25, noise(1, 1, rate), 1e-7 * sounds[0]]
    clips += [np.r_[quiet, sounds[1][: hop // 3]], np.r_[sounds[2][:window], quiet]]
    clips += [sounds[0] + sounds[2], np.r_[sounds[0][:window], sounds[1]]]
    return [np.stack([clip, 0.5 * clip][: info.channels]) for clip in clips]


def assert_answers_as_predict(model, path, clips):
    session = onnxruntime.InferenceSession(path)
    labels = json.loads(path.with_suffix(".json").read_text("utf-8"))["labels"]
    answers = []
    for audio in clips:
        wanted = model.predict(audio, model.info.sample_rate)
        found = (one[0] for one in session.run(OUTPUTS, {"audio": audio[None]}))
        label, confidence, probabilities, accepted = found
        assert [*labels, "unknown"][label] == wanted.label
        assert confidence == pytest.approx(wanted.confidence, abs=1e-4)
        assert probabilities == pytest.approx(list(wanted.scores.values()), abs=1e-4)
        assert set(np.array(labels)[accepted]) == set(wanted.labels)
        answers.append(wanted.label)
    return answers


@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_answers_as_predict_does(kind, tmp_path, tmp_path_factory):
    model = earmark.load(model_of(kind, tmp_path_factory).name, allow_narrow_band=True)
    path = earmark.export(model, tmp_path / "a.onnx", decisions=True).path
    onnx.checker.check_model(path)
    clips = [clip for clip in inputs_for(model.info) if clip.shape[1] >= len(clip)]
    answers = assert_answers_as_predict(model, path, clips)
    assert "unknown" in answers
    assert len(set(answers)) > 1
    # The clips of a batch do not touch each other, and the file is still an ordinary model.
    pair = np.stack([clips[-1], 0 * clips[-1]])
    labels = onnxruntime.InferenceSession(path).run(["label"], {"audio": pair})[0]
    assert [[*model.labels, "unknown"][label] for label in labels] == [answers[-1], "unknown"]
    reopened, rate = earmark.load(path, allow_narrow_band=True), model.info.sample_rate
    assert reopened.predict(clips[-1], rate).scores == pytest.approx(
        model.predict(clips[-1], rate).scores, abs=1e-5
    )


@pytest.mark.parametrize("kind", ["base", "multi-label"])
@pytest.mark.parametrize("seed", range(3))
def test_any_calibration_is_kept(kind, seed, tmp_path, tmp_path_factory):
    trained, rng = model_of(kind, tmp_path_factory), np.random.default_rng(seed)
    thresholds = tuple(rng.permutation([0.0, 1.0, rng.uniform(0.4, 0.9)]).tolist()) * (seed > 0)
    calibration = Calibration(rng.uniform(2, 5), thresholds, exponent=rng.uniform(0.3, 1.2))
    info = replace(trained.info, calibration=calibration)
    (tmp_path / "changed.onnx").write_bytes(with_metadata(trained.content, info))
    model = earmark.load(tmp_path / "changed.onnx", allow_narrow_band=True)
    path = earmark.export(model, tmp_path / "a.onnx", decisions=True).path
    assert_answers_as_predict(model, path, inputs_for(info))


def test_kept_classes_and_a_recording_of_several_chunks(tmp_path):
    model = earmark.load(classes=["sine wave", "white noise", "dog"])
    path = earmark.export(model, tmp_path / "a.onnx", decisions=True).path
    assert_answers_as_predict(model, path, [recording(150, [(140, 142, "mid")])[None]])


def test_the_command_joins_int8_and_replaces_no_json(cli, tmp_path, tmp_path_factory):
    model, out = model_of("compact", tmp_path_factory), tmp_path / "a.onnx"
    (tmp_path / "a.json").write_text("mine")
    command = ("export", model.name, "-o", out, "--decisions", "--int8")
    assert cli(*command)[0] == 2
    assert ((tmp_path / "a.json").read_text(), out.exists()) == ("mine", False)
    status, output, _ = cli(*command, "--overwrite")
    assert (status, "a.json" in output) == (0, True)
    assert_answers_as_predict(earmark.load(out), out, [sound("low", 3)[None]])
    assert cli("export", model.name, "-o", tmp_path / "plain.onnx")[0] == 0
    assert (tmp_path / "plain.onnx").read_bytes() == model.content
    assert "already" in cli("export", out, "-o", tmp_path / "b.onnx", "--decisions")[2]


@pytest.mark.skipif(not (EXAMPLE / "node_modules").exists(), reason="needs its `npm install`")
def test_the_example_answers_as_predict_does_in_a_browser(tmp_path, tmp_path_factory):
    site = tmp_path / "site"
    shutil.copytree(EXAMPLE, site, ignore=shutil.ignore_patterns("node_modules", "model.*"))
    shutil.copytree(*(root / "node_modules/onnxruntime-web/dist" for root in (EXAMPLE, site)))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site)
    in_page = """async ([name, files]) => {
        const classify = await (await import("./classify.js")).load(name);
        const answers = [];
        for (const file of files) answers.push(await classify(await fetch(file)));
        return answers;
    }"""
    earmark.export(base := model_of("base", tmp_path_factory), site / "model.onnx", decisions=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, page_in_chromium() as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        resampled = write(tmp_path / "a.wav", sound("mid", 9, 1, 44100), 44100)
        page.set_input_files("input", resampled)
        assert page.inner_text("output:not(:empty)").split()[0] == base.predict(resampled).label
        for kind in KINDS:
            model = model_of(kind, tmp_path_factory)
            earmark.export(model, site / f"{kind}.onnx", decisions=True)
            rate = model.info.sample_rate
            left, right = sound("high", 7, 1.3, rate), sound("high", 8, 1.3, rate)
            clips = [sound("low", 6, 0.2, rate), np.stack([left, right], 1), np.zeros(rate)]
            files = [write(site / f"{kind}{n}.wav", clip, rate) for n, clip in enumerate(clips)]
            found = page.evaluate(in_page, [kind, [file.name for file in files]])
            for answer, wanted in zip(found, model.predict_files(files), strict=True):
                assert answer["label"] == wanted.label, kind
                assert answer["scores"] == pytest.approx(wanted.scores, abs=0.02), kind
        server.shutdown()
