"""What the chunks of a WAV file say about its recording."""

import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

_MAX_CHUNKS, _MAX_TEXT_BYTES = 64, 1 << 16
# A program that writes to a pipe cannot know the length, and puts a value from here up.
_PLACEHOLDER_BYTES = 0x7FFF0000


@dataclass(frozen=True)
class WavHeader:
    """The metadata of a RIFF file. For any other file, all fields are empty."""

    texts: dict[bytes, str] = field(default_factory=dict)
    """The content of the `guan`, `LIST` and `bext` chunks."""
    data_offset: int = 0
    """Where the samples begin in the file, in bytes."""
    is_truncated: bool = False
    """Whether the file ends before the length that its header states."""

    def guano(self, name: str) -> str:
        """Return the value of a GUANO field, or an empty string."""
        found = re.search(rf"^\s*{name}:(.*)", self.texts.get(b"guan", ""), re.MULTILINE)
        return found[1].strip() if found else ""

    def time_expansion(self, sample_rate: int) -> int:
        """Return how many times slower than real time the file plays at its `sample_rate`."""
        factor = self.guano("TE").partition(".")[0]
        # GUANO's `Samplerate` is the real rate. If the header has it too, nothing was slowed.
        if not factor.isdecimal() or self.guano("Samplerate") == str(sample_rate):
            return 1
        return max(int(factor[:6]), 1)


def read_wav_header(file: BinaryIO) -> WavHeader:
    """Read the metadata of an open file, skipping over its samples."""
    texts: dict[bytes, str] = {}
    data_offset, is_truncated, file_bytes = 0, False, file.seek(0, 2)
    file.seek(0)
    is_wav = re.fullmatch(rb"(RIFF|RF64)....WAVE", file.read(12), re.DOTALL)
    for _ in range(_MAX_CHUNKS if is_wav else 0):
        if len(header := file.read(8)) < 8:
            break
        name, size = struct.unpack("<4sI", header)
        start = file.tell()
        if name in (b"guan", b"LIST", b"bext"):
            text = file.read(min(size, _MAX_TEXT_BYTES)).decode("latin-1")
            texts[name] = texts.get(name, "") + text.replace("\0", "\n")
        elif name == b"data" and not data_offset:
            data_offset, is_truncated = start, file_bytes - start < size < _PLACEHOLDER_BYTES
        file.seek(start + size + size % 2)
    return WavHeader(texts, data_offset, is_truncated)
