"""Long test recordings: held-out sounds laid over real scenes, with the true events."""

import csv
from pathlib import Path

import numpy as np
import soundfile
import soxr

import earmark
from earmark.annotations import Box, audacity

RATE = 16000
FRAME = RATE // 10
INDOORS = {"cafe/restaurant", "grocery_store", "home", "library", "metro_station", "office"}


def read(path):
    audio, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(audio, rate, RATE)


def scene_files(tut2017, folds, indoors=True):
    with Path(tut2017, "labels.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["fold"] in folds]
    return [Path(tut2017, r["path"]) for r in rows if (r["label"] in INDOORS) == indoors]


def esc50_clips(esc50, folds):
    """Rows of (path, label, whether it is one of ESC-10)."""
    with Path(esc50, "meta", "esc50.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["fold"] in folds]
    return [
        (Path(esc50, "audio", r["filename"]), r["category"], r["esc10"] == "True") for r in rows
    ]


def background(files, seconds, rng, levelled=True):
    """Scenes in a row, each at -40 dBFS or at the level that it was recorded at."""
    order = np.resize(rng.permutation(len(files)), seconds // 10 + 1)
    scenes = [read(files[index]) for index in order]
    gains = [0.01 / scene.std() if levelled else 1 for scene in scenes]
    return np.concatenate(list(map(np.multiply, scenes, gains, strict=True)))[: seconds * RATE]


def active_frames(audio):
    """Which 100 ms of a clip are within 30 dB of its loudest, and their mean power."""
    power = audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME).var(1)
    active = power >= power.max() / 1000
    return active, power[active].mean()


def with_sounds(scenes, clips, rng, share=0.2):
    """Adds `(path, label)` clips 6 to 15 dB over `scenes`, until they fill `share` of the time."""
    chosen, filled = [], 0
    for index in rng.permutation(len(clips)):
        if filled < share * len(scenes):
            audio = read(clips[index][0])
            chosen.append((audio, clips[index][1]))
            filled += FRAME * active_frames(audio)[0].sum()
    mix, boxes, slot = scenes.copy(), [], len(scenes) // len(chosen)
    for number, (audio, label) in enumerate(chosen):
        start = number * slot + rng.integers(slot - len(audio))
        place, (active, power) = slice(start, start + len(audio)), active_frames(audio)
        mix[place] += audio * np.sqrt(scenes[place].var() / power * 10 ** (rng.uniform(6, 15) / 10))
        edges = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
        boxes += [Box(*((start + FRAME * pair) / RATE).tolist(), label) for pair in edges]
    return mix, boxes


def save(folder, mix, boxes):
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "mix.wav", mix, RATE, subtype="FLOAT")
    with (folder / "mix.txt").open("w") as file:
        audacity.write(file, boxes)


def scores(model, folder):
    events = earmark.evaluate(model, folder).metrics["events"]
    return (
        f"segment F1 {events['segment_f1']:.3f}, recall {events['segment_recall']:.3f}, "
        f"{events['false_alarms_per_hour']:.0f} false alarms an hour"
    )
