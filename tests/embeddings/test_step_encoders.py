import dataclasses
import functools
import hashlib
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soxr
import torch
from made_yamnet import made_yamnet
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sounds import PITCHES, RATE, class_folders, noise, recording, sound, tone, write

import earmark
from earmark.audio.arrays import array_recording
from earmark.embeddings import yamnet
from earmark.embeddings.builtin import OTHER_SOUNDS_FILE, builtin_encoder
from earmark.embeddings.step_encoder import with_decimator
from earmark.embeddings.yamnet_network import YamnetNetwork
from earmark.estimators.choose import chosen_specs, estimator_for, resolve_default, training_corpus
from earmark.estimators.order_check import leave_one_out_error
from earmark.estimators.ridge_head import ridge_regression
from earmark.files import STARTER_FILE
from earmark.inference.readouts import ScoreReadout
from earmark.models.builtin_constants import STEP


@pytest.fixture(scope="module")
def long_clips(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("long"), clips=6, seconds=2)


@pytest.fixture(scope="module")
def default(long_clips, tmp_path_factory):
    return earmark.train(long_clips, tmp_path_factory.mktemp("run"), folds=2)


def answers(model, gain=1.0):
    return [model.predict(gain * sound(label, 77, 2), RATE).label for label in PITCHES]


def test_the_default_is_the_built_in_encoder_at_any_gain(default):
    model = earmark.load(default)
    assert (default.metrics["model"], default.accuracy) == ("base", 1)
    assert "--backbone yamnet" in str(default)
    assert "averaged_with" not in (default.folder / "settings.json").read_text()
    assert STARTER_FILE.stat().st_size + OTHER_SOUNDS_FILE.stat().st_size < 6e6
    assert answers(model) == answers(model, gain=0.01) == list(PITCHES)
    for nothing in (np.zeros(RATE), noise(2, 5), noise(2, 6, level=0.003)):
        assert model.predict(nothing, RATE).label == "unknown"


def test_files_and_streams_give_the_same_fine_events(default):
    model, audio = earmark.load(default), recording(80, [(8, 10, "low"), (64, 67, "high")])
    events, stream = list(model.detect(audio, RATE)), model.stream(RATE)
    assert [event.label for event in events] == ["low", "high"]
    assert [t for e in events for t in (e.start, e.end)] == pytest.approx([8, 10, 64, 67], abs=0.5)
    streamed = [e for block in np.array_split(audio, 37) for e in stream.push(block)]
    for live, stored in zip(streamed + stream.finish(), events, strict=True):
        assert (live.start, live.end) == (stored.start, stored.end)
        assert live.confidence == pytest.approx(stored.confidence, abs=0.01)


def test_it_works_in_every_command_and_as_a_backbone(default, long_clips, tmp_path, cli):
    new = class_folders(tmp_path / "new", clips=1, seed=3, seconds=2)
    for command in (
        ["evaluate", default.folder, new],
        ["embed", new, "-m", default.folder, "-o", tmp_path / "new.npy"],
        ["export", default.folder, new, "--int8", "-o", tmp_path / "small.onnx"],
        ["models", "base"],
    ):
        assert cli(*command)[0] == 0
    again = earmark.train(
        long_clips, tmp_path / "again", backbone=default.folder, folds=2, effort="quick"
    )
    assert answers(earmark.load(again)) == answers(earmark.load(tmp_path / "small.onnx"))


def test_the_order_check_has_the_errors_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    rows, wanted = rng.standard_normal((12, 5)), rng.random((12, 3))
    model, with_constant = Ridge(0.3, fit_intercept=False), np.c_[rows, np.ones(12)]
    errors = cross_val_predict(model, with_constant, wanted, cv=12) - wanted
    assert leave_one_out_error(rows @ rows.T, wanted) == pytest.approx(np.square(errors).sum())


def test_one_test_fold_of_crossval_is_calibrated_as_in_train(long_clips, tmp_path):
    options = {"folds": 2, "test_fold": 1, "effort": "quick"}
    runs = [
        job(long_clips, tmp_path / job.__name__, **options)
        for job in (earmark.train, earmark.crossval)
    ]
    assert runs[0].metrics["calibration_error"] == runs[1].metrics["calibration_error"]


def two_notes(number, kind):
    first, second = (tone(hz + 9 * number, 0.5) for hz in ((600, 1500), (1500, 600))[kind])
    return np.concatenate([first, np.zeros(RATE + 800 * number), second])


