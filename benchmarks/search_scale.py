"""The cost of `search`: indexing against `detect`, disk space, and a further query.

    python benchmarks/search_scale.py BIRDS/train [HOURS...]

The recordings are joined into one of ten minutes. An archive of HOURS is made of links to that,
and its index of copies of those rows, which a query reads as it would any others. Times are CPU
seconds of whole commands on one thread, and for a further search the median of three.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from common import EARMARK

from earmark.datasets.clips import Clip
from earmark.retrieval import index as indexing
from earmark.retrieval.active_learning import next_questions
from earmark.retrieval.encoder import BuiltinEncoder, key_of
from earmark.retrieval.examples import example_rows
from earmark.retrieval.query import fit_queries
from earmark.workflows.search import RecordingSet

FILES_PER_HOUR = 6


def cost(*arguments):
    """The CPU seconds and the peak memory in MB of one command."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*EARMARK, *arguments, "--threads", "1"], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def linked(recording, folder, hours):
    folder.mkdir()
    for number in range(hours * FILES_PER_HOUR):
        (folder / f"{number:05}.wav").symlink_to(recording)
    return folder


def repeat_index(index, folder):
    entries = [index.entries[0]._replace(path=str(file)) for file in RecordingSet(folder).files]
    index.number_of = {entry.path: 0 for entry in entries}
    path = index.store.folder / f"index-{key_of([str(folder)])}" / "copies.rows"
    indexing._write(index.store, path, entries, index, index.number_of)
    return path


def main(birds, *all_hours):
    with tempfile.TemporaryDirectory() as name:
        scratch, files = Path(name), sorted(Path(birds).glob("*.wav"))[:200]
        os.environ |= {"EARMARK_CACHE": str(scratch / "cache"), "OMP_NUM_THREADS": "1"}
        # Without its bytecode, Python compiles every module at each start.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        rate = soundfile.info(files[0]).samplerate
        audio = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
        soundfile.write(long := scratch / "long.wav", audio[: 3600 // FILES_PER_HOUR * rate], rate)
        hour, example = linked(long, scratch / "hour", 1), f"{files[0]}@2.3-2.6"
        search = "search", example, "--in"
        cost(*search, files[1])  # Writes the bytecode.
        shutil.rmtree(scratch / "cache")
        print(f"first search, one hour: {cost(*search, hour)[0]:.1f} s")
        sizes = (file.stat().st_size for file in (scratch / "cache").rglob("*.rows"))
        print(f"on disk for that hour at {rate} Hz: {sum(sizes) / 1e6:.1f} MB", flush=True)
        print(f"the same at 16 kHz: {cost(*search, hour, '--rate', '16000')[0]:.1f} s")
        print(f"detect with the starter: {cost('detect', hour)[0]:.1f} s")
        train = "train", example, "--unlabelled", hour, "-o", (run := scratch / "run")
        subprocess.run([*EARMARK, *train], check=True, capture_output=True)
        print(f"detect with the search's model: {cost('detect', hour, '-m', run)[0]:.1f} s")
        index = RecordingSet(hour).indexed(BuiltinEncoder(rate, 1), None)
        for hours in map(int, all_hours or (100, 1000)):
            path = repeat_index(index, folder := linked(long, scratch / str(hours), hours))
            seconds, memory = sorted(cost(*search, folder) for _ in range(3))[1]
            print(
                f"further search, {hours} hours: {seconds:.2f} s, {memory:.0f} MB of memory, "
                f"index {path.stat().st_size / 1e6:.0f} MB; "
                f"ranking anew on the page: {ranking_seconds(index, path):.2f} s",
                flush=True,
            )
            path.unlink()


def ranking_seconds(hour, path):
    index = indexing.Index(hour.store, path)
    clips = [Clip(Path(entry.path), ("call",), None, 2.3, 2.6) for entry in index.entries[:40]]
    started = time.process_time()
    (query,) = fit_queries(clips, example_rows(clips, index), index)
    next_questions(index, query, 9, len(clips))
    return time.process_time() - started


if __name__ == "__main__":
    main(*sys.argv[1:])
