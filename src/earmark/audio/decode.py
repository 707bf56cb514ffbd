"""Files as streams of samples. One rule picks the decoder, for training and prediction alike."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import soundfile
from numpy.typing import NDArray

from earmark.errors import EarmarkError
from earmark.messages import log

if TYPE_CHECKING:
    import av

Samples = NDArray[np.float32]

BLOCK_SAMPLES = 1 << 18
MIN_RATE, MAX_RATE, MAX_CHANNELS = 200, 2_000_000, 256
# Float files may hold integer-scale samples; beyond that, their squares overflow float32.
_MAX_AMPLITUDE = 2.0**32
_DEMUXERS = (
    "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,"
    "mpc8,mpeg,mpegts,nistsphere,ogg,tta,voc,w64,wav,wv"
)
_PCM_CONTAINERS = {b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b".snd"}


@dataclass
class Recording:
    """Audio that is read once, from start to end."""

    name: str
    sample_rate: int
    channels: int
    source: Iterator[Samples]
    pcm: soundfile.SoundFile | None = None
    """Set where a seek is exact to the sample."""
    position: int = 0
    path: Path | None = None

    def __post_init__(self) -> None:
        if not MIN_RATE <= self.sample_rate <= MAX_RATE:
            raise EarmarkError(
                f"{self.name}: a sample rate of {self.sample_rate} Hz is outside "
                f"{MIN_RATE} to {MAX_RATE} Hz."
            )
        if self.channels > MAX_CHANNELS:
            raise EarmarkError(f"{self.name}: more than {MAX_CHANNELS} channels.")

    @property
    def duration_s(self) -> float:
        """Of what has been read so far."""
        return self.position / self.sample_rate

    def blocks(self) -> Iterator[Samples]:
        for block in self.source:
            if not max(block.max(), -block.min()) <= _MAX_AMPLITUDE:
                raise EarmarkError(
                    f"{self.name}: holds NaN, infinite or absurdly large samples. Export it again."
                )
            self.position += len(block)
            yield block
        if self.position == 0:
            raise _empty(self.name)

    def skip_to(self, position: int) -> None:
        """Jump ahead where the format allows it; `position` tells whether it did."""
        if self.pcm is not None and position > self.position:
            self.position = self.pcm.seek(min(position, self.pcm.frames))


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    """Open a file: WAV and its kin with libsndfile, everything else with PyAV's FFmpeg."""
    try:
        with path.open("rb") as file:
            magic, size = file.read(4), file.seek(0, 2)
    except OSError as error:
        raise EarmarkError(f"{path}: {error.strerror}.") from error
    if size == 0:
        raise _empty(path)
    # A RIFF header cannot count past 4 GiB, and libsndfile believes it.
    oversize = magic == b"RIFF" and size >= 1 << 32
    pcm = _open_pcm(path) if magic in _PCM_CONTAINERS and not oversize else None
    if pcm is not None:
        with pcm:
            yield Recording(
                str(path), pcm.samplerate, pcm.channels, _pcm_blocks(pcm, path), pcm, path=path
            )
        return
    frames = _frames(path, ignore_length=oversize)
    try:
        first = next(frames, None)
        if first is None:
            raise _empty(path)
        blocks = _frame_blocks(chain([first], frames), first)
        yield Recording(str(path), first.sample_rate, first.layout.nb_channels, blocks, path=path)
    finally:
        frames.close()


def _empty(name: object) -> EarmarkError:
    return EarmarkError(f"{name}: the audio is empty.")


def _open_pcm(path: Path) -> soundfile.SoundFile | None:
    try:
        pcm = soundfile.SoundFile(path)
    except (soundfile.SoundFileError, UnicodeError):
        return None
    # A recorder that lost power leaves a length of 0, which only FFmpeg reads past.
    if pcm.frames > 0 and pcm.seekable() and not pcm.subtype.startswith("MPEG"):
        return pcm
    pcm.close()
    return None


def _pcm_blocks(pcm: soundfile.SoundFile, path: Path) -> Iterator[Samples]:
    # NumPy scales the commonest kind five times as fast as libsndfile does.
    is_short = pcm.subtype == "PCM_16"
    try:
        while len(block := pcm.read(BLOCK_SAMPLES, "int16" if is_short else "float32", True)):
            yield block * np.float32(2**-15) if is_short else block
    except soundfile.SoundFileError as error:
        raise EarmarkError(f"{path}: reading failed part of the way through.") from error


def _frames(path: Path, ignore_length: bool) -> Generator["av.AudioFrame", None, None]:
    import av

    # The whitelists keep a playlist that poses as audio away from other files and the network.
    options = {"protocol_whitelist": "file", "format_whitelist": _DEMUXERS}
    options["ignore_length"] = str(int(ignore_length))
    try:
        with av.open(str(path.absolute()), options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise EarmarkError(f"{path}: has no sound track.")
            yield from _decode_packets(container.demux(container.streams.audio[0]), path)
    except av.FFmpegError as error:
        raise EarmarkError(f"{path}: empty, damaged or not audio ({error.strerror}).") from error


def _decode_packets(
    packets: Iterator["av.Packet[av.AudioStream]"], path: Path
) -> Iterator["av.AudioFrame"]:
    """A damaged packet becomes silence, to keep later times right; at either end it is dropped."""
    import av

    previous = None
    damaged = 0
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            damaged += previous is not None
            continue
        if frames and damaged and previous is not None:
            log.warning(f"{path}: a damaged stretch was read as silence.")
            yield from (_silence_like(previous) for _ in range(damaged))
            damaged = 0
        for previous in frames:
            yield previous


def _silence_like(frame: "av.AudioFrame") -> "av.AudioFrame":
    import av

    zeros = np.zeros((1, frame.samples * frame.layout.nb_channels), np.float32)
    silence = av.AudioFrame.from_ndarray(zeros, format="flt", layout=frame.layout.name)
    silence.sample_rate = frame.sample_rate
    return silence


def _frame_blocks(frames: Iterator["av.AudioFrame"], first: "av.AudioFrame") -> Iterator[Samples]:
    import av

    # Joined MP3s may change rate or layout on the way; each run is brought to the first one's.
    for _, run in groupby(frames, lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        packer = av.AudioResampler("flt", first.layout, first.sample_rate, frame_size=1 << 16)
        for frame in chain(run, [None]):
            for packed in packer.resample(frame):
                yield cast(Samples, packed.to_ndarray()).reshape(-1, first.layout.nb_channels)
