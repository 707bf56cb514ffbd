import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sounds import TINY, class_folders, noise, recording, write

import earmark
from earmark.training import loop
from earmark.training.trainer import Trainer

QUICK = {"epochs": 4, "folds": 2, "test_fold": 1}


@pytest.fixture
def stop_at_step(monkeypatch):
    """Makes the last model's training fail at a step, once, and lists the steps that are taken."""
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr("earmark.datasets.splits._ENOUGH_CLIPS", 0)
    monkeypatch.setattr("earmark.datasets.splits._ENOUGH_IN_A_CLASS", 0)
    step, taken = Trainer.step, []

    def arm(number, error):
        def failing(self, at):
            taken.append(at)
            if len(taken) == number + 1:
                raise error
            return step(self, at)

        monkeypatch.setattr(Trainer, "step", failing)
        return taken

    return arm


@pytest.mark.parametrize(
    ("model", "error"),
    [("compact", KeyboardInterrupt()), ("dcase2018", OSError(errno.ENOSPC, "No space left"))],
)
def test_training_goes_on_from_its_step_to_the_same_model(
    clips, tmp_path, stop_at_step, model, error
):
    def train(name):
        run = earmark.train(
            clips, tmp_path / name, model=model, settings={"batch_size": 4}, **QUICK
        )
        return run.metrics, (run.folder / "model.onnx").read_bytes()

    undisturbed, taken = train("a"), stop_at_step(5, error)
    with pytest.raises(type(error)):
        train("b")
    assert train("b") == undisturbed
    assert taken[:8] == [0, 1, 2, 3, 4, 5, 5, 6]


def test_changed_data_and_settings_are_named(clips, tmp_path, stop_at_step, capsys):
    data, taken = shutil.copytree(clips, tmp_path / "data"), stop_at_step(2, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        earmark.train(data, tmp_path / "run", settings=TINY, **QUICK)
    write(data / "mid/mid_3.wav", noise(0.5))
    earmark.train(data, tmp_path / "run", settings={**TINY, "dropout": 0}, **QUICK)
    errors = capsys.readouterr().err
    assert ("mid_3.wav" in errors, "architecture.dropout" in errors, taken[3]) == (True, True, 0)


def test_a_run_that_stops_while_its_files_move_in_is_finished_by_the_same_call(
    clips, tmp_path, monkeypatch
):
    replace = Path.replace

    def failing(self, target):
        if Path(target) == tmp_path / "metrics.json":
            monkeypatch.undo()
            raise KeyboardInterrupt
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        earmark.crossval(clips, tmp_path, settings=TINY, **QUICK)
    assert earmark.crossval(clips, tmp_path, settings=TINY, **QUICK).metrics["test_clips"] == 15


RANKS = """
import json, os, sys, earmark
from earmark.training.checkpoint import tensor_bytes
from earmark.estimators import from_scratch
fit = from_scratch.fit_model
def keep(*arguments):
    trained = fit(*arguments)
    open("weights" + os.environ["RANK"], "wb").write(tensor_bytes(trained.model.state_dict()))
    return trained
from_scratch.fit_model = keep
from earmark.cli.main import main
main()
"""


def test_two_processes_end_with_the_same_weights_and_one_writes(clips, tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = [
        "-o",
        "run",
        "--epochs",
        "25",
        "--folds",
        "2",
        "--set",
        "width=4",
        "--set",
        "batch_size=16",
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*launcher, "ranks.py", "train", clips, *options],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Balanced accuracy") == 1
    weights = [
        (tmp_path / name).read_bytes()
        for name in ("weights0", "weights1", "run/weights.safetensors")
    ]
    assert weights[0] == weights[1] == weights[2]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["accuracy"] > 0.9


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, in another folder than the job's."""
    home, started = tmp_path_factory.mktemp("dask"), []
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}

    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--scheduler-file=at.json",
            "--host=127.0.0.1",
        ]
        command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        started.append(
            subprocess.Popen(command, cwd=home, env=environment, stderr=subprocess.DEVNULL)
        )

    start("scheduler", "--port=0")
    for _ in range(2):
        start("worker", "--nthreads=1", "--no-nanny")
    try:
        while not (home / "at.json").exists() or not (home / "at.json").read_text().endswith("}"):
            assert started[0].poll() is None
            time.sleep(0.1)
        yield json.loads((home / "at.json").read_text())["address"], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_output_even_if_a_worker_is_killed(
    cli, run, cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    address, workers = cluster
    class_folders(Path("data"), clips=4)
    for n in range(40):
        write(Path(f"site/{n}.wav"), recording(20, [(n / 3, n / 3 + 1, "low")], n))
    for command in ("predict", "detect"):
        local = cli(command, "site", "-m", run.folder, "--format", "csv")
        assert (
            cli(command, "site", "-m", run.folder, "--format", "csv", "--scheduler", address)
            == local
        )
    for name, where in (("a.npy", []), ("b.npy", ["--scheduler", address])):
        cli("embed", "data", "-m", run.folder, "-o", name, *where)
    assert Path("a.npy").read_bytes() == Path("b.npy").read_bytes()

    command = [
        sys.executable,
        "-m",
        "earmark",
        "detect",
        "site",
        "-m",
        run.folder,
        "--format",
        "csv",
    ]
    with subprocess.Popen(
        [*command, "--scheduler", address], stdout=subprocess.PIPE, text=True
    ) as job:
        first = job.stdout.readline()
        workers[0].kill()
        assert first + job.stdout.read() == local[1]

    options = {"epochs": 2, "folds": 2, "settings": TINY}
    here, there = (
        earmark.crossval("data", n, scheduler=s, **options)
        for n, s in (("a", None), ("b", address))
    )
    assert there.metrics["folds"] == here.metrics["folds"]
    assert Path("b/predictions.csv").read_text().splitlines()[1].startswith("data")
