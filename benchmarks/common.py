"""What the benchmarks share."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import earmark

EARMARK = [sys.executable, "-m", "earmark"]


def seconds(work, repeats=1):
    """The median wall time of `work()`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def process_seconds(command, repeats=1):
    """The median wall time of a whole process, each time with an empty feature cache."""

    def run():
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "EARMARK_CACHE": cache}
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    return seconds(run, repeats)


def report(what, ours_s, peer, peer_s):
    print(
        f"{what}: {ours_s:.2f} s; {peer}: {peer_s:.2f} s; ratio {peer_s / ours_s:.2f}", flush=True
    )


def scored(data, out, **options):
    """The metrics of a cross-validation, which is run only if `out` does not hold it yet."""
    if not (out / "metrics.json").exists():
        earmark.crossval(data, out, **options)
    metrics = json.loads((out / "metrics.json").read_text())
    low, high = (100 * edge for edge in metrics["accuracy_interval"])
    folds = " ".join(f"{100 * fold['accuracy']:.1f}" for fold in metrics["folds"])
    print(
        f"{out.name}: {100 * metrics['accuracy']:.1f} ({low:.1f} to {high:.1f}); folds {folds}",
        flush=True,
    )
    return metrics
