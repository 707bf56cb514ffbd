"""What one round of review does for an hour of other recordings of the same places.

Usage: python benchmarks/review_round.py DATA OUT [--search] [--outdoors]
OUT is that of detection.py. The true events stand in for the person who reviews.
With `--outdoors`, the places are streets, vehicles, parks and beaches instead of rooms.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundscape

import earmark
from earmark.outputs.owner import OutputConflict
from earmark.server.decisions import Detection
from earmark.server.review import Review

MIXES = 6


def heard_in(boxes, start, end):
    return {box.label for box in boxes if box.start_s <= end and start <= box.end_s}


def review(model, out, boxes):
    """As the page does it."""
    session = Review(model, out / "reviewed", out / "reviews.csv", earmark.DetectOptions())
    session.start()
    while (page := session.page(None, "least", size=10_000))["searching"]:
        time.sleep(0.1)
    for found in page["detections"]:
        heard = heard_in(boxes, found["start"], found["end"])
        verdict = "accept" if found["label"] in heard else "relabel" if heard else "reject"
        detection = Detection(found["recording"], found["start"], found["end"], found["label"])
        with suppress(OutputConflict):  # An earlier decision may have settled it.
            session.decide(detection, verdict, min(heard, default=""))
    session.stop()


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
    for half, name in [(0, "reviewed"), *((1, f"others/{number}") for number in range(MIXES))]:
        own = [sound for sound in sounds if sound[0].name.split("-")[1] in sources[half::2]]
        background = soundscape.background(scenes[half::2], 600, rng)
        mix, truth[name] = soundscape.with_sounds(background, own, rng)
        soundscape.save(out / name, mix, truth[name])
    if not (out / "retrained" / "model.onnx").exists():
        review(model, out, truth["reviewed"])
        earmark.train([first_data, out / "reviews.csv"], out / "retrained", model="compact")
    for name, own in (("before", model), ("after", earmark.load(out / "retrained"))):
        empty = sum(
            not heard_in(boxes, event.start, event.end)
            for mix, boxes in truth.items()
            if mix != "reviewed"
            for event in own.detect(out / mix / "mix.wav")
        )
        print(f"{name}: {soundscape.scores(own, out / 'others')}, {empty} on the background alone")


if __name__ == "__main__":
    main(*sys.argv[1:])
