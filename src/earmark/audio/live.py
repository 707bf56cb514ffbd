"""Live sources: a microphone, and raw PCM on a pipe."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from earmark.audio.decode import MAX_CHANNELS
from earmark.errors import EarmarkError, UsageError, needs_extra

PCM_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}
STALLED_S = 5.0  # A microphone that sends nothing for this long has failed.
MUTE_S = 10.0  # So has one that sends only digital silence for this long.
BACKLOG_S = 30.0  # New audio is dropped while this much is waiting to be read.
_BLOCK_S, _POLL_S = 0.05, 0.1  # The length of a block, and how often a stop is checked for.
# These list MME's microphones again. MME is PortAudio's default, and converts to any sample rate.
_REPEATING_HOST_APIS = ("Windows DirectSound", "Windows WASAPI", "Windows WDM-KS")
_MME_NAME_LENGTH = 31


@dataclass(frozen=True)
class DroppedAudio:
    """A gap in a live stream."""

    samples: int | None
    """Its length, or `None` if the driver did not say how many samples it lost."""


Item = np.ndarray | DroppedAudio


class Pipe:
    """Raw interleaved PCM from a file `descriptor`. A slow reader makes the writer wait.

    `sample_rate` is in Hz, and `encoding` is a key of `PCM_TYPES`.

    Raises:
        UsageError: The number of `channels` is out of range.
    """

    def __init__(self, descriptor: int, sample_rate: int, channels: int, encoding: str) -> None:
        if not 1 <= channels <= MAX_CHANNELS:
            raise UsageError(f"The number of channels must be from 1 to {MAX_CHANNELS}.")
        self.name, self.sample_rate, self.channels = "standard input", sample_rate, channels
        self._descriptor, self._type = descriptor, np.dtype(PCM_TYPES[encoding])

    def items(self, stop: threading.Event) -> Iterator[Item]:
        """Yield blocks `(samples, channels)` until the pipe closes or `stop` is set.

        Raises:
            EarmarkError: Reading fails, or the input is empty or starts like an audio file.
        """
        # A thread does the waiting, so that a stop is noticed while the pipe is quiet.
        arrived: queue.Queue[bytes | OSError] = queue.Queue(4)
        threading.Thread(target=self._read, args=(arrived,), daemon=True).start()
        rest, size, is_first = b"", self._type.itemsize * self.channels, True
        while not stop.is_set():
            try:
                data = arrived.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if isinstance(data, OSError):
                raise EarmarkError(f"Reading {self.name} failed: {data.strerror}.")
            if is_first and (not data or data.startswith((b"RIFF", b"OggS", b"fLaC", b"ID3"))):
                raise EarmarkError(
                    f"No raw samples came on {self.name}. "
                    "Use `arecord -t raw`, or `detect` for a file."
                )
            if not data:
                return
            rest, is_first = rest + data, False
            whole = len(rest) - len(rest) % size
            yield np.frombuffer(rest[:whole], self._type).reshape(-1, self.channels)
            rest = rest[whole:]

    def _read(self, arrived: queue.Queue[bytes | OSError]) -> None:
        try:
            while data := os.read(self._descriptor, 1 << 18):
                arrived.put(data)
            arrived.put(b"")
        except OSError as error:
            arrived.put(error)


def _sounddevice() -> Any:
    try:
        with needs_extra("listen"):
            import sounddevice
    except OSError as error:
        raise UsageError("PortAudio is missing. On Debian: apt install libportaudio2") from error
    return sounddevice


def input_devices() -> list[tuple[int, str, int, int]]:
    """List the microphones, each once.

    Returns:
        Each one's number, name, channels and usual sample rate in Hz.

    Raises:
        UsageError: sounddevice or PortAudio is missing.
    """
    return [
        (one["index"], one["name"], one["max_input_channels"], round(one["default_samplerate"]))
        for one in _inputs(_sounddevice())
    ]


def _inputs(driver: Any) -> list[dict[str, Any]]:
    inputs = [one for one in driver.query_devices() if one["max_input_channels"]]
    apis = (driver.query_hostapis(one["hostapi"])["name"] for one in inputs)
    once = [one for one, api in zip(inputs, apis, strict=True) if api not in _REPEATING_HOST_APIS]
    return once or inputs


def _find(driver: Any, device: str | None) -> Any:
    if device is None or device.isdecimal():
        return driver.query_devices(None if device is None else int(device), "input")
    with suppress(ValueError):  # It refuses a name that is there under several host APIs.
        return driver.query_devices(device, "input")

    def key(name: str) -> str:
        return name[:_MME_NAME_LENGTH].strip().casefold()

    words, names = device.casefold().split(), [one["name"] for one in driver.query_devices()]
    fitting = {key(name) for name in names if all(word in name.casefold() for word in words)}
    found = [one for one in _inputs(driver) if key(one["name"]) in fitting]
    found = [one for one in found if key(one["name"]) == key(device)] or found
    if len(found) > 1:
        numbers = ", ".join(str(one["index"]) for one in found)
        raise UsageError(f"Several microphones fit '{device}'. Give a number: {numbers}.")
    if not found:
        raise ValueError(device)
    return found[0]


class Microphone:
    """An input device of PortAudio.

    Args:
        device: Its number or words of its name, or `None` for the default one.
        sample_rate: In Hz, or `None` for its usual one.
        channels: The most that are wanted.

    Raises:
        EarmarkError: No microphone fits, or several do.
    """

    def __init__(self, device: str | None, sample_rate: int | None, channels: int) -> None:
        self._driver = _sounddevice()
        try:
            found = _find(self._driver, device)
        except (ValueError, self._driver.PortAudioError) as error:
            raise EarmarkError(
                f"No microphone{f' is called {device}' if device else ' was found'}. "
                "`earmark listen --list` shows them."
            ) from error
        self.name, self._index = found["name"], found["index"]
        self.sample_rate = sample_rate or round(found["default_samplerate"])
        self.channels = min(channels, found["max_input_channels"])
        self._arrived: queue.SimpleQueue[Item] = queue.SimpleQueue()
        self._lost = 0

    def items(self, stop: threading.Event) -> Iterator[Item]:
        """Yield float32 blocks `(samples, channels)`, and any gaps, until `stop` is set.

        Raises:
            EarmarkError: The device cannot be opened, stops sending, or is muted.
        """
        try:
            stream = self._driver.InputStream(
                self.sample_rate,
                round(_BLOCK_S * self.sample_rate),
                self._index,
                self.channels,
                "float32",
                "high",
                callback=self._take,
            )
            stream.start()
        except self._driver.PortAudioError as error:
            raise EarmarkError(f"{self.name} cannot be opened ({error}).") from error
        yield from self._receive(stop)
        # Not after a failure: closing a device that has hung would hang too.
        stream.close()

    def _take(self, block: np.ndarray, _: int, __: object, status: Any) -> None:
        if self._arrived.qsize() * _BLOCK_S >= BACKLOG_S:
            self._lost += len(block)
            return
        if self._lost or status.input_overflow:
            self._arrived.put(DroppedAudio(self._lost or None))
            self._lost = 0
        self._arrived.put(block.copy())

    def _receive(self, stop: threading.Event) -> Iterator[Item]:
        received_at, constant_samples = time.monotonic(), 0
        while not stop.is_set():
            try:
                item = self._arrived.get(timeout=_POLL_S)
            except queue.Empty:
                if time.monotonic() - received_at > STALLED_S:
                    raise EarmarkError(f"{self.name} stopped sending. Is it plugged in?") from None
                continue
            if not isinstance(item, DroppedAudio):
                constant_samples = 0 if np.ptp(item) else constant_samples + len(item)
                if constant_samples > MUTE_S * self.sample_rate:
                    raise EarmarkError(
                        f"{self.name} gave only digital silence for {MUTE_S:g} s. "
                        "Is it muted, or is this program not allowed to record?"
                    )
            yield item
            received_at = time.monotonic()
