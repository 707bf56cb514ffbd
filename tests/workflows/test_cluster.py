"""Dask processes on loopback, some of which cannot import earmark."""

import json
import subprocess
import sys
import time

import pytest

from earmark import EarmarkError
from earmark.cluster import connect_to_cluster
from earmark.tables.read import Row

DASK = "from dask.__main__ import main; main()"
WITHOUT_EARMARK = f"import sys; sys.modules['earmark'] = None; {DASK}"


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler without earmark and a worker, and gives their address."""
    started, file = [], tmp_path / "at.json"
    shared = [f"--scheduler-file={file}", "--host=127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address=127.0.0.1:0"]

    def start(worker):
        for program in (
            [WITHOUT_EARMARK, "scheduler", "--port=0"],
            [worker, "worker", "--nthreads=1", "--no-nanny"],
        ):
            command = [sys.executable, "-c", *program, *shared]
            started.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        while not file.exists() or not file.read_text().endswith("}"):
            assert started[0].poll() is None
            time.sleep(0.1)
        return json.loads(file.read_text())["address"]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_the_scheduler_does_not_need_earmark(cluster, tmp_path):
    row = Row(tmp_path, 7, ["1.5", "many"])
    with connect_to_cluster(cluster(DASK)) as workers:
        results = list(workers.map(Row.error, row, ["a", "b"]))
        assert [(type(one), str(one)[-4:]) for one in results] == [
            (EarmarkError, "7: a"),
            (EarmarkError, "7: b"),
        ]
        with pytest.raises(EarmarkError, match="not a number"):
            list(workers.map(Row.number, row, [0, 1]))


def test_a_worker_without_earmark_is_named(cluster, tmp_path):
    with (
        connect_to_cluster(cluster(WITHOUT_EARMARK)) as workers,
        pytest.raises(EarmarkError, match="worker cannot import earmark"),
    ):
        list(workers.map(Row.number, Row(tmp_path, 1, ["1"]), [0]))
