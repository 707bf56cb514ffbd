"""What `listen --latency` gains and costs, on held-out sounds that are laid over real scenes.

Usage: python benchmarks/latency.py DATA OUT [RECORDINGS [SECONDS]]
DATA holds esc50 and tut2017. The model is that of `detection.py`, and may share its OUT.
"""

import sys
import time
from pathlib import Path

import numpy as np
import soundscape
from detection import trained
from soundscape import RATE

BLOCK = RATE // 20  # As a microphone gives them.


def listened(model, mix, latency_s):
    """The events, and each one's label with the seconds of audio that had come when it opened."""
    stream, events, openings = model.stream(RATE, latency_s=latency_s), [], []
    for start in range(0, len(mix), BLOCK):
        for change in stream.changes(mix[start : start + BLOCK]):
            if change.state == "open":
                openings.append((change.event, stream.position))
            else:
                events.append(change.event)
    return events + stream.finish(), openings


def segments(spans):
    return {(s, label) for a, b, label in spans for s in range(int(a), int(np.ceil(b)))}


def scores(model, recordings, latency_s):
    shared = total = false_alarms = 0
    delays_s, started = [], time.process_time()
    for mix, boxes in recordings:
        events, openings = listened(model, mix, latency_s)
        truth = [(box.start_s, box.end_s, box.label) for box in boxes]
        wanted, found = segments(truth), segments((e.start, e.end, e.label) for e in events)
        shared, total = shared + len(wanted & found), total + len(wanted) + len(found)
        for event in events:
            touched = [
                a for a, b, c in truth if c == event.label and a < event.end and b > event.start
            ]
            false_alarms += not touched
            key = event.start, event.label
            opened_s = [at for one, at in openings if (one.start, one.label) == key]
            # Only an event that begins with its sound tells the delay.
            if touched and opened_s and event.start - min(touched) < 1:
                delays_s.append(opened_s[0] - min(touched))
    audio_s = sum(len(mix) for mix, _ in recordings) / RATE
    median_s, late_s = np.quantile(delays_s, [0.5, 0.9])
    return (
        f"segment F1 {2 * shared / total:.3f}; {3600 * false_alarms / audio_s:.0f} false alarms an "
        f"hour; from a sound's onset to its line {median_s:.2f} s, and {late_s:.2f} s at the 90th "
        f"percentile of {len(delays_s)}; {(time.process_time() - started) / audio_s:.1%} of a core"
    )


def main(data, out, number=3, length_s=600):
    data, folds, recordings = Path(data), "2345", []
    model = trained(data, Path(out), folds, folds, False, {})
    clips = [clip[:2] for clip in soundscape.esc50_clips(data / "esc50", ["1"]) if clip[2]]
    scenes = soundscape.scene_files(data / "tut2017", ["1"])
    for rng in map(np.random.default_rng, range(int(number))):
        background = soundscape.background(scenes, int(length_s), rng)
        recordings.append(soundscape.with_sounds(background, clips, rng))
    for latency_s in (None, 1.0, 0.5, 0.35):
        print(f"Latency {latency_s}: {scores(model, recordings, latency_s)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
