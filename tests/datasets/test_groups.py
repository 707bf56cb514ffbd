import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soxr
from sounds import RATE, class_folders, encode, noise, recording, tone, write

import earmark
from earmark.datasets.clips import Clip
from earmark.datasets.corpus import read_corpus
from earmark.datasets.name_groups import sources_by_name


def grouped(corpus):
    members = {}
    for clip, group in zip(corpus.clips, corpus.groups.index, strict=True):
        members.setdefault(group, set()).add(clip.path.stem)
    return sorted(sorted(names) for names in members.values() if len(names) > 1)


def test_overlapping_cuts_are_found_through_gain_rate_and_encoding(tmp_path):
    whole = noise(10, seed=99)
    write(tmp_path / "x/first.wav", whole[: 4 * RATE])
    write(tmp_path / "x/quiet.wav", 0.05 * whole[2 * RATE + 123 : 6 * RATE])
    resampled = soxr.resample(whole[4 * RATE + 77 : 8 * RATE], RATE, 44100)
    encode(tmp_path / "x/lossy.mp3", resampled, "mp3", 44100)
    for seed, name in enumerate("abcdef"):
        write(tmp_path / f"y/{name}.wav", noise(4, seed))
    assert grouped(read_corpus(tmp_path, None)) == [["first", "lossy", "quiet"]]


def test_a_resampled_copy_of_a_short_clip_is_a_copy(tmp_path):
    write(tmp_path / "x/first.wav", noise(0.2))
    write(tmp_path / "x/other.wav", noise(0.2, seed=1))
    write(tmp_path / "x/second.wav", soxr.resample(noise(0.2), RATE, 22050), 22050)
    assert read_corpus(tmp_path, None).groups.copies.tolist() == [0, 1, 0]


def test_the_same_kind_of_sound_is_not_shared_audio(tmp_path):
    pulses = tone(700, 3) * (np.arange(3 * RATE) % 4000 < 1000)
    for seed, name in enumerate("abcdef"):
        write(tmp_path / f"beeps/{name}.wav", pulses + noise(3, seed, level=0.003))
        write(tmp_path / f"bursts/{name}.wav", recording(0.5, [(0.2, 0.3, "mid")], 50 + seed))
        write(tmp_path / f"silent/{name}.wav", np.zeros(RATE))
    assert grouped(read_corpus(tmp_path, None)) == []


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("100648-1-0-0 100648-1-1-0 7061-1-0-0 7061-1-0-1", 2),
        ("1-100032-A-0 1-100032-B-0 1-110389-A-0 2-114280-A-0", 3),
        ("a001_160_170 a001_50_60 a002_0_10 a002_10_20", 2),
        ("XC1234 XC1234_2 XC999 XC998", 3),
        ("20240501_060000_0 20240501_060000_3 20240501_070000_0 20240501_080000_0", 3),
        ("rec1_0 rec1_1 rec2_0 rec2_1", 2),
        ("mix_12-dog_000_ mix_12-dog_001_ mix_13-dog_000_ mix_13-dog_001_", 2),
        ("pond_0.0_3.0 pond_3.0_6.0 wood_0.0_3.0 wood_3.0_6.0", 2),
        ("0.913_1_pond_0s_3s 0.852_2_pond_3s_6s 0.852_3_wood_0s_3s 0.704_4_wood_6s_9s", 2),
        ("kitchen_chunk1 kitchen_chunk2 hall_chunk1 hall_chunk2", 2),
        ("dog_001 dog_002 dog_003 dog_004", 4),
        ("clip_1 clip_2 clip_3 clip_4", 4),
        ("2024_dog_1 2024_dog_2 2024_dog_3 2024_dog_4", 4),
        ("001 002 003 004", 4),
    ],
)
def test_sources_from_file_names(names, groups):
    clips = [Clip(Path(f"{name}.wav"), ("dog",)) for name in names.split()]
    keys = [key or index for index, key in enumerate(sources_by_name(clips))]
    assert len(set(keys)) == groups


def test_a_prefix_that_names_a_class_is_not_a_source():
    clips = [
        Clip(Path(f"tone{hz}_{n}.wav"), (c,)) for hz, c in ((440, "a"), (880, "b")) for n in "12"
    ]
    assert sources_by_name(clips) == [None] * 4


@pytest.mark.parametrize("name", ["{}_2024050{}_060000", "{}_nohash_{}"])
def test_recorders_and_speakers_in_names_are_groups(tmp_path, name):
    for seed, (origin, label) in enumerate(product(("ada", "bob"), "xy")):
        write(tmp_path / label / f"{name.format(origin, seed + 1)}.wav", noise(0.1, seed))
    assert read_corpus(tmp_path, None).groups.index.tolist() == [0, 1, 0, 1]
    assert grouped(read_corpus(tmp_path, earmark.DataOptions(group_by="file"))) == []


def findings(data):
    return {finding.kind: finding.items for finding in earmark.check(data).findings}


def test_clean_data_has_no_findings(clips):
    audit = earmark.check(clips)
    assert audit.findings == []
    assert audit.summary["classes"]["low"] == {
        "clips": 10,
        "hours": pytest.approx(5 / 3600),
        "groups": 10,
    }


def test_the_audit_finds_planted_faults(tmp_path):
    class_folders(tmp_path)
    (tmp_path / "low/broken.wav").write_text("no audio")
    write(tmp_path / "low/silent.wav", np.zeros(RATE))
    write(tmp_path / "low/loud.wav", np.clip(tone(400, 0.5, level=3), -1, 1))
    write(tmp_path / "LOW /spelled.wav", noise(0.5, 77))
    write(tmp_path / "rare/alone.wav", noise(0.5, 2, 44100), 44100)
    shutil.copy(tmp_path / "low/low_0.wav", tmp_path / "mid/twin.wav")
    found = findings(tmp_path)
    expected = {
        "unreadable": "broken.wav",
        "silent": "silent.wav",
        "clipped": "loud.wav",
        "similar_labels": "'low' = 'LOW'",
        "tiny_class": "rare (1)",
        "single_source": "rare",
        "sample_rate_separates": "rare (44100 Hz)",
        "duplicate": "twin.wav",
        "conflicting_labels": "twin.wav",
    }
    assert found.keys() == expected.keys()
    assert all(expected[kind] in " ".join(items) for kind, items in found.items())


def test_the_audit_finds_faulty_folds(clips, tmp_path):
    rows = [("low/low_0", 1, "s"), ("low/low_1", 2, "s"), ("mid/mid_0", 1, "t")]
    lines = [f"{clips / name}.wav,{name[:3]},{fold},{group}" for name, fold, group in rows]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,fold,group", *lines]))
    found = findings(tmp_path / "t.csv")
    assert found["missing_from_fold"] == ("mid in fold 2",)
    assert found["group_crosses_folds"] == ("low_0.wav (fold 1) and low_1.wav (fold 2)",)
