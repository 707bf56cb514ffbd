import json
import tracemalloc

import numpy as np
import onnx
import pytest
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sounds import PITCHES, RATE, TINY, noise, sound, write

import earmark
from earmark.inference import chunks as chunking
from earmark.inference.readouts import ScoreReadout, read_chunks


@pytest.fixture(scope="module")
def unshared(clips, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("unshared"), {"sample_rate": RATE}
    run = earmark.train(clips, out, model="cnn-lstm", epochs=1, folds=2, settings=settings)
    return earmark.load(run).session


def scan(session, blocks):
    return read_chunks(
        session, ScoreReadout(True), [*chunking.chunks_of(blocks, session.window_spec)]
    )


def scores(prediction):
    return np.array(list(prediction.scores.values()))


@pytest.mark.parametrize("label", PITCHES)
def test_new_clips_get_their_label(model, label):
    prediction = model.predict(sound(label, 777), RATE)
    assert (prediction.label, prediction.duration) == (label, 0.5)
    assert scores(prediction).sum() == pytest.approx(1)


def test_the_export_equals_the_saved_weights_in_torch(run, model):
    net = earmark.create_model("compact", 3, {**TINY, "window_s": 0.5}).eval()
    net.load_state_dict(load_file(run.folder / "weights.safetensors"))
    short = sound("mid", 5, seconds=0.2)
    logits = net(torch.from_numpy(np.pad(short, (0, 4800)))[None, None])[0].detach()
    expected = model.info.calibration.probabilities(logits.numpy(), multi_label=False)
    np.testing.assert_allclose(scores(model.predict(short, RATE)), expected, atol=1e-3)


def test_the_file_is_small_and_holds_no_source_paths(run):
    content = (run.folder / "model.onnx").read_bytes()
    assert len(content) < 300_000
    assert b".py" not in content


def test_every_form_of_one_sound_gives_one_answer(model, tmp_path):
    audio = (sound("low", 1) + sound("mid", 2)) / 2
    expected = scores(model.predict(audio, RATE))
    stereo = np.stack([audio, audio])
    forms = [
        model.predict(write(tmp_path / "a.wav", audio, subtype="FLOAT")),
        model.predict((audio * 32768).astype("i2"), RATE),
        model.predict(stereo, RATE),
        model.predict(stereo.T, RATE),
        model.predict(np.stack([noise(0.5), audio]), RATE, channel=2),
        next(model.predict_files([tmp_path, tmp_path])),
    ]
    for form in forms:
        np.testing.assert_allclose(scores(form), expected, atol=2e-3)
    resampled = model.predict(soxr.resample(audio, RATE, 44100), 44100)
    np.testing.assert_allclose(scores(resampled), expected, atol=0.1)


@pytest.mark.parametrize("second", [0, 35, 69])
def test_a_sound_anywhere_in_a_long_file_counts(model, second):
    audio = np.zeros(70 * RATE, "f4")
    audio[second * RATE : (second + 1) * RATE] = sound("high", 3, seconds=1)
    assert model.predict(audio, RATE).label == "high"


@pytest.mark.parametrize("audio", [np.zeros(RATE), np.full(900, 0.2), noise(3, level=1e-4)])
def test_silence_is_no_confident_class(model, audio):
    prediction = model.predict(audio, RATE)
    assert prediction.label == "unknown"
    assert prediction.confidence == pytest.approx(1 / 3)


@given(st.lists(st.integers(1, 30_000), max_size=5), st.integers(0, 639))
def test_chunked_windows_equal_one_pass_over_everything(model, sizes, extra):
    audio = np.concatenate([sound(label, 1, 2) for label in PITCHES] + [noise(1)[:extra]])
    expected, steps = model.session.run(audio[None, None], ["window_logits", "step_logits"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunking, "_CHUNK_SAMPLES", 1)
        chunks = list(scan(model.session, np.split(audio[:, None], np.cumsum(sizes))))
    assert len(chunks) > 2
    whole_windows = expected[0, : 1 + (len(audio) - model.info.window) // model.info.hop]
    np.testing.assert_allclose(np.concatenate([c.logits for c in chunks]), whole_windows, atol=1e-4)
    np.testing.assert_allclose(np.concatenate([c.step_logits for c in chunks]), steps[0], atol=1e-4)


def test_one_sample_more_than_the_window_changes_nothing(model):
    audio = (sound("low", 1, 1) + sound("mid", 2, 1))[: model.info.window + 1] / 2
    longer, exact = (scores(model.predict(part, RATE)) for part in (audio, audio[:-1]))
    np.testing.assert_allclose(longer, exact, atol=2e-3)


@pytest.mark.parametrize("seconds", [0.5, 0.6, 0.75, 16.4, 16.6])
def test_unshared_windows_reach_the_end_without_padding(unshared, seconds):
    audio, (window, hop) = noise(seconds), (unshared.info.window, unshared.info.hop)
    starts = sorted({*range(0, len(audio) - window, hop), len(audio) - window})
    (expected,) = unshared.run(np.stack([audio[None, s : s + window] for s in starts]), ["logits"])
    found = [part.logits for part in scan(unshared, np.array_split(audio[:, None], 7))]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4)


def test_memory_does_not_grow_with_a_files_length(run, tmp_path):
    def peak_bytes(minutes, threads):
        model = earmark.load(run, threads=threads)
        with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(noise(60))
        tracemalloc.start()
        assert model.predict(tmp_path / "long.wav").duration == 60 * minutes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    short = peak_bytes(4, threads=1)
    assert peak_bytes(16, threads=1) < 1.2 * short
    assert peak_bytes(32, threads=2) < 3 * short  # A few chunks are under way at once.


def test_audio_that_cannot_carry_the_classes_is_refused(run, model):
    with pytest.raises(earmark.EarmarkError, match="allow-narrow-band"):
        model.predict(noise(1, rate=2000), 2000)
    lenient = earmark.load(run, allow_narrow_band=True)
    assert lenient.predict(noise(1, rate=2000), 2000).duration == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "not one that earmark made"),
        ({"format_version": 99}, "Upgrade earmark"),
        ({"hop": 0}, "damaged"),
        ({"labels": ["a"]}, "not match"),
    ],
)
def test_a_foreign_or_newer_model_gives_its_cause(run, tmp_path, change, cause):
    proto = onnx.load(run.folder / "model.onnx")
    info = json.loads(next(p.value for p in proto.metadata_props if p.key == "earmark"))
    onnx.helper.set_model_props(proto, {"earmark": json.dumps(info | change)} if change else {})
    onnx.save(proto, tmp_path / "model.onnx")
    with pytest.raises(earmark.EarmarkError, match=cause):
        earmark.load(tmp_path)


def test_a_damaged_model_gives_its_cause(run, tmp_path):
    (tmp_path / "model.onnx").write_bytes((run.folder / "model.onnx").read_bytes()[:5000])
    with pytest.raises(earmark.EarmarkError, match="damaged"):
        earmark.load(tmp_path)
