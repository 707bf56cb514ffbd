import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from sounds import RATE, noise, recording, write

from earmark import EarmarkError
from earmark.audio import live

PLACED = [(1, 2, "low"), (4, 7, "high")]


def listening(run, *arguments, **options):
    command = [sys.executable, "-m", "earmark", "listen", "-m", run.folder, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def changes(lines):
    return [(line["state"], line.get("label")) for line in map(json.loads, lines)]


def test_piped_samples_give_the_events_of_the_file(run, model):
    pcm = (recording(7, PLACED, rate=44100) * 32767).astype("<i2")
    process = listening(run, "--rate", "44100", "--channels", "2", stdin=subprocess.PIPE)
    output, _ = process.communicate(np.repeat(pcm, 2).tobytes(), timeout=60)
    ended = [line for line in map(json.loads, output.splitlines()) if line["state"] == "close"]
    assert [(e["start"], e["end"], e["label"]) for e in ended] == [
        (e.start, e.end, e.label) for e in model.detect(pcm, 44100)
    ]
    assert (len(ended), process.returncode) == (2, 0)


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_lines_come_at_once_and_a_signal_closes_open_events(run, number):
    with listening(run, "--rate", str(RATE), "--pcm", "f32le", stdin=subprocess.PIPE) as process:
        process.stdin.write(recording(7, PLACED).tobytes())
        process.stdin.flush()
        early = [process.stdout.readline() for _ in range(3)]
        assert changes(early) == [("open", "low"), ("close", "low"), ("open", "high")]
        process.send_signal(number)
        assert changes(process.stdout) == [("close", "high")]
        assert process.wait(10) == 0


@pytest.mark.parametrize(
    ("sent", "options", "cause"),
    [(b"RIFF1234", ["--rate", "8000"], b"No raw"), (b"12", [], b"--rate")],
)
def test_wrong_piped_input_is_named(run, sent, options, cause):
    assert cause in listening(run, *options, stdin=subprocess.PIPE).communicate(sent, timeout=60)[1]


@pytest.fixture
def driver(monkeypatch):
    """Stands in for PortAudio: delivers `blocks` of (samples, overflow), and then nothing."""
    blocks = []

    def stream(*_, callback):
        def start():
            for samples, overflow in blocks:
                callback(
                    samples[:, None], len(samples), None, SimpleNamespace(input_overflow=overflow)
                )

        return SimpleNamespace(start=start, close=lambda: None)

    device = {"name": "mock", "index": 0, "max_input_channels": 1, "default_samplerate": RATE}
    mock = SimpleNamespace(
        query_devices=lambda *_: device, InputStream=stream, PortAudioError=OSError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", mock)
    monkeypatch.setattr(live, "STALLED_S", 0.2)
    return blocks


def test_dropped_audio_is_reported_and_a_dead_microphone_is_an_error(cli, run, driver):
    driver += [(block, n == 60) for n, block in enumerate(recording(7, PLACED).reshape(-1, 800))]
    status, output, errors = cli("listen", "-m", run.folder, "--device", "mock")
    assert (status, "stopped sending" in errors, "At 3.0 s" in errors) == (1, True, True)
    assert {("dropped", None), ("close", "high")} <= set(changes(output.splitlines()))
    assert "high" in cli("listen", "-m", run.folder, "--device", "mock", "--format", "live")[1]
    driver[:] = [(np.zeros(RATE, "f4"), False)] * 12
    assert "muted" in cli("listen", "-m", run.folder, "--device", "mock")[2]


def test_a_backlog_is_bounded_and_counted(driver, monkeypatch):
    monkeypatch.setattr(live, "BACKLOG_S", 0.1)
    driver += [(noise(0.05), False)] * 5
    microphone = live.Microphone(None, None, 1)
    items = microphone.items(threading.Event())
    assert [len(next(items)) for _ in range(2)] == [800, 800]
    microphone._take(noise(0.05)[:, None], 800, None, SimpleNamespace(input_overflow=False))
    assert next(items) == live.DroppedAudio(2400)


@pytest.fixture
def windows(monkeypatch):
    """Three microphones under each host API. MME cuts names to 31 characters."""
    apis = ["MME", "Windows DirectSound", "Windows WASAPI", "Windows WDM-KS"]
    names = ["Microphone Array (Realtek(R) Audio)", "Line (USB)", "Line (USB) 2"]
    usual = {"max_input_channels": 1, "default_samplerate": RATE}
    devices = [
        {"index": 3 * api + n, "name": name if api else name[:31], "hostapi": api, **usual}
        for api in range(len(apis))
        for n, name in enumerate(names)
    ]

    def query(device=None, kind=None):
        if not isinstance(device, str):
            return devices if device is None else devices[device]
        described = [(f"{one['name']}, {apis[one['hostapi']]}".lower(), one) for one in devices]
        # As in sounddevice, no match and several are both a ValueError.
        (found,) = (one for text, one in described if all(w in text for w in device.split()))
        return found

    mock = SimpleNamespace(
        query_devices=query, query_hostapis=lambda api: {"name": apis[api]}, PortAudioError=OSError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", mock)


def test_windows_lists_each_microphone_once(windows):
    assert [number for number, *_ in live.input_devices()] == [0, 1, 2]


@pytest.mark.parametrize(
    ("asked", "index"),
    [
        ("realtek", 0),
        ("Microphone Array (Realtek(R) Audio)", 0),
        ("realtek audio", 0),
        ("Line (USB)", 1),
        ("realtek wasapi", 6),
        ("7", 7),
    ],
)
def test_a_microphone_is_found_by_name_under_several_host_apis(windows, asked, index):
    assert live.Microphone(asked, None, 1)._index == index


@pytest.mark.parametrize(("asked", "cause"), [("usb", "Several.*1, 2"), ("rode", "No microphone")])
def test_a_name_that_fits_several_microphones_or_none_is_refused(windows, asked, cause):
    with pytest.raises(EarmarkError, match=cause):
        live.Microphone(asked, None, 1)


@pytest.mark.skipif(not shutil.which("pulseaudio"), reason="needs PulseAudio as a virtual device")
def test_a_virtual_sound_device(run, tmp_path, tmp_path_factory):
    home = tmp_path_factory.mktemp("pa")
    (home / ".asoundrc").write_text("pcm.virtual { type pulse\n device loop.monitor }\n")
    environment = {**os.environ, "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    environment |= {"XDG_CONFIG_HOME": str(home), "PULSE_SERVER": f"unix:{home}/socket"}
    modules = [
        f"native-protocol-unix socket={home}/socket auth-anonymous=1",
        "null-sink sink_name=loop norewinds=1",
    ]
    command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load=module-{m}" for m in modules)]
    server = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    try:
        while subprocess.run(["pactl", "info"], env=environment, capture_output=True).returncode:
            assert server.poll() is None
            time.sleep(0.1)
        with listening(run, "--device", "virtual", env=environment) as process:
            try:
                assert b"Listening" in process.stderr.readline()
                played = write(tmp_path / "a.wav", recording(5, [(2, 4, "low")]))
                subprocess.run(["paplay", "-d", "loop", played], env=environment, check=True)
                lines = [process.stdout.readline() for _ in range(2)]
                assert all(lines), process.stderr.read()
                assert changes(lines) == [("open", "low"), ("close", "low")]
                server.kill()
                assert process.wait(30) != 0
            finally:
                process.kill()
    finally:
        server.kill()
        server.wait()
