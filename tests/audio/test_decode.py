import struct

import numpy as np
import pytest
import soxr
from every_format import write_every_format
from hypothesis import given
from hypothesis import strategies as st
from sounds import RATE, encode, noise, tone, write

from earmark import EarmarkError, UsageError
from earmark.audio.arrays import array_recording
from earmark.audio.convert import convert
from earmark.audio.decode import Recording, open_recording
from earmark.audio.find import audio_files
from earmark.audio.spans import cut


def read(path):
    with open_recording(path) as recording:
        return np.concatenate(list(recording.blocks())), recording.sample_rate


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 1e-2),
        ("A.WAV", {"subtype": "PCM_16", "format": "WAV"}, 1e-4),
        ("a.wav", {"subtype": "PCM_24", "endian": "BIG"}, 1e-6),
        ("a.wav", {"subtype": "DOUBLE"}, 1e-7),
        ("a.wav", {"subtype": "FLOAT", "format": "WAVEX"}, 1e-7),
        ("a.wav", {"format": "RF64"}, 1e-4),
        ("a.wav", {"subtype": "ULAW"}, 2e-2),
        ("a.aiff", {}, 1e-4),
        ("12:30.flac", {}, 1e-4),
        ("misnamed.mp3", {"format": "WAV"}, 1e-4),
    ],
)
def test_lossless_files_give_their_samples(tmp_path, name, options, error):
    stereo = np.stack([tone(440, 0.3), noise(0.3)], axis=1)
    samples, rate = read(write(tmp_path / name, stereo, **options))
    assert rate == RATE
    np.testing.assert_allclose(samples, stereo, atol=error)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.opus", "libopus"), ("a.webm", "libopus")],
)
def test_lossy_files_keep_their_length_and_pitch(tmp_path, name, codec):
    samples, rate = read(encode(tmp_path / name, tone(1000, 2), codec))
    assert len(samples) / rate == pytest.approx(2, abs=0.15)
    peak = np.abs(np.fft.rfft(samples[:, 0])).argmax()
    assert peak * rate / len(samples) == pytest.approx(1000, abs=2)


def test_every_supported_format_is_read_whole(tmp_path):
    for path in write_every_format(tmp_path):
        samples, rate = read(path)
        assert len(samples) / rate == pytest.approx(2, abs=0.15), path


@pytest.mark.parametrize("claimed", [0, 10**9, 2**32 - 1])
def test_a_wrong_wav_length_gives_the_samples_that_are_there(tmp_path, claimed):
    path = write(tmp_path / "a.wav", noise(1))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"data") + 4, claimed)
    path.write_bytes(content)
    np.testing.assert_allclose(read(path)[0][:, 0], noise(1), atol=1e-4)


def test_a_flac_file_that_was_cut_short_gives_its_start(tmp_path):
    path = write(tmp_path / "a.flac", noise(4))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples = read(path)[0][:, 0]
    assert len(samples) > 1.5 * RATE
    np.testing.assert_allclose(samples, noise(4)[: len(samples)], atol=1e-4)


def test_joined_mp3s_of_different_rates_are_read_whole(tmp_path):
    parts = [encode(tmp_path / f"{r}.mp3", tone(500, 2, r), "mp3", r) for r in (16000, 44100)]
    (tmp_path / "both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples, rate = read(tmp_path / "both.mp3")
    assert len(samples) / rate == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: write(path, np.zeros(0)), "empty"),
        (lambda path: path.write_text("not audio at all" * 50), "not audio"),
        (lambda path: None, "No such file"),
        (lambda path: write(path, np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
        (lambda path: write(path, np.array([0, -np.inf]), subtype="FLOAT"), "infinite"),
        (lambda path: write(path, np.zeros(10), rate=1), "sample rate"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(EarmarkError, match=rf"bad\.wav.*{cause}"):
        read(tmp_path / "bad.wav")


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=6))
def test_resampling_does_not_depend_on_block_sizes(sizes):
    audio = noise(0.5)[:, None]
    blocks = np.split(audio, np.cumsum(sizes))
    found = np.concatenate(list(convert(blocks, RATE, 22050, 1)))
    np.testing.assert_allclose(found, soxr.resample(audio, RATE, 22050), atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(1, 60)), max_size=8), st.integers(1, 40))
def test_spans_equal_slices(wanted, block):
    audio = np.arange(100, dtype="f4")[:, None]
    spans = sorted((start, start + length) for start, length in wanted)
    recording = Recording("ramp", RATE, 1, iter(np.split(audio, range(block, 100, block))))
    for (start, stop), blocks in zip(spans, cut(recording, spans), strict=True):
        np.testing.assert_array_equal(np.concatenate([audio[:0], *blocks]), audio[start:stop])


def test_spans_of_a_seekable_file_equal_slices(tmp_path):
    audio = noise(60)
    spans = [(10, 300_000), (200_000, 200_100), (800_000, 900_000), (850_000, 2_000_000)]
    with open_recording(write(tmp_path / "a.wav", audio, subtype="FLOAT")) as recording:
        for (start, stop), blocks in zip(spans, cut(recording, spans), strict=True):
            np.testing.assert_array_equal(np.concatenate(list(blocks))[:, 0], audio[start:stop])


def test_arrays_of_unknown_scale_are_refused():
    with pytest.raises(UsageError, match="full scale"):
        array_recording([1, 2, 3], RATE)


def test_the_search_skips_hidden_files_and_circular_links(tmp_path):
    for name in ("a/x.WAV", "a/._x.wav", ".trash/y.wav", "__MACOSX/z.wav", "a/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert audio_files(tmp_path) == [tmp_path / "a" / "x.WAV"]
