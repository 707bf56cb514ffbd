"""Rejection of other sounds, and detection in real background, for a model of the ESC-10 classes.

Usage: python benchmarks/detection.py DATA OUT [--search] [--background] [KEY=VALUE ...]
DATA holds esc50 and tut2017. `--search` leaves the first fold of both sets untouched.
`--background` adds 100 outdoor scenes to the training data.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import soundscape
from common import options_of
from sklearn.metrics import roc_auc_score

import earmark


def trained(data, out, folds, scene_folds, with_background, choices):
    rows = [
        (p.resolve(), label)
        for p, label, known in soundscape.esc50_clips(data / "esc50", folds)
        if known
    ]
    if with_background:
        scenes = soundscape.scene_files(data / "tut2017", scene_folds, indoors=False)
        rows += [(path.resolve(), "background") for path in scenes[:: len(scenes) // 100][:100]]
    out.mkdir(parents=True, exist_ok=True)
    with (out / "clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    if not (out / "run" / "model.onnx").exists():
        options = earmark.DataOptions(window_s=5.0)
        earmark.train(out / "clips.csv", out / "run", options=options, **choices)
    return earmark.load(out / "run")


def rejection(model, clips):
    answers = list(model.predict_files([path for path, *_ in clips]))
    known = np.array([known for *_, known in clips])
    right = np.array([a.label == label for a, (_, label, _) in zip(answers, clips, strict=True)])
    unknown = np.array([answer.label == "unknown" for answer in answers])
    print(
        f"AUROC {roc_auc_score(known, [answer.confidence for answer in answers]):.3f}; known and "
        f"right {100 * right[known].mean():.1f}%; "
        f"others unknown {100 * unknown[~known].mean():.1f}%"
    )


def detection(model, clips, scenes, folder, seed, levelled):
    rng = np.random.default_rng(seed)
    sounds = [(path, label) for path, label, known in clips if known]
    mix, boxes = soundscape.with_sounds(
        soundscape.background(scenes, 600, rng, levelled), sounds, rng
    )
    soundscape.save(folder, mix, boxes)
    print(f"{folder.name}: {soundscape.scores(model, folder)}", flush=True)


def main(data, out, *arguments):
    data, out = Path(data), Path(out)
    test, *others = "2345" if "--search" in arguments else "12345"
    model = trained(data, out, others, others, "--background" in arguments, options_of(arguments))
    clips = soundscape.esc50_clips(data / "esc50", [test])
    rejection(model, clips)
    scenes = soundscape.scene_files(data / "tut2017", [test])
    for seed in range(3):
        detection(model, clips, scenes, out / f"levelled-{seed}", seed, levelled=True)
    detection(model, clips, scenes, out / "as-recorded-0", 0, levelled=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
