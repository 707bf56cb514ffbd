from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sounds import RATE, noise, recording, sound, tone, write

import earmark
from earmark import DetectOptions
from earmark.inference import chunks
from earmark.inference.detector import parse_thresholds
from earmark.inference.spans import SpanFinder

PLACED = [(1.0, 2.5, "low"), (5.3, 5.6, "high"), (9.0, 12.0, "mid")]


def assert_finds(events, placed, within_s=0.2):
    found = sorted((event.start, event.end, event.label) for event in events)
    assert [label for *_, label in found] == [label for *_, label in placed]
    np.testing.assert_allclose([f[:2] for f in found], [p[:2] for p in placed], atol=within_s)


@given(st.integers(0, 1000), st.integers(0, 4), st.lists(st.integers(0, 30), max_size=6))
def test_spans_equal_a_closing_of_the_whole_track_however_it_is_cut(seed, gap, sizes):
    scores = np.random.default_rng(seed).random((80, 2))

    def edges(blocks):
        finder = SpanFinder(np.array([0.9, 0.9]), gap)
        return [
            edge for block in blocks for edge in finder.push(block, block >= 0.6)
        ] + finder.finish()

    expected = set()
    for column, own in enumerate(scores.T):
        closed = ndimage.grey_closing(np.pad(own >= 0.6, 9).astype(int), gap + 1)[9:-9]
        for (part,) in ndimage.find_objects(ndimage.label(closed)[0]):
            if own[part].max() >= 0.9:
                expected.add((column, part.start, part.stop, own[part].max()))
    whole = edges([scores])
    assert {
        (t.span.column, t.span.start, t.span.stop, t.span.peak) for t in whole if not t.opens
    } == expected
    assert edges(np.split(scores, np.cumsum(sizes, dtype=int))) == whole


def test_events_have_edges_finer_than_the_window(model):
    assert_finds(model.detect(recording(14, PLACED), RATE), PLACED)


def test_times_stay_exact_far_into_a_file_at_another_rate(model, tmp_path):
    placed = [(0.0, 1.0, "low"), (32.2, 33.6, "mid"), (98.5, 100.0, "high")]
    path = write(tmp_path / "a.flac", recording(100, placed, rate=22050), 22050)
    events = list(model.detect(path))
    assert_finds(events, placed)
    assert events[-1].end == 100


def test_events_may_overlap():
    # Stored weights, since a model that is trained here differs a little between processors.
    model = earmark.load(Path(__file__).parents[1] / "stored/v1/run-with-noise-limits")
    placed = [(1.0, 4.0, "low"), (3.0, 6.0, "high")]
    low, high = model.detect(recording(8, placed), RATE, threshold=0.5)
    assert (low.label, high.label) == ("low", "high")
    assert low.end > high.start


@settings(max_examples=8)
@given(st.integers(300, 40_000), st.sampled_from([RATE, 44100]), st.booleans())
def test_any_block_size_gives_the_events_of_the_file(model, size, rate, timeline):
    audio, options = (
        recording(13, PLACED, rate=rate),
        DetectOptions(timeline=timeline, unknown_after_s=2),
    )
    stream = model.stream(rate, options=options)
    live = [e for start in range(0, len(audio), size) for e in stream.push(audio[start:][:size])]
    assert live
    live += stream.finish()
    whole = list(model.detect(audio, rate, options=options))
    assert [(e.start, e.end, e.label) for e in live] == [(e.start, e.end, e.label) for e in whole]
    np.testing.assert_allclose(
        [e.confidence for e in live], [e.confidence for e in whole], atol=2e-4
    )


def test_a_stream_takes_a_reused_buffer_and_survives_a_bad_block(model):
    audio, buffer = recording(14, PLACED), np.zeros((2, 160), "f4")
    stream, events = model.stream(RATE, channel=2), []
    for block in audio.reshape(-1, 160):
        buffer[1] = block
        events += stream.push(buffer)
    with pytest.raises(earmark.EarmarkError, match="NaN"):
        stream.push(buffer * np.nan)
    assert stream.position == 14
    assert_finds(events + stream.finish(), PLACED)
    with pytest.raises(earmark.UsageError, match="finished"):
        stream.push(buffer)


