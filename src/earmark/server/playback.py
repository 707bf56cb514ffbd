"""Recordings in a form that can be looked into anywhere at once, for pictures and playback."""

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
_KEPT, _MAX_SAMPLES = 6, 1 << 31
_FRAMES_A_COLUMN = 12


class PlaybackCache:
    """WAV files are read in place. Of other files, a mono copy of the last few is kept."""

    def __init__(self, folder: Path, info: ModelInfo, channel: int | None) -> None:
        self._folder, self._info, self._channel = folder, info, channel
        self._copies: OrderedDict[object, Path] = OrderedDict()
        self._lock = threading.Lock()

    def keep(self, upload: Path) -> str:
        """Copy an upload, and give the key to it."""
        key = secrets.token_hex(12)
        self._remember(key, self._copy(upload))
        return key

    def spectrogram(self, source: Path | str, start_s: float, end_s: float, columns: int) -> bytes:
        top_hz = self._info.sample_rate / 2
        with self._opened(source) as tape:
            rate, length = tape.samplerate, media.frame_length(tape.samplerate)
            first, samples = round(start_s * rate), round((end_s - start_s) * rate)
            if samples <= columns * _FRAMES_A_COLUMN * length:
                return media.png(
                    media.spectrogram_db(self._read(tape, first, samples), rate, top_hz, columns)
                )
            # Too long to read whole: each column shows a stretch from its start.
            places = first + np.arange(columns) * samples // columns
            stretches = (
                self._read(tape, int(place), _FRAMES_A_COLUMN * length) for place in places
            )
            levels = [
                media.levels_db(s.reshape(-1, length), rate, top_hz).max(0) for s in stretches
            ]
        return media.png(np.array(levels))

    def sound(self, source: Path | str, start_s: float, end_s: float) -> bytes:
        slowed = media.is_ultrasound(self._info.needed_hz)
        with self._opened(source) as tape:
            seconds = min(end_s - start_s, MAX_PLAYED_S / (10 if slowed else 1))
            mono = self._read(
                tape, round(start_s * tape.samplerate), round(seconds * tape.samplerate)
            )
            return media.playable(mono, tape.samplerate, slowed)

    def _read(self, tape: soundfile.SoundFile, first: int, samples: int) -> Samples:
        tape.seek(min(first, tape.frames))
        block = tape.read(max(samples, 1), "float32", always_2d=True, fill_value=0)
        if self._channel and tape.channels >= self._channel:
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
            key = source, source.stat().st_mtime_ns
        with self._lock:
            if key not in self._copies and isinstance(source, Path):
                self._store(key, self._copy(source))
            if key not in self._copies:
                raise UsageError("That recording is no longer kept. Drop it again.")
            self._copies.move_to_end(key)
            tape = soundfile.SoundFile(self._copies[key])
        with tape:
            yield tape

    def _copy(self, source: Path) -> Path:
        copy = self._folder / f"{secrets.token_hex(12)}.rf64"
        try:
            with open_recording(source) as recording:
                rate = min(recording.sample_rate, max(self._info.sample_rate, 32000))
                blocks = pick_channel(recording.blocks(), recording, self._channel)
                with soundfile.SoundFile(copy, "w", rate, 1, "FLOAT") as tape:
                    for block in convert(blocks, recording.sample_rate, rate, 1):
                        if tape.frames > _MAX_SAMPLES:
                            raise EarmarkError(f"{source}: too long to show. Use `earmark detect`.")
                        tape.write(block)
        except BaseException:
            copy.unlink(missing_ok=True)
            raise
        return copy

    def _remember(self, key: object, copy: Path) -> None:
        with self._lock:
            self._store(key, copy)

    def _store(self, key: object, copy: Path) -> None:
        self._copies[key] = copy
        if len(self._copies) > _KEPT:
            with suppress(OSError):  # Windows keeps a file that is being read.
                self._copies.popitem(last=False)[1].unlink()
