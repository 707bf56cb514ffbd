"""Random access to recordings, for spectrograms and playback."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.convert import Mixer, convert, pick_channel
from earmark.audio.decode import Samples, open_recording
from earmark.errors import EarmarkError, UsageError
from earmark.inference.model_info import ModelInfo
from earmark.report import media

MAX_PLAYED_S = 60.0
_MAX_COPIES, _MAX_SAMPLES = 6, 1 << 31  # How many decoded copies are kept, and the longest.
_FRAMES_PER_COLUMN = 12  # The most STFT frames that are read for one column of a spectrogram.
_UNDER_BACKGROUND_DB, _MIN_RANGE_DB = 10, 30


def shown_top_hz(info: ModelInfo, sample_rate: int) -> float:
    """Return the frequency at the top of the spectrogram of a recording with `sample_rate`."""
    return min(info.sample_rate, sample_rate) / 2


def _picture(levels_db: Samples) -> bytes:
    """Spread the colours from just under the background upwards, so that faint calls show."""
    top_db = levels_db.max(initial=-100)
    range_db = top_db - np.median(levels_db) + _UNDER_BACKGROUND_DB
    contrast = media.RANGE_DB / np.clip(range_db, _MIN_RANGE_DB, media.RANGE_DB)
    return media.png((levels_db - top_db) * contrast)


def _seekable_flac(path: Path, sample_rate: int) -> soundfile.SoundFile | None:
    """Open a FLAC file that is whole, since a seek in it is exact and saves decoding all of it."""
    if path.suffix.lower() == ".flac":
        with suppress(soundfile.SoundFileError):
            audio = soundfile.SoundFile(path)
            if audio.samplerate == sample_rate and audio.seek(audio.frames - 1) >= 0:
                return audio
    return None


class PlaybackCache:
    """Reads PCM and FLAC files in place, and keeps decoded mono copies of the last few others.

    Args:
        folder: Where the copies are kept.
        info: The model's metadata, which sets the frequencies that are shown.
        channel: The channel to use, counted from 1, or `None` for the mix.
    """

    def __init__(self, folder: Path, info: ModelInfo, channel: int | None) -> None:
        self._folder, self._info, self._channel = folder, info, channel
        self._copies: OrderedDict[object, Path] = OrderedDict()
        self._lock = threading.Lock()
        self.slow_down = media.SLOW_DOWN if media.is_ultrasound(info.needed_hz) else 1
        """How many times slower than real time sounds are played."""

    def add_upload(self, upload: Path) -> str:
        """Copy the file `upload`, and return a key that serves as its `source`."""
        key = secrets.token_hex(12)
        self._remember(key, self._copy(upload))
        return key

    def spectrogram(self, source: Path | str, start_s: float, end_s: float, columns: int) -> bytes:
        """Draw `source`, a file or a key, from `start_s` to `end_s` as a PNG `columns` wide.

        Raises:
            EarmarkError: The file cannot be read, or the key's copy is no longer kept.
        """
        with self._opened(source) as audio:
            top_hz = shown_top_hz(self._info, audio.samplerate)
            rate, length = audio.samplerate, media.frame_length(audio.samplerate)
            first, samples = round(start_s * rate), round((end_s - start_s) * rate)
            if samples <= columns * _FRAMES_PER_COLUMN * length:
                return _picture(
                    media.spectrogram_db(self._read(audio, first, samples), rate, top_hz, columns)
                )
            # Too long to read whole: each column shows a stretch from its start.
            starts = first + np.arange(columns) * samples // columns
            stretches = (
                self._read(audio, int(place), _FRAMES_PER_COLUMN * length) for place in starts
            )
            levels = [
                media.levels_db(s.reshape(-1, length), rate, top_hz).max(0) for s in stretches
            ]
        return _picture(np.array(levels))

    def sound(
        self, source: Path | str, start_s: float, end_s: float, slowed: bool = False
    ) -> bytes:
        """Return at most `MAX_PLAYED_S` of `source` as a WAV file. See `spectrogram`.

        With `slowed`, or if the model hears ultrasound, it is slowed down.
        """
        slowed = slowed or self.slow_down > 1
        with self._opened(source) as audio:
            seconds = min(end_s - start_s, MAX_PLAYED_S / (media.SLOW_DOWN if slowed else 1))
            mono = self._read(
                audio, round(start_s * audio.samplerate), round(seconds * audio.samplerate)
            )
            return media.playable(mono, audio.samplerate, slowed)

    def _read(self, audio: soundfile.SoundFile, first: int, samples: int) -> Samples:
        audio.seek(min(first, audio.frames))
        block = audio.read(max(samples, 1), "float32", always_2d=True, fill_value=0)
        if self._channel and audio.channels >= self._channel:
            return block[:, self._channel - 1]
        return Mixer().push(block)[:, 0]

    @contextmanager
    def _opened(self, source: Path | str) -> Iterator[soundfile.SoundFile]:
        key: object = source
        if isinstance(source, Path):
            with open_recording(source) as recording:
                if recording.pcm and recording.pcm.samplerate == recording.sample_rate:
                    yield recording.pcm
                    return
            if flac := _seekable_flac(source, recording.sample_rate):
                with flac:
                    yield flac
                return
            key = source, source.stat().st_mtime_ns
        with self._lock:
            if key not in self._copies and isinstance(source, Path):
                self._store(key, self._copy(source))
            if key not in self._copies:
                raise UsageError("That recording is no longer kept. Drop it again.")
            self._copies.move_to_end(key)
            audio = soundfile.SoundFile(self._copies[key])
        with audio:
            yield audio

    def _copy(self, source: Path) -> Path:
        copy = self._folder / f"{secrets.token_hex(12)}.rf64"
        try:
            with open_recording(source) as recording:
                rate = min(recording.sample_rate, max(self._info.sample_rate, 32000))
                blocks = pick_channel(recording.blocks(), recording, self._channel)
                with soundfile.SoundFile(copy, "w", rate, 1, "FLOAT") as audio:
                    for block in convert(blocks, recording.sample_rate, rate, 1):
                        if audio.frames > _MAX_SAMPLES:
                            raise EarmarkError(f"{source}: too long to show. Use `earmark detect`.")
                        audio.write(block)
        except BaseException:
            copy.unlink(missing_ok=True)
            raise
        return copy

    def _remember(self, key: object, copy: Path) -> None:
        with self._lock:
            self._store(key, copy)

    def _store(self, key: object, copy: Path) -> None:
        self._copies[key] = copy
        if len(self._copies) > _MAX_COPIES:
            with suppress(OSError):  # Windows keeps a file that is being read.
                self._copies.popitem(last=False)[1].unlink()
