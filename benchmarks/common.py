"""What the benchmarks share."""

import csv
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import earmark
from earmark.datasets.load import load_data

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
            # Without its bytecode, Python compiles every module at each start.
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    return seconds(run, repeats)


@contextmanager
def served(model):
    """The process of `earmark serve`, and its port."""
    command = [*EARMARK, "serve", "-m", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(re.search(r":(\d+) ", server.stderr.readline())[1])
        finally:
            server.terminate()


def yamnet_seconds(yamnet, folder, spreads, repeats):
    """The time of YAMNet as a whole process, with the fastest of these ways to use the cores."""
    peer = [sys.executable, Path(__file__).with_name("yamnet.py"), yamnet, folder]
    return min(process_seconds([*peer, spread], repeats) for spread in spreads)


def report(what, ours_s, peer, peer_s):
    print(
        f"{what}: {ours_s:.3f} s; {peer}: {peer_s:.3f} s; ratio {peer_s / ours_s:.2f}", flush=True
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


def options_of(arguments):
    """`KEY=VALUE` arguments, as keywords of `crossval`."""
    settings = dict(argument.split("=") for argument in arguments if "=" in argument)
    own = ("model", "backbone", "fine_tune", "effort", "test_fold")
    return {**{key: settings.pop(key) for key in own if key in settings}, "settings": settings}


def clips_of(data):
    return load_data(data, earmark.DataOptions()).dataset.clips


def write_table(path, clips, **columns):
    """`columns` are functions of a clip."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [
        (c.path.resolve(), *c.labels, c.group, *(f(c) for f in columns.values())) for c in clips
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "group", *columns), *rows])
    return path


def few_shot(clips, shots, out, **options):
    """Each fold is tested after `train` on so many random clips a class from the others."""
    rng, accuracies = random.Random(0), []
    for fold in sorted({clip.fold for clip in clips}):
        pools, run = defaultdict(list), out / fold
        for clip in clips:
            pools[clip.labels if clip.fold != fold else None].append(clip)
        chosen = pools.pop(None) + [c for pool in pools.values() for c in rng.sample(pool, shots)]
        table = write_table(
            run / "clips.csv", chosen, split=lambda c, k=fold: "test" if c.fold == k else "train"
        )
        if not (run / "metrics.json").exists():
            earmark.train(table, run, **options)
        accuracies.append(100 * json.loads((run / "metrics.json").read_text())["accuracy"])
    folds = " ".join(f"{accuracy:.1f}" for accuracy in accuracies)
    print(f"{out.name}: {statistics.mean(accuracies):.1f}; folds {folds}", flush=True)
