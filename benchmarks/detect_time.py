"""`earmark detect` as a whole process: its time beside YAMNet's, and its memory by length.

Usage: python benchmarks/detect_time.py TUT2017 YAMNET.tflite [MODEL [time] [memory]]
It needs 5 GB of temporary space, and measures memory on Linux only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import soundfile
import soundscape
import soxr
from common import EARMARK, process_seconds, report, seconds, yamnet_seconds

RATE, PIECE_S = 48000, 300


def mp3_bytes(piece):
    """Bare frames, which can be repeated."""
    encoder = av.CodecContext.create("libmp3lame", "w")
    encoder.sample_rate, encoder.layout, encoder.format = RATE, "mono", "fltp"
    frame = av.AudioFrame.from_ndarray(piece[None], format="fltp", layout="mono")
    frame.sample_rate = RATE
    return b"".join(map(bytes, encoder.encode(frame)))


def write_long(path, piece, hours):
    repeats = hours * 3600 // PIECE_S
    if path.suffix == ".mp3":
        path.write_bytes(mp3_bytes(piece) * repeats)
        return path
    quick = {"compression_level": 0} if path.suffix == ".flac" else {}
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16", **quick) as file:
        for _ in range(repeats):
            file.write(piece)
    return path


def peak_megabytes(command):
    # Started by a small process, since a child's peak begins at its parent's size.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, "
        "check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *command])) / 1024


def decode(path):
    """Bare decoding with FFmpeg, on one thread."""
    with av.open(path) as container:
        for _ in container.decode(audio=0):
            pass


def time_formats(detect, piece, folder, yamnet):
    path = write_long(Path(folder, "hour.wav"), piece, 1)
    wav_s = process_seconds([*detect, path], 3)
    report("One hour", wav_s, "YAMNet", yamnet_seconds(yamnet, folder, ["windows", "parts"], 3))
    path.unlink()
    for suffix in ("flac", "mp3"):
        path = write_long(Path(folder, f"hour.{suffix}"), piece, 1)
        bare_s = seconds(lambda path=path: decode(path), 3)
        ours_s = process_seconds([*detect, path], 3)
        report(f"As {suffix}", ours_s, f"WAV plus {bare_s:.2f} s of bare decoding", wav_s + bare_s)
        path.unlink()


def main(tut2017, yamnet, model="starter", *parts):
    scenes = soundscape.scene_files(tut2017, ["1"])
    piece = soundscape.background(scenes, PIECE_S, np.random.default_rng(0))
    piece = soxr.resample(piece.astype("f4"), soundscape.RATE, RATE)
    detect = [*EARMARK, "detect", "-m", model, "--format", "csv"]
    with tempfile.TemporaryDirectory() as folder:
        if "time" in parts or not parts:
            time_formats(detect, piece, folder, yamnet)
        for suffix in ("wav", "flac", "mp3") if "memory" in parts or not parts else ():
            for hours in (1, 10):
                path = write_long(Path(folder, f"long.{suffix}"), piece, hours)
                print(f"{suffix}, {hours} h: {peak_megabytes([*detect, path]):.0f} MB", flush=True)
                os.remove(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
