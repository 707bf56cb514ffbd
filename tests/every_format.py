"""Writes 2 s of a tone in every supported format. `.ci/wheel` runs it on a plain install."""

import sys
from pathlib import Path

from sounds import encode, tone, write

BY_LIBSNDFILE = {
    "pcm16.wav": {},
    "pcm24.wav": {"subtype": "PCM_24"},
    "float.wav": {"subtype": "FLOAT"},
    "adpcm.wav": {"subtype": "IMA_ADPCM"},
    "rifx.wav": {"endian": "BIG"},
    "rf64.wav": {"format": "RF64"},
    "a.aiff": {},
    "a.caf": {},
    "a.flac": {},
    "vorbis.ogg": {},
}
BY_FFMPEG = {
    "a.mp3": "mp3",
    "a.m4a": "aac",
    "a.aac": "aac",
    "a.mp4": "aac",
    "a.opus": "libopus",
    "a.webm": "libopus",
    "a.wv": "wavpack",
}


def write_every_format(folder):
    samples = tone(1000, 2)
    paths = [write(folder / name, samples, **options) for name, options in BY_LIBSNDFILE.items()]
    paths += [encode(folder / name, samples, codec) for name, codec in BY_FFMPEG.items()]
    # PyAV has no AMR encoder. These are 100 frames of 20 ms at 12.2 kbit/s.
    (folder / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 100)
    # A recorder that lost power leaves a length of 0.
    content = paths[0].read_bytes()
    (folder / "unfinished.wav").write_bytes(content[:40] + bytes(4) + content[44:])
    return [*paths, folder / "a.amr", folder / "unfinished.wav"]


if __name__ == "__main__":
    write_every_format(Path(sys.argv[1]))
