"""Files as recorders and careless exports leave them."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import soxr
from sounds import RATE, class_folders, encode, noise, recording, sound, with_chunk, write

import earmark
from earmark.annotations import read_annotations
from earmark.audio import decode
from earmark.audio.bandwidth import upsampled_from_hz
from earmark.datasets.load import load_data


def read(path):
    with decode.open_recording(path) as opened:
        return np.concatenate(list(opened.blocks()))[:, 0], opened.sample_rate


def triggered(path, audio, first, stretches):
    """Write `audio` as an AudioMoth does, less `stretches` of 256 samples from `first` on."""
    assert (44 + 2 * first) % 512 == 0
    marker = np.zeros(256, "i2")
    marker[:32] = [1 if stretches >> bit & 1 else -1 for bit in range(32)]
    pcm = np.round(audio * 32768).astype("i2")
    return write(path, np.concatenate([pcm[:first], marker, pcm[first + 256 * stretches :]]))


def test_a_triggered_recording_gets_its_silences_back(tmp_path):
    audio = noise(30)
    audio[490 : 490 + 256 * 1500] = 0
    samples, _ = read(triggered(tmp_path / "20240501_220000T.WAV", audio, 490, 1500))
    np.testing.assert_allclose(samples, audio, atol=1e-4)


@pytest.mark.parametrize(
    ("guano", "rate"),
    [
        (b"TE: 10", 10 * RATE),
        (b"TE:10\nSamplerate: 160000", 10 * RATE),
        (b"TE: 10\nSamplerate: 16000", RATE),
        (b"TE: x", RATE),
    ],
)
def test_time_expansion_gives_the_real_rate(tmp_path, guano, rate):
    assert read(with_chunk(write(tmp_path / "a.wav", noise(0.1)), b"guan", guano))[1] == rate


@pytest.mark.parametrize("kind", ["expanded", "triggered"])
def test_events_are_in_real_time_and_raven_tables_in_the_files_own(model, tmp_path, kind):
    audio = recording(8, [(5, 6, "mid")])
    if kind == "expanded":
        path, shown_s = (
            with_chunk(write(tmp_path / "a.wav", audio, RATE // 10), b"guan", b"TE:10"),
            50,
        )
    else:
        path, shown_s = triggered(tmp_path / "220000T.WAV", audio, 490, 126), 3
    (event,) = (event for event in model.detect(path) if event.label == "mid")
    assert event.start == pytest.approx(5, abs=0.15)
    earmark.detect(model, path, table := path.with_suffix(".txt"))
    (box,) = (box for box in read_annotations(table).boxes if box.label == "mid")
    assert box.start_s == pytest.approx(shown_s, rel=0.05)
    clips = load_data(table, earmark.DataOptions(reviewed=True, classes=["mid"])).dataset.clips
    assert [c.start_s for c in clips if c.labels] == [pytest.approx(event.start, abs=0.01)]


def test_channels_in_opposite_phase_do_not_cancel(model, tmp_path):
    mono = sound("mid", 1)
    stereo = np.stack([mono, -mono], axis=1)
    assert model.predict(stereo, RATE) == model.predict(mono, RATE)
    write(class_folders(tmp_path, seed=1) / "mid/opposed.wav", stereo)
    assert earmark.check(tmp_path).findings == []


@pytest.mark.parametrize("scale", [1, 2**15, 2**23, 2**31])
def test_floats_on_an_integer_scale_are_scaled_down(tmp_path, scale):
    audio = np.concatenate([np.zeros(20 * RATE, "f4"), noise(2)])
    samples, _ = read(write(tmp_path / "a.wav", audio * scale, subtype="FLOAT"))
    np.testing.assert_allclose(samples, audio, atol=1e-7)


def test_arrays_that_are_not_one_clip_at_full_scale_are_refused(model):
    clips = [sound(label, 1) for label in ("low", "mid", "high")]
    for batch in (clips, clips[:2], np.stack(clips), [clips[0], clips[1][:99]], ["a.wav"]):
        with pytest.raises(earmark.UsageError, match="several clips"):
            model.predict(batch, RATE)
    assert model.predict(np.stack(clips), RATE, channel=2).label == "mid"
    with pytest.raises(earmark.EarmarkError, match="full scale"):
        model.predict(clips[0] * 32768, RATE)


def test_a_truncated_wav_is_named(tmp_path, capsys):
    path = class_folders(tmp_path) / "low/low_0.wav"
    path.write_bytes(path.read_bytes()[:9000])
    assert [(f.kind, f.items) for f in earmark.check(tmp_path).findings] == [
        ("truncated", (str(path),))
    ]
    assert "low_0.wav: shorter than its header" in capsys.readouterr().err


def test_upsampled_audio_does_not_pass_the_band_guard(tmp_path):
    telephone = soxr.resample(noise(2, rate=8000), 8000, 48000)
    assert upsampled_from_hz(telephone[:, None], 48000, 6000) == 4000
    for natural in (
        noise(2, rate=48000),
        noise(2, rate=48000).cumsum(),
        sound("high", 1, 2, 48000),
    ):
        assert upsampled_from_hz(natural[:, None], 48000, 6000) is None
    for number in range(4):
        for label, hz in (("whistle", 6500), ("hum", 400)):
            audio = noise(0.5, number + hz, level=0.01) + 0.3 * np.sin(
                2 * np.pi * hz * np.arange(8000) / RATE
            )
            write(tmp_path / f"data/{label}/{number}.wav", audio)
    model = earmark.load(earmark.train(tmp_path / "data", tmp_path / "run", epochs=1, folds=2))
    with pytest.raises(earmark.EarmarkError, match="nothing above 4000 Hz"):
        model.predict(telephone, 48000)
    with pytest.raises(earmark.EarmarkError, match="nothing above 4000 Hz"):
        model.stream(48000).push(np.tile(telephone, 3))


def test_tags_that_are_not_text_do_not_matter(tmp_path):
    path = encode(tmp_path / "a.mp3", noise(1), "mp3")
    frame = b"TIT2" + struct.pack(">IH", 5, 0) + b"\x03\xff\xfe\xfd\xfc"
    path.write_bytes(b"ID3\x04\0\0\0\0\0" + bytes([len(frame)]) + frame + path.read_bytes())
    assert len(read(path)[0]) == pytest.approx(RATE, rel=0.2)


def test_no_failure_of_one_file_stops_a_batch(model, tmp_path, monkeypatch):
    class_folders(tmp_path, clips=2)
    open_pcm, scandir = decode._open_pcm, os.scandir

    def broken(path):
        return 1 / 0 if path.stem == "low_0" else open_pcm(path)

    def forbidden(path):
        if Path(path).name == "mid":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(decode, "_open_pcm", broken)
    (finding, *_) = earmark.check(tmp_path).findings
    assert "low_0.wav: failed with ZeroDivisionError" in finding.items[0]
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", forbidden)
        results = list(model.predict_files(tmp_path))
    assert [isinstance(one, earmark.Prediction) for one in results] == [
        True,
        True,
        False,
        True,
        False,
    ]
