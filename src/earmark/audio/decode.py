"""Files as streams of samples. One rule picks the decoder, for training and prediction alike."""

import functools
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import soundfile
from numpy.typing import NDArray

from earmark.audio import audiomoth
from earmark.audio.editor_time import EditorTime
from earmark.audio.wav_header import WavHeader, read_wav_header
from earmark.errors import EarmarkError
from earmark.messages import log

if TYPE_CHECKING:
    import av

Samples = NDArray[np.float32]

BLOCK_SAMPLES = 1 << 18
MIN_RATE, MAX_RATE, MAX_CHANNELS = 200, 2_000_000, 256
# 40 dB over full scale. Floats beyond that are not a loud recording, but on an integer scale.
_MAX_AMPLITUDE = 100.0
_INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)
_SCALE_PROBES, _PROBE_SAMPLES = 64, 4096  # The excerpts from which a float file's scale is found.
# The only container formats that FFmpeg may open.
_DEMUXERS = (
    "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,"
    "mpc8,mpeg,mpegts,nistsphere,ogg,tta,voc,w64,wav,wv"
)
_PCM_CONTAINERS = {b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b".snd"}


@dataclass
class Recording:
    """Audio that is read once, from start to end.

    Raises:
        EarmarkError: The sample rate or the number of channels is out of range.
    """

    name: str
    sample_rate: int
    channels: int
    source: Iterator[Samples]
    pcm: soundfile.SoundFile | None = None
    """The open file, where a seek in it is exact to the sample."""
    position: int = 0
    """The index of the next sample to be read."""
    path: Path | None = None
    editor_time: EditorTime = field(default_factory=EditorTime)
    is_truncated: bool = False
    """Whether the file ends before the length that its header states."""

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
        """The length of what has been read so far."""
        return self.position / self.sample_rate

    def blocks(self) -> Iterator[Samples]:
        """Yield the remaining audio, as float32 blocks `(samples, channels)`.

        Raises:
            EarmarkError: The audio is empty, cannot be decoded, or holds impossible values.
        """
        for block in self.source:
            if not max(block.max(), -block.min()) <= _MAX_AMPLITUDE:
                raise EarmarkError(
                    f"{self.name}: holds NaN or infinite samples, or some far above full scale. "
                    "Samples are floats from -1 to 1."
                )
            self.position += len(block)
            yield block
        if self.position == 0:
            raise _empty(self.name)

    def skip_to(self, position: int) -> None:
        """Seek forward to the sample `position`, or do nothing if the format has no exact seek."""
        if self.pcm is not None and position > self.position:
            self.position = self.pcm.seek(min(position, self.pcm.frames))


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    """Open the audio at `path`: PCM formats with libsndfile, and all others with FFmpeg.

    Raises:
        EarmarkError: The file is missing, empty, damaged or not audio.
    """
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise EarmarkError(f"{path}: not a regular file.")
        with path.open("rb") as file:
            magic, size, header = file.read(4), file.seek(0, 2), read_wav_header(file)
    except OSError as error:
        raise EarmarkError(f"{path}: {error.strerror}.") from error
    if size == 0:
        raise _empty(path)
    # A RIFF header cannot count past 4 GiB, and libsndfile believes it.
    oversize = magic == b"RIFF" and size >= 1 << 32
    pcm = _open_pcm(path) if magic in _PCM_CONTAINERS and not oversize else None
    if pcm is not None:
        with pcm:
            yield _pcm_recording(path, pcm, header)
        return
    frames = _frames(path, ignore_length=oversize)
    try:
        first = next(frames, None)
        if first is None:
            raise _empty(path)
        blocks = _frame_blocks(chain([first], frames), first)
        yield _recording(path, header, first.sample_rate, first.layout.nb_channels, blocks)
    finally:
        frames.close()


def _recording(
    path: Path, header: WavHeader, stored_rate: int, channels: int, blocks: Iterator[Samples]
) -> Recording:
    if header.is_truncated:
        _warn_once(f"{path}: shorter than its header states, so its end may be missing.")
    factor = header.time_expansion(stored_rate)
    return Recording(
        str(path),
        stored_rate * factor,
        channels,
        blocks,
        path=path,
        editor_time=EditorTime(factor),
        is_truncated=header.is_truncated,
    )


