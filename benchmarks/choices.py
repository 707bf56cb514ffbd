"""What each model and effort costs: one fit on ESC-10 with an empty cache, then `predict`.

Usage: python benchmarks/choices.py ESC10 [WORD ...]
It fits on 240 clips, calibrates on 80 and tests on 80. With words, only the choices that hold one
of them are run.
"""

import sys
import tempfile
from pathlib import Path

from common import EARMARK, clips_of, process_seconds, seconds, write_table

import earmark
from earmark.models.catalogue import BACKBONES, SUMMARIES

# The papers' models get the schedules of their tables in the docs.
CAPSULE = "--epochs 10"
KERVOLUTION = (
    "--epochs 45 --set crop_frames=101 --set finish=0.12 --set schedule=linear "
    "--set learning_rate=0.003"
)
EFFORTS = ("quick", "normal", "high")
CHOICES = [
    *(f"--model {name} --effort {effort}" for name in ("base", "compact") for effort in EFFORTS),
    *(f"--backbone yamnet --effort {effort}" for effort in EFFORTS[1:]),
    *(f"--backbone {name}" for name in BACKBONES if "whisper" in name),
    "--backbone whisper-small --effort high",
    *(
        f"--model {name} {CAPSULE if 'lstm' in name else KERVOLUTION}"
        for name in SUMMARIES
        if name not in ("base", "compact", "detector")
    ),
]


def main(esc10, *words):
    files = sorted(Path(esc10).rglob("*.wav"))[::4]
    roles = {"1": "test", "2": "validation"}
    for choice in CHOICES:
        if words and not any(word in choice for word in words):
            continue
        with tempfile.TemporaryDirectory() as out:
            table = write_table(
                Path(out, "clips.csv"),
                clips_of(esc10),
                split=lambda clip: roles.get(clip.path.name[0], "train"),
            )
            command = [*EARMARK, "train", table, "-o", out, *choice.split()]
            train_s, model = process_seconds(command), earmark.load(out)
        rate = len(files) / seconds(lambda model=model: list(model.predict_files(files)))
        name, size = " ".join(choice.split()[1:4:2]), len(model.content) / 1e6
        print(f"{name}: {train_s:.0f} s, {size:.1f} MB, {rate:.0f} clips a second", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
