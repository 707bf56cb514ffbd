"""Every feature through every interface, for each family of models, on generated inputs.

Usage: python benchmarks/wide.py YAMNET.tflite [FAMILY ...]
The default model gets the large inputs in full, and the slower families a twentieth of them.
"""

import functools
import http.client
import io
import logging
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path

import numpy as np
import soundfile
from common import EARMARK, process_seconds, seconds, served, yamnet_seconds
from detect_time import mp3_bytes

import earmark
from earmark.datasets.synthetic import SOUNDS, write_clip

FAMILIES = {
    "default": {"model": "base"},
    "compact": {"epochs": 10},
    "500-classes": {"epochs": 1},
    "capsule": {"model": "capsule-gmm-lstm", "epochs": 1},
    "kervolution": {"model": "subspectral-gaussian", "epochs": 1},
    "backbone": {"backbone": "whisper-tiny", "effort": "quick"},
}


def write_inputs(root, share, rng):
    """Folders of: one clip, many short files, a stereo 96 kHz file, and a long MP3."""

    def audio(length_s, rate):
        time = np.arange(round(length_s * rate)) / rate
        calls = np.sin(2 * np.pi * rng.uniform(300, 3000) * time) * (np.sin(time + 1) > 0.8)
        return (0.2 * calls + rng.normal(0, 0.01, len(time))).astype("f4")

    files, stereo_s, mp3_s = 10_000 // share, 600 // share, 3600 // share
    names = "0.2 s clip", f"{files} files of 0.5 s", f"{stereo_s} s stereo", f"{mp3_s} s MP3"
    clip, many, stereo, mp3 = folders = [root / name for name in names]
    for folder in folders:
        folder.mkdir(parents=True)
    soundfile.write(clip / "a.wav", audio(0.2, 44100), 44100)
    for number in range(files):
        soundfile.write(many / f"{number}.wav", audio(0.5, 44100), 44100)
    both = np.stack([np.tile(audio(30, 96000), stereo_s // 30) for _ in range(2)], axis=1)
    soundfile.write(stereo / "a.wav", both, 96000, "PCM_24")
    (mp3 / "a.mp3").write_bytes(mp3_bytes(audio(60, 48000)) * (mp3_s // 60))
    return folders


def write_classes(folder, many, rng):
    kinds = list(SOUNDS)
    for number in range(500 if many else len(kinds)):
        for clip in range(4 if many else 20):
            write_clip(
                folder / f"c{number}" / f"{number}x{clip}.wav", kinds[number % len(kinds)], rng
            )
    return folder


def over_http(port, feature, folder, clients=4):
    def send(files):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for path in files:
                connection.request("POST", f"/{feature}", path.read_bytes())
                with connection.getresponse() as response:
                    assert response.status == 200, response.read()
                    response.read()

    files = sorted(folder.iterdir())
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send, [files[number::clients] for number in range(clients)]))


def time_answers(run, folder, port, yamnet):
    model, vectors = earmark.load(run), run / "x.npy"
    features = {
        "predict": (["--format", "csv"], lambda: list(model.predict_files(folder))),
        "detect": (
            ["--format", "csv"],
            lambda: earmark.detect(model, folder, sys.stdout, format="csv"),
        ),
        "embed": (
            ["-o", vectors, "--overwrite"],
            lambda: earmark.embed(model, folder, vectors, overwrite=True),
        ),
    }
    spread = "files" if "files" in folder.name else "windows" if "clip" in folder.name else "parts"
    print(f"  {folder.name} (YAMNet {yamnet_seconds(yamnet, folder, [spread], 1):.2f}):", end="")
    for feature, (arguments, call) in features.items():
        with redirect_stdout(io.StringIO()):
            times = [process_seconds([*EARMARK, feature, folder, "-m", run, *arguments])]
            times.append(seconds(call))
        if feature != "embed":
            times.append(seconds(lambda feature=feature: over_http(port, feature, folder)))
        print(f"  {feature}", " / ".join(f"{one:.2f}" for one in times), end="", flush=True)
    print()


def time_tools(run, data, clip):
    commands = {
        "check": [data],
        "evaluate": [run, data],
        "explain": [clip, "-m", run, "-o", run / "why.png"],
        "export": [run, "--int8", "-o", run / "int8.onnx"],
    }
    for name, arguments in commands.items():
        print(f"  {name} {process_seconds([*EARMARK, name, *arguments]):.2f}", end="", flush=True)
    stream = earmark.load(run, threads=1).stream(48000)
    blocks = np.random.default_rng(0).normal(0, 0.01, (300, 4800)).astype("f4")
    print(f"  listen {seconds(lambda: list(map(stream.push, blocks))) / 30:.2%} of a core")


def main(yamnet, *families):
    logging.getLogger("earmark").setLevel("ERROR")
    print("Seconds: command line / Python / HTTP")
    with tempfile.TemporaryDirectory() as scratch:
        rng, inputs = np.random.default_rng(0), {}
        for family in families or FAMILIES:
            share, run = 1 if family == "default" else 20, Path(scratch, family)
            inputs[share] = inputs.get(share) or write_inputs(Path(scratch, str(share)), share, rng)
            data = write_classes(Path(scratch, f"{family}-data"), family == "500-classes", rng)
            train = functools.partial(earmark.train, data, run, folds=2, test_fold=1)
            print(f"{family}: train {seconds(functools.partial(train, **FAMILIES[family])):.2f}")
            time_tools(run, data, inputs[share][0] / "a.wav")
            with served(run) as (_, port):
                for folder in inputs[share]:
                    time_answers(run, folder, port, yamnet)


if __name__ == "__main__":
    main(*sys.argv[1:])
