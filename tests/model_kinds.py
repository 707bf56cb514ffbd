"""One briefly trained model of each kind that inference treats differently."""

import numpy as np
from published import tiny_whisper
from sounds import PITCHES, TINY, class_folders, noise, recording, sound, write

import earmark

_BRIEF = {"folds": 2, "test_fold": 1}
_trained = {}


def _clips(folder):
    return class_folders(folder / "clips", clips=6)


def _with_background(folder):
    for seed in range(6):
        write(folder / "clips" / "background" / f"{seed}.wav", noise(0.5, seed, level=0.01))
    return _clips(folder)


def _stereo(folder):
    for offset, label in enumerate(PITCHES):
        for seed in range(6):
            left = sound(label, 100 * offset + seed, seconds=0.25)
            write(folder / "clips" / label / f"{seed}.wav", np.stack([left, 0.5 * left], axis=1))
    return folder / "clips"


def _annotated(folder):
    placed = [(0.5, 0.8, "low"), (1.5, 1.8, "mid"), (2.5, 2.8, "high")]
    for seed in range(4):
        write(folder / "clips" / f"{seed}.wav", recording(3.5, placed, seed))
        (folder / "clips" / f"{seed}.txt").write_text(
            "".join(f"{a}\t{b}\t{c}\n" for a, b, c in placed)
        )
    return folder / "clips"


def _whisper(folder):
    tiny_whisper(folder / "whisper")
    return _clips(folder), {"backbone": folder / "whisper"}


def _own_network(folder):
    import torch

    class Linear(torch.nn.Linear):
        def __init__(self, classes, bands):
            super().__init__(bands, classes)

        def forward(self, features):
            embedding = features.mean((1, 3))
            return super().forward(embedding), embedding

    return _clips(folder), {"model": Linear, "epochs": 30, "settings": {"learning_rate": 0.03}}


_COMPACT = {"model": "compact", "epochs": 30, "settings": TINY}
_PAPERS = {"epochs": 10, "settings": {"batch_size": 12, "learning_rate": 3e-3}}
_KINDS = {
    "base": lambda folder: (_clips(folder), {"model": "base"}),
    "multi-label": lambda folder: (_with_background(folder), {"model": "base"}),
    "compact": lambda folder: (_clips(folder), _COMPACT),
    "ensemble": lambda folder: (_clips(folder), {**_COMPACT, "effort": "high"}),
    "detector": lambda folder: (
        _annotated(folder),
        {"epochs": 1, "settings": {"min_steps": 30, "batch_size": 2}},
    ),
    "capsules": lambda folder: (_clips(folder), {"model": "capsule-gmm-lstm", **_PAPERS}),
    "stereo": lambda folder: (_stereo(folder), {"model": "subspectral", **_PAPERS}),
    "transformer": _whisper,
    "own network": _own_network,
}
KINDS = ["starter", *_KINDS]


def model_of(kind, tmp_path_factory):
    """Each is trained once in a process."""
    if kind == "starter":
        return earmark.load()
    if kind not in _trained:
        data, options = _KINDS[kind](folder := tmp_path_factory.mktemp("kind"))
        run = earmark.train(data, folder / "run", **_BRIEF, **options)
        _trained[kind] = earmark.load(run)
    return _trained[kind]