@pytest.mark.parametrize(
    ("make", "rate", "options", "name", "said"),
    [
        (lambda n, k: tone(25000 + 9000 * k + n, 2, 96000), 96000, {}, "compact", "above 7500 Hz"),
        (lambda n, k: tone(40 + 30 * k + n, 2, 1000), 1000, {}, "compact", "very low band"),
        (lambda n, k: tone(900 * (1 + k) + n, 0.1), RATE, {}, "compact", "very short"),
        (lambda n, k: noise(2, n, level=0.1 / 10**k), RATE, {}, "compact", "differ in level"),
        (lambda n, k: tone(900 * (1 + k) + n, 1), RATE, {}, "base", "averaged with compact"),
        (two_notes, RATE, {}, "base", "order of sounds matters"),
        (
            lambda n, k: tone(900 * (1 + k) + n, 2),
            RATE,
            {"epochs": 3},
            "compact",
            "epochs does not",
        ),
    ],
)
def test_the_data_or_an_option_calls_for_another_way(
    tmp_path, capsys, make, rate, options, name, said
):
    for kind in range(2):
        for number in range(4):
            samples = make(number, kind)
            samples += noise(len(samples) / rate, 10 * kind + number, rate, 0.003)
            write(tmp_path / f"class{kind}/{number}.wav", samples, rate)
    train, corpus = earmark.TrainOptions(**options), training_corpus(tmp_path, None)
    (spec,) = resolve_default(chosen_specs(train), corpus, train)
    everything = earmark.datasets.splits.Partition("all", np.arange(8))
    assert estimator_for(spec, corpus, train).settings(everything)["name"] == name
    assert said in " ".join(capsys.readouterr().err.split())


def test_the_decimator_changes_nothing_in_the_encoders_band():
    audio = soxr.resample(soxr.resample(recording(3, [(1, 2, "high")]), RATE, 14000), 14000, RATE)
    plain, levels = builtin_encoder().encode(audio[None, None])
    doubled = soxr.resample(audio, RATE, 2 * RATE)[None, None]
    halved, same_levels = with_decimator(builtin_encoder()).encode(doubled)
    assert plain.shape[1] == len(audio) // STEP + 1
    assert np.corrcoef(plain.ravel(), halved.ravel())[0, 1] > 0.98
    np.testing.assert_allclose(levels, same_levels, atol=0.02)


@pytest.mark.parametrize("rows", [20, 200])
def test_ridge_regression_equals_scikit_learns(rows):
    rng = np.random.default_rng(rows)
    points, weights = rng.standard_normal((rows, 40)) / 6, rng.uniform(0.5, 2, rows)
    targets = rng.integers(0, 2, (rows, 3))
    slopes, offsets = ridge_regression(
        torch.tensor(points).float(), torch.tensor(targets), torch.tensor(weights).float(), 0.3
    )
    oracle = Ridge(0.3).fit(points, targets, weights)
    np.testing.assert_allclose(slopes.T, oracle.coef_, atol=2e-3)
    np.testing.assert_allclose(offsets, oracle.intercept_, atol=2e-3)


def test_yamnets_weights_are_dequantised(tmp_path):
    real = made_yamnet(tmp_path / "yamnet.tflite")
    network = YamnetNetwork((tmp_path / "yamnet.tflite").read_bytes())
    assert network.labels == ("Speech", "Siren")
    for layer, weights in zip(network.convolutions, real, strict=True):
        np.testing.assert_allclose(layer.weight, weights, rtol=1e-5)
    assert network(torch.zeros(1, 1, 96, 64))[-1].shape[2:] == (3, 2)


def test_yamnet_is_downloaded_once_and_checked(long_clips, tmp_path, monkeypatch):
    made_yamnet(file := tmp_path / "yamnet.tflite")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(yamnet, "ADDRESS", f"http://127.0.0.1:{server.server_port}/{file.name}")
        with pytest.raises(earmark.EarmarkError, match="checksum"):
            yamnet.yamnet_encoder(None)
        monkeypatch.setattr(
            yamnet, "DIGEST", f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
        )
        fetched = yamnet.yamnet_encoder(None)
        server.shutdown()
    run = earmark.train(long_clips, tmp_path / "run", backbone="yamnet", folds=2, effort="quick")
    assert answers(earmark.load(run)) == list(PITCHES)
    stored = json.loads((run.folder / "settings.json").read_text())["backbone"]["digest"]
    assert stored == fetched.digest == yamnet.yamnet_encoder(file).digest


@pytest.mark.parametrize("layers", [0, 5])
def test_another_tflite_file_is_refused(long_clips, tmp_path, layers):
    made_yamnet(file := tmp_path / "other.tflite", layers)
    with pytest.raises(earmark.EarmarkError, match="not YAMNet"):
        earmark.train(long_clips, tmp_path / "run", backbone=file)


@pytest.mark.parametrize("seconds", [0.03, 0.16, 0.47, 0.63])
def test_a_short_clip_scores_as_in_a_filled_window_with_less_work(default, seconds):
    model, audio = earmark.load(default), sound("high", 5, 2)[: round(seconds * RATE)]
    spec = model.session.window_spec
    assert spec.padded_length(len(audio)) < spec.window
    short, filled = (
        model.predict(one, RATE) for one in (audio, np.pad(audio, (0, spec.window - len(audio))))
    )
    assert short.scores == pytest.approx(filled.scores, abs=1e-4)
    whole_window = earmark.load(default)
    whole_window.session.window_spec = dataclasses.replace(spec, padding=0)
    ((found,), (expected,)) = (
        one.runner.parts(ScoreReadout(with_steps=True), array_recording(audio, RATE), None, False)
        for one in (model, whole_window)
    )
    assert found.step_logits == pytest.approx(expected.step_logits, abs=1e-3)