def _pcm_recording(path: Path, pcm: soundfile.SoundFile, header: WavHeader) -> Recording:
    recording = _recording(path, header, pcm.samplerate, pcm.channels, _pcm_blocks(pcm, path))
    if silences := audiomoth.find_silences(path, pcm, header):
        recording.source = audiomoth.expanded_blocks(pcm, silences, BLOCK_SAMPLES)
        recording.editor_time = EditorTime.with_silences(silences, pcm.samplerate)
    else:
        recording.pcm = pcm
    return recording


# Training opens each file several times.
_warn_once = functools.lru_cache(1 << 16)(log.warning)


def _empty(name: object) -> EarmarkError:
    return EarmarkError(f"{name}: the audio is empty.")


def _open_pcm(path: Path) -> soundfile.SoundFile | None:
    try:
        pcm = soundfile.SoundFile(path)
    except soundfile.SoundFileError, UnicodeError:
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
        gain = np.float32(2**-15 if is_short else 1 / _full_scale(pcm))
        while len(block := pcm.read(BLOCK_SAMPLES, "int16" if is_short else "float32", True)):
            yield block if gain == 1 else block * gain
            if len(block) < BLOCK_SAMPLES:  # Asking again would double a short file's cost.
                return
    except soundfile.SoundFileError as error:
        raise EarmarkError(f"{path}: reading failed part of the way through.") from error


def _full_scale(pcm: soundfile.SoundFile) -> float:
    """1, unless a float file holds values on the scale of 16-, 24- or 32-bit integers."""
    if pcm.subtype not in ("FLOAT", "DOUBLE"):
        return 1.0
    position, peak = pcm.tell(), 0.0
    for start in range(0, pcm.frames, max(pcm.frames // _SCALE_PROBES, _PROBE_SAMPLES)):
        pcm.seek(start)
        peak = max(peak, np.abs(pcm.read(_PROBE_SAMPLES, "float32")).max())
    pcm.seek(position)
    # Processed audio may overshoot its scale a little.
    scales = (scale for scale in _INTEGER_SCALES if _MAX_AMPLITUDE < peak <= 4 * scale)
    return next(scales, 1.0)


def _frames(path: Path, ignore_length: bool) -> Generator[av.AudioFrame]:
    import av

    # The whitelists keep a playlist that poses as audio away from other files and the network.
    options = {"protocol_whitelist": "file", "format_whitelist": _DEMUXERS}
    options["ignore_length"] = str(int(ignore_length))
    try:
        with av.open(str(path.absolute()), options=options) as container:
            if not container.streams.audio:
                raise EarmarkError(f"{path}: has no sound track.")
            yield from _decode_packets(container.demux(container.streams.audio[0]), path)
    except av.FFmpegError as error:
        raise EarmarkError(f"{path}: empty, damaged or not audio ({error.strerror}).") from error


def _decode_packets(
    packets: Iterator[av.Packet[av.AudioStream]], path: Path
) -> Iterator[av.AudioFrame]:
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


def _silence_like(frame: av.AudioFrame) -> av.AudioFrame:
    import av

    zeros = np.zeros((1, frame.samples * frame.layout.nb_channels), np.float32)
    silence = av.AudioFrame.from_ndarray(zeros, format="flt", layout=frame.layout.name)
    silence.sample_rate = frame.sample_rate
    return silence


def _frame_blocks(frames: Iterator[av.AudioFrame], first: av.AudioFrame) -> Iterator[Samples]:
    import av

    # Joined MP3s may change rate or layout on the way; each run is brought to the first one's.
    for _, run in groupby(frames, lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        packer = av.AudioResampler("flt", first.layout, first.sample_rate, frame_size=1 << 16)
        for frame in chain(run, [None]):
            for packed in packer.resample(frame):
                yield cast(Samples, packed.to_ndarray()).reshape(-1, first.layout.nb_channels)
