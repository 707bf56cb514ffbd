import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from model_kinds import model_of
from sounds import RATE, recording

from earmark.cli import event_command
from earmark.onnx_export.convert import with_metadata

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell")
AUDIO = recording(9, [(1, 2, "low"), (5, 7, "high")]).tobytes()
ODD_LABEL = "$(touch made); `touch made` '\"\n"


@pytest.fixture
def listening(tmp_path, tmp_path_factory):
    model = model_of("base", tmp_path_factory)
    info = replace(model.info, labels=("high", ODD_LABEL, "mid"))
    (tmp_path / "a.onnx").write_bytes(with_metadata(model.content, info))
    command = [sys.executable, "-m", "earmark", "listen", "-m", "a.onnx", "--latency", "0.5"]
    command += ["--rate", str(RATE), "--pcm", "f32le"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return lambda *more: subprocess.Popen([*command, *more], cwd=tmp_path, **pipes)


@pytest.mark.parametrize(
    ("options", "chosen"),
    [([], [0, 2]), (["--exec-on", "close"], [1, 3]), (["--exec-on", "both"], [0, 1, 2, 3])],
)
def test_the_command_reads_each_line_in_order(listening, tmp_path, options, chosen):
    process = listening("--exec", "cat >> got; echo chatter; exit 3", *options)
    output, errors = process.communicate(AUDIO, timeout=120)
    lines = output.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [ODD_LABEL] * 2 + ["high"] * 2
    assert (tmp_path / "got").read_bytes().splitlines() == [lines[n] for n in chosen]
    assert errors.count(b"chatter") == errors.count(b"status 3") == len(chosen)
    assert (process.returncode, (tmp_path / "made").exists()) == (0, False)


def test_a_command_that_hangs_holds_up_no_audio_and_dies_with_its_children(listening):
    with listening("--exec", "sleep 1000 & sleep 1000", "--exec-timeout", "1000") as process:
        process.stdin.write(AUDIO)
        process.stdin.flush()
        states = [json.loads(process.stdout.readline())["state"] for _ in range(4)]
        assert states == ["open", "close"] * 2
        process.send_signal(signal.SIGTERM)
        # A child that lived on would keep this pipe open.
        errors = process.communicate(timeout=120)[1]
    assert b"listening has stopped" in errors
    assert b"had run for 1 event" in errors


def test_a_timeout_and_a_full_queue_are_reported(monkeypatch, capfd):
    monkeypatch.setattr(event_command, "MAX_WAITING", 2)
    runs = event_command.EventCommand("sleep 1000", 0.1, threading.Event())
    for line in ("first", "x" * 200_000, "third"):
        runs.submit(line)
    with runs:
        pass
    errors = capfd.readouterr().err
    assert (errors.count("killed after 0.1 s"), "skips this one: third" in errors) == (2, True)


@pytest.mark.parametrize(
    "options",
    [["--exec", " "], ["--exec-on", "close"], ["--exec", "true", "--exec-timeout", "0"]],
)
def test_options_that_cannot_act_are_refused(cli, options):
    status, _, errors = cli("listen", *options)
    assert (status, "--exec" in errors) == (2, True)
