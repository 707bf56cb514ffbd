"""`search` and `search --unlike` on everyday sounds.

    python benchmarks/search_everyday.py ESC50

Five clips a class of the third fold are sought in the second. For `--unlike`, each clip of a steady
machine in those folds is a machine of its own: its first half is the normal sound, and its second
half is searched, as it is and with a knock, a click or a creak added 6 dB below its level.
"""

import csv
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from sklearn.metrics import average_precision_score, roc_auc_score

import earmark
from earmark.messages import log

MACHINES = ("washing_machine", "vacuum_cleaner", "engine")
FAULTS = ("door_wood_knock", "mouse_click", "door_wood_creaks")


def alike(clips, scratch):
    files = [file for own in clips["2"].values() for file in own]
    with (table := scratch / "examples.csv").open("w", newline="") as out:
        rows = [(file, label) for label, own in clips["3"].items() for file in own[:5]]
        csv.writer(out).writerows([("path", "label"), *rows])
    scores = defaultdict(float)
    for match in reversed(earmark.search(table, files, top=10 * len(files)).matches):
        scores[match.label, Path(match.path)] = match.confidence
    return np.mean(
        [
            average_precision_score([f in own for f in files], [scores[label, f] for f in files])
            for label, own in clips["2"].items()
        ]
    )


def unlike(clips, scratch, machine):
    """The AUROC over the clips of one kind of machine, which are searched together."""
    faults = [file for label in FAULTS for file in clips["2"][label]]
    for folder in (normal := scratch / f"{machine}-normal", now := scratch / machine):
        folder.mkdir()
    for number, file in enumerate(clips["2"][machine] + clips["3"][machine]):
        audio, rate = soundfile.read(file)
        first, second = np.split(audio / 4, 2)
        fault = soundfile.read(faults[3 * number % len(faults)])[0]
        start = np.clip(np.abs(fault).argmax() - rate // 2, 0, len(fault) - rate)
        fault, faulty = fault[start : start + rate], second.copy()
        faulty[rate // 2 :][:rate] += fault * 0.5 * second.std() / fault.std()
        soundfile.write(normal / file.name, first, rate)
        soundfile.write(now / f"good-{file.name}", second, rate)
        soundfile.write(now / f"bad-{file.name}", faulty, rate)
    matches = earmark.search(normal, now, unlike=True, top=1000).matches
    scores = {Path(match.path).name: match.confidence for match in reversed(matches)}
    return roc_auc_score([name.startswith("bad") for name in scores], list(scores.values()))


def main(esc50):
    log.setLevel("WARNING")
    clips = defaultdict(lambda: defaultdict(list))
    with Path(esc50, "meta/esc50.csv").open() as table:
        for row in csv.DictReader(table):
            file = Path(esc50, "audio", row["filename"]).resolve()
            clips[row["fold"]][row["category"]].append(file)
    with tempfile.TemporaryDirectory() as scratch:
        for machine in MACHINES:
            print(f"--unlike, {machine}: AUROC {unlike(clips, Path(scratch), machine):.2f}")
        print(f"five examples a class: mAP {alike(clips, Path(scratch)):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