def test_detection_is_lazy(model, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_SAMPLES", 1)
    audio = recording(60, PLACED)
    audio[-1] = np.nan
    events = model.detect(audio, RATE)
    assert next(events).label == "low"
    with pytest.raises(earmark.EarmarkError, match="NaN"):
        list(events)


def test_a_timeline_has_one_class_at_a_time_and_no_gaps(model):
    audio = np.concatenate([sound("low", 1, 3), sound("high", 2, 4), np.zeros(3 * RATE + 77, "f4")])
    events = list(model.detect(audio, RATE, options=DetectOptions(timeline=True)))
    assert all(one.end == other.start for one, other in pairwise(events))
    long = [event for event in events if event.end - event.start > 1]
    assert_finds(long, [(0, 3, "low"), (3, 7, "high"), (7, 10, "unknown")], 0.4)
    assert events[-1].end == pytest.approx(len(audio) / RATE)


def test_sustained_unknown_sound_is_reported_but_not_silence(model):
    audio = np.concatenate([np.zeros(4 * RATE, "f4"), noise(5), np.zeros(3 * RATE, "f4"), noise(1)])
    assert not list(model.detect(audio, RATE))
    events = model.detect(audio, RATE, options=DetectOptions(unknown_after_s=3))
    assert_finds(events, [(4, 9, "unknown")])


def test_thresholds_and_merging(model):
    audio = recording(14, [*PLACED[:2], (7.0, 8.0, "high")])
    assert [e.label for e in model.detect(audio, RATE, threshold={"HIGH": 1})] == ["low"]
    merged = model.detect(audio, RATE, options=DetectOptions(merge_gap_s=2))
    assert_finds(merged, [PLACED[0], (5.3, 8.0, "high")])
    assert parse_thresholds(["0,8", "a, b=0.9,c=0.5"]) == (0.8, {"a, b": 0.9, "c": 0.5})
    for threshold, cause in (
        ({"cat": 0.5}, "no class 'cat'"),
        (80, "at most 1"),
        (np.nan, "at most 1"),
    ):
        with pytest.raises(earmark.UsageError, match=cause):
            model.detect(audio, RATE, threshold=threshold)


@pytest.mark.parametrize("name", ["model", "starter"])
@pytest.mark.parametrize("level", [0.3, 0.01])
@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_plain_noise_is_no_class(model, name, level, slope):
    # Some of the starter's classes are noises, such as hiss and running water.
    calls = ["Dog", "Crowing, cock-a-doodle-doo", "Sneeze", "Tick", "Chainsaw", "Siren", "Speech"]
    classifier = model if name == "model" else earmark.load(classes=calls)
    spectrum = np.fft.rfft(noise(8, seed=5))
    audio = np.fft.irfft(spectrum / np.arange(100, 100 + len(spectrum)) ** slope)
    audio *= level / np.abs(audio).max()
    prediction = classifier.predict(audio, RATE)
    assert (prediction.label, list(classifier.detect(audio, RATE))) == ("unknown", [])
    assert prediction.confidence < 0.5


def test_noise_is_answered_when_it_is_a_class(tmp_path):
    for n in range(8):
        write(tmp_path / f"data/hiss/{n}.wav", noise(0.5, n))
        write(tmp_path / f"data/hum/{n}.wav", tone(200 + n, 0.5) + noise(0.5, 50 + n, level=0.01))
    run = earmark.train(
        tmp_path / "data", tmp_path / "run", epochs=40, folds=2, settings={"width": 4}
    )
    assert earmark.load(run).predict(noise(0.5, 99), RATE).label == "hiss"


def test_embeddings_are_those_of_each_window(model):
    audio = recording(1.2, [(0, 0.4, "low")])
    found = model.embed(audio, RATE)
    assert (found.starts.tolist(), found.ends.tolist()) == ([0, 0.5, 0.7], [0.5, 1, 1.2])
    (last,) = model.session.run(audio[None, None, -8000:], ["embedding"])
    np.testing.assert_allclose(found.vectors[-1], last[0], atol=1e-4)
