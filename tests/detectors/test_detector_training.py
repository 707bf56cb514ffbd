import csv

import numpy as np
import pytest
from sounds import PITCHES, RATE, noise, recording, tone, write

import earmark
from earmark.audio.event_bands import event_bands
from earmark.datasets.corpus import read_corpus
from earmark.detectors.excerpts import UNSURE, excerpts_of, without_held_out_labels
from earmark.detectors.resolution import choose_resolution

SHORT = {"epochs": 1, "settings": {"min_steps": 60, "batch_size": 4}, "folds": 2}


def song(seed, seconds=4):
    """Syllables of 60 ms that are 20 ms apart, with hardly any background between the phrases."""
    rng, placed, start = np.random.default_rng(seed), [], 0.1
    while start < seconds - 0.7:
        label = ["mid", "high"][rng.integers(2)]
        placed += [(start + 0.08 * n, start + 0.08 * n + 0.06, label) for n in range(5)]
        start += 0.4 + rng.uniform(0.1, 0.3)
    return recording(seconds, placed, seed), placed


def annotate(folder, seed, audio, placed, rate=RATE):
    write(folder / f"{seed}.wav", audio, rate)
    (folder / f"{seed}.txt").write_text("".join(f"{a}\t{b}\t{c}\n" for a, b, c in placed))


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("songs")
    for seed in range(6):
        annotate(folder, seed, *song(seed))
    return folder


@pytest.fixture(scope="module")
def trained(songs, tmp_path_factory):
    return earmark.train(songs, tmp_path_factory.mktemp("run"), **SHORT)


def test_each_syllable_is_one_event_with_its_onset(trained):
    audio, placed = song(99)
    events = sorted(earmark.load(trained).detect(audio, RATE), key=lambda event: event.start)
    assert trained.metrics["model"] == "detector"
    assert [event.label for event in events] == [label for *_, label in placed]
    assert [e.start for e in events] == pytest.approx([start for start, *_ in placed], abs=0.02)


def test_train_says_what_to_expect(trained):
    events = trained.metrics["events"]
    low, high = events["precision_interval"]
    assert low < 0.9 < events["precision"] <= high  # Three recordings leave it wide.
    assert "Expect a precision of" in str(trained)
    assert "Precision against recall" in (trained.folder / "report.html").read_text()


def test_files_streams_and_block_sizes_agree(trained):
    model, audio = earmark.load(trained), np.concatenate([song(n)[0] for n in range(40, 80)])
    events = [(e.start, e.end, e.label) for e in model.detect(audio, RATE)]
    stream = model.stream(RATE)
    streamed = [e for block in np.array_split(audio, 7) for e in stream.push(block)]
    assert [(e.start, e.end, e.label) for e in streamed + stream.finish()] == events


def test_raven_tables_have_each_events_band(trained, tmp_path):
    earmark.detect(trained, write(tmp_path / "a.wav", song(98)[0]), tmp_path / "found.txt")
    rows = list(csv.DictReader((tmp_path / "found.txt").open(), delimiter="\t"))
    assert rows
    for row in rows:
        low, high, pitch = (
            float(row["Low Freq (Hz)"]),
            float(row["High Freq (Hz)"]),
            PITCHES[row["Annotation"]],
        )
        assert 0.5 * pitch < low < 1.1 * pitch
        assert 0.9 * pitch < high < 1.5 * pitch


def test_a_band_is_that_of_the_call_and_not_of_the_rumble(tmp_path):
    audio = noise(3, level=0.003) + tone(100, 3)
    times = np.arange(RATE // 5) / RATE
    audio[RATE:][: len(times)] += 0.05 * np.sin(2 * np.pi * (3000 * times + 5000 * times**2))
    file = write(tmp_path / "a.wav", audio)
    call, nothing = event_bands(file, [(1, 1.2), (2.5, 2.7)], RATE / 2, None)
    assert call == pytest.approx((3000, 5000), abs=150)
    assert nothing is None


def test_lists_of_species_train_a_detector(tmp_path):
    rows = ["path,labels"]
    for seed in range(12):
        labels = [["low"], ["high"], ["low", "high"], []][seed % 4]
        placed = [(0.4 + n, 0.7 + n, label) for n, label in enumerate(labels[:: seed % 3 - 1 or 1])]
        write(tmp_path / f"data/{seed}.wav", recording(2.2, placed, seed))
        rows.append(f"{seed}.wav,{';'.join(labels) or 'background'}")
    (tmp_path / "data/labels.csv").write_text("\n".join(rows))
    model = earmark.load(earmark.train(tmp_path / "data", tmp_path / "run", **SHORT))
    events = list(model.detect(recording(9, [(2, 2.3, "high"), (6, 6.3, "low")], 50), RATE))
    assert (model.info.name, [event.label for event in events]) == ("detector", ["high", "low"])
    assert [(e.start + e.end) / 2 for e in events] == pytest.approx([2.15, 6.15], abs=0.5)


@pytest.mark.parametrize(
    ("length_s", "gap_s", "rate"), [(0.004, 0.02, 250_000), (0.06, 0.02, RATE), (60, 30, 500)]
)
def test_the_timing_resolves_the_annotations(tmp_path, length_s, gap_s, rate):
    starts = gap_s + (length_s + gap_s) * np.arange(3)
    placed = [(start, start + length_s, "call") for start in starts]
    annotate(tmp_path, 0, noise(starts[-1] + length_s + gap_s, rate=rate), placed, rate)
    resolution = choose_resolution(excerpts_of(read_corpus(tmp_path, None)))
    assert resolution.frame_s / resolution.steps_per_frame <= min(length_s / 4, gap_s / 3) + 1e-9
    assert min(length_s, gap_s) / 5 < resolution.merge_gap_s < gap_s


def test_held_out_clips_of_a_recording_give_no_targets(tmp_path):
    placed = [(1, 1.2, "low"), (4, 4.2, "high")]
    annotate(tmp_path, 0, recording(6, placed), placed)
    corpus = read_corpus(tmp_path, None)
    (whole,) = excerpts_of(corpus)
    part = without_held_out_labels(
        whole, corpus, np.array([c.labels != ("high",) for c in corpus.clips])
    )
    assert whole.box_classes.tolist() == [1, 0]
    assert (part.box_classes.tolist(), part.targets.tolist()) == ([1, UNSURE], [0, 1])
    assert without_held_out_labels(whole, corpus, np.zeros(len(corpus.clips), bool)) is None
