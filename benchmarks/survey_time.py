"""The time and memory of `validate` and `summarize`, on a made-up job of 20 classes.

Usage: python benchmarks/survey_time.py RECORDINGS EVENTS_IN_EACH
"""

import resource
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import earmark
from earmark.inference.recording_events import RecordingEvents
from earmark.outputs.journal import Journal
from earmark.outputs.owner import hidden_beside

SITES, CLASSES, DECISIONS = 20, 20, 1000


def make_job(folder, recordings, each):
    """Recordings of ten minutes, which exist only in the journal."""
    rng, table = np.random.default_rng(0), folder / "events.csv"
    job = {"model": "0" * 64, "inputs": [str(folder)], "options": [{"channel": None}]}
    journal = Journal(hidden_beside(table, "journal"), job)
    with table.open("w") as events, (folder / "reviews.csv").open("w") as reviews:
        print("path,start,end,label,confidence", file=events)
        print("path,start,end,label,decision,detected", file=reviews)
        for number in range(recordings):
            began = datetime(2024, 5, 1) + number // SITES * timedelta(minutes=30)
            path = folder / f"site{number % SITES}/{began:%Y%m%d_%H%M%S}.wav"
            journal.add(RecordingEvents(str(path), 600.0, 48000, began, []), [])
            for start in np.linspace(0, 598, each).round(2):
                label, score = f"bird{rng.integers(CLASSES)}", round(rng.uniform(0.1, 1), 4)
                print(f"{path},{start},{start + 1:.2f},{label},{score}", file=events)
                if rng.random() < DECISIONS / (recordings * each):
                    answer = "yes" if rng.random() < score else "no"
                    print(f"{path},{start},{start + 1:.2f},,{answer},{label}", file=reviews)
    journal.finish([])
    return table


def main(recordings, each):
    with tempfile.TemporaryDirectory() as scratch:
        table = make_job(folder := Path(scratch), int(recordings), int(each))
        for name, job in {
            "validate": lambda: earmark.validate(table),
            "summarize to a table": lambda: earmark.summarize(
                table, folder / "a.csv", by="site,night"
            ),
            "summarize to a folder": lambda: earmark.summarize(table, folder / "all"),
        }.items():
            started = time.process_time()
            job()
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{name}: {time.process_time() - started:.1f} s of CPU, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
