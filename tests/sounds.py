"""Audio that the tests make for themselves."""

import struct

import numpy as np
import soundfile

RATE = 16000
PITCHES = {"low": 400, "mid": 1100, "high": 2900}
TINY = {"width": 4, "batch_size": 16}


def noise(seconds, seed=0, rate=RATE, level=0.1):
    return (level * np.random.default_rng(seed).standard_normal(round(seconds * rate))).astype("f4")


def tone(hz, seconds, rate=RATE, level=0.3):
    return (level * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype("f4")


def sound(label, seed, seconds=0.5, rate=RATE):
    hz = PITCHES[label] * np.random.default_rng(seed).uniform(0.9, 1.1)
    return tone(hz, seconds, rate) + noise(seconds, seed, rate, 0.01)


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def with_chunk(path, name, content):
    """Append a metadata chunk to a WAV file."""
    path.write_bytes(path.read_bytes() + name + struct.pack("<I", len(content)) + content)
    return path


def class_folders(root, clips=10, seed=0, labels=PITCHES, seconds=0.5):
    for offset, label in enumerate(labels):
        for number in range(clips):
            samples = sound(label, 10_000 * seed + 100 * offset + number, seconds)
            write(root / label / f"{label}_{number}.wav", samples)
    return root


def placeholders(root, *names):
    """Short, distinct clips, for tests of how data is laid out."""
    return [write(root / name, noise(0.05, seed)) for seed, name in enumerate(names)]


def encode(path, samples, codec, rate=RATE):
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = rate
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)
    return path


def recording(seconds, placed, seed=0, rate=RATE):
    """`placed` lists (start, end, label), over faint noise."""
    audio = noise(seconds, seed, rate, 0.01)
    for number, (start, end, label) in enumerate(placed):
        piece = sound(label, 1000 * seed + number, end - start, rate)
        audio[round(start * rate) :][: len(piece)] += piece
    return audio
