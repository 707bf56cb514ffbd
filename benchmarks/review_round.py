"""What one round of review does for another recording of the same places.

Usage: python benchmarks/review_round.py DATA OUT [--search] [--outdoors]
OUT is that of detection.py. The true events stand in for the person who reviews.
With `--outdoors`, the places are streets, vehicles, parks and beaches instead of rooms.
"""

import sys
from pathlib import Path

import numpy as np
import soundscape

import earmark
from earmark.server.decisions import Decisions


def main(data, out, *flags):
    data, out, rng = Path(data), Path(out), np.random.default_rng(0)
    fold = "2" if "--search" in flags else "1"
    # Alternate clips of each scene recording, and sounds from different sources.
    scenes = sorted(soundscape.scene_files(data / "tut2017", [fold], "--outdoors" not in flags))
    clips, model = soundscape.esc50_clips(data / "esc50", [fold]), earmark.load(out / "run")
    first_data, out = out / "clips.csv", out / ("outdoors" if "--outdoors" in flags else "indoors")
    sounds = [(path, label) for path, label, known in clips if known]
    sources = sorted({path.name.split("-")[1] for path, _ in sounds})
    truth = {}
    for half, name in enumerate(("reviewed", "other")):
        own = [sound for sound in sounds if sound[0].name.split("-")[1] in sources[half::2]]
        background = soundscape.background(scenes[half::2], 600, rng)
        mix, truth[name] = soundscape.with_sounds(background, own, rng)
        soundscape.save(out / name, mix, truth[name])
    if not (out / "retrained" / "model.onnx").exists():
        decisions = Decisions(out / "reviews.csv", None)
        for event in model.detect(out / "reviewed" / "mix.wav"):
            heard = {
                b.label
                for b in truth["reviewed"]
                if b.start_s <= event.end and event.start <= b.end_s
            }
            verdict = "accept" if event.label in heard else "relabel" if heard else "reject"
            decisions.decide("reviewed/mix.wav", event, verdict, min(heard, default=""))
        earmark.train([first_data, out / "reviews.csv"], out / "retrained")
    for name, own in (("before", model), ("after", earmark.load(out / "retrained"))):
        print(f"{name}: {soundscape.scores(own, out / 'other')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
