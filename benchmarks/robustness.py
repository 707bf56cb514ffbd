"""Accuracy on test clips that went through another channel.

Usage: python benchmarks/robustness.py SET OUT [--search] [KEY=VALUE ...]
The model is tested on the first fold. `--search` leaves that fold out, and tests the next.
"""

import io
import sys
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from common import clips_of, options_of, write_table
from scipy import signal

import earmark


def telephone(audio, rate):
    band = signal.butter(6, (300, 3400), "bandpass", fs=8000, output="sos")
    return soxr.resample(signal.sosfilt(band, soxr.resample(audio, rate, 8000)), 8000, rate)


def room(audio, rate):
    """A reverberation time of 0.8 s, with as much energy in the tail as in the direct sound."""
    tail = np.random.default_rng(0).standard_normal(rate) * 1e-3 ** (np.arange(rate) / rate / 0.8)
    response = np.r_[1, tail / np.linalg.norm(tail)] / 2**0.5
    return signal.fftconvolve(audio, response)[: len(audio)]


def mp3(audio, rate):
    file, coded_rate = io.BytesIO(), min(rate, 24000)
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", rate=coded_rate, layout="mono", bit_rate=24000)
        frame = av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
        frame.sample_rate = rate
        container.mux(stream.encode(frame) + stream.encode(None))
    file.seek(0)
    return soxr.resample(soundfile.read(file)[0], coded_rate, rate)[: len(audio)]


CHANNELS = {
    "clean": lambda audio, rate: audio,
    "telephone": telephone,
    "room": room,
    "MP3": mp3,
    "40 dB down": lambda audio, rate: audio / 100,
    "40 dB down in 16 bits": lambda audio, rate: np.round(audio * 327.68) / 32768,
}


def main(data, out, *arguments):
    clips = [clip for clip in clips_of(data) if clip.fold != "1" or "--search" not in arguments]
    test, out = min((clip.fold for clip in clips), key=int), Path(out)
    if not (out / "run" / "model.onnx").exists():
        table = write_table(out / "clips.csv", clips, fold=lambda clip: clip.fold)
        earmark.train(table, out / "run", test_fold=test, **options_of(arguments))
    model = earmark.load(out / "run", allow_narrow_band=True)
    tested = [(*soundfile.read(c.path, dtype="f4"), c.labels[0]) for c in clips if c.fold == test]
    for name, change in CHANNELS.items():
        answers = [model.predict(change(audio, rate), rate) for audio, rate, _ in tested]
        right = [one.best_class == label for one, (*_, label) in zip(answers, tested, strict=True)]
        print(f"{name}: {100 * np.mean(right):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
