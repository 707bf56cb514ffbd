"""The peer for `predict`: YAMNet's best class for each WAV file, on all cores.

Usage: python benchmarks/yamnet.py YAMNET.tflite FOLDER windows|files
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


def main(model, folder, spread):
    cores, own = os.cpu_count(), threading.local()

    def start():
        own.net = Interpreter(model, num_threads=cores if spread == "windows" else 1)
        own.net.allocate_tensors()
        own.audio = own.net.get_input_details()[0]["index"]
        own.scores = own.net.get_output_details()[0]["index"]

    def best_class(path):
        audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
        audio = audio.mean(1) if rate == RATE else soxr.resample(audio.mean(1), rate, RATE)
        audio, total = np.pad(audio, (0, max(0, WINDOW - len(audio)))), 0
        for first in range(0, len(audio) - WINDOW + 1, HOP):
            own.net.set_tensor(own.audio, audio[first : first + WINDOW])
            own.net.invoke()
            total = total + own.net.get_tensor(own.scores)[0]
        return f"{path},{total.argmax()}"

    with ThreadPoolExecutor(1 if spread == "windows" else cores, initializer=start) as pool:
        print("\n".join(pool.map(best_class, sorted(Path(folder).rglob("*.wav")))))


if __name__ == "__main__":
    main(*sys.argv[1:])
