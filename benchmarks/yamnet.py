"""The peer: YAMNet's best class for each WAV or MP3 file, from all its windows, on all cores.

Usage: python benchmarks/yamnet.py YAMNET.tflite FOLDER windows|files|parts
The threads work inside each window, on a file each, or on a part of each file.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

RATE, WINDOW, HOP = 16000, 15600, 7680
PARTS = 60


def main(model, folder, spread):
    cores, own = os.cpu_count(), threading.local()

    def start():
        own.net = Interpreter(model, num_threads=cores if spread == "windows" else 1)
        own.net.allocate_tensors()
        own.audio = own.net.get_input_details()[0]["index"]
        own.scores = own.net.get_output_details()[0]["index"]

    def best_class(task):
        path, begin, stop = task
        audio, rate = soundfile.read(path, start=begin, stop=stop, dtype="float32")
        audio = audio if audio.ndim == 1 else audio.mean(1)
        audio = audio if rate == RATE else soxr.resample(audio, rate, RATE)
        audio, total = np.pad(audio, (0, max(0, WINDOW - len(audio)))), 0
        for first in range(0, len(audio) - WINDOW + 1, HOP):
            own.net.set_tensor(own.audio, audio[first : first + WINDOW])
            own.net.invoke()
            total = total + own.net.get_tensor(own.scores)[0]
        return f"{path},{total.argmax()}"

    tasks = [(path, 0, None) for path in sorted(Path(folder).rglob("*.[wm][ap][v3]"))]
    if spread == "parts":
        sizes = [(path, soundfile.info(path).frames // PARTS) for path, *_ in tasks]
        tasks = [(path, n * size, (n + 1) * size) for path, size in sizes for n in range(PARTS)]
    with ThreadPoolExecutor(1 if spread == "windows" else cores, initializer=start) as pool:
        print("\n".join(pool.map(best_class, tasks)))


if __name__ == "__main__":
    main(*sys.argv[1:])
