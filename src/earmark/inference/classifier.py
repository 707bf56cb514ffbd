"""A trained model, ready to answer."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.arrays import array_recording
from earmark.errors import EarmarkError, UsageError
from earmark.files import STARTER_FILE, PathLike
from earmark.inference.detector import DetectOptions, Detector, Event
from earmark.inference.inputs import Audio, Paths, list_files, open_audio
from earmark.inference.model_info import ModelInfo
from earmark.inference.readouts import ScoreReadout
from earmark.inference.runner import Runner
from earmark.inference.session import ModelSession
from earmark.inference.stream import Stream
from earmark.inference.tasks import Embeddings, EmbeddingTask, Prediction, PredictionTask
from earmark.parallel import Workers, usable_cores

MODEL_FILE = "model.onnx"
STARTER = "starter"
MAX_MODEL_BYTES = 2 << 30


class Classifier:
    """A model in ONNX Runtime, as `earmark.load` returns it. Safe to share between threads.

    Its methods take `audio` as the path of a file, or as samples with their `sample_rate`. Samples
    are floats from -1 to 1 or integers, of shape `(samples,)`, `(samples, channels)` or
    `(channels, samples)`. Channels are mixed unless `channel`, counted from 1, picks one. Audio
    that cannot be read, or that lacks the band of some class, raises `EarmarkError`.

    Args:
        model: The bytes of the model file, which are kept as `content`.
        name: Its path, for messages.
        threads: How many files, or chunks of one file, are worked on at once.
        allow_narrow_band: Whether to accept audio that lacks the band of some class.
        device: `cpu`, `mps`, `cuda` or `cuda:N`.
        classes: The classes to keep. By default, all of them.
    """

    def __init__(
        self,
        model: bytes,
        name: str,
        threads: int,
        allow_narrow_band: bool,
        device: str = "cpu",
        classes: Sequence[str] = (),
    ) -> None:
        self.content, self.name, self.threads = model, name, threads
        self.session = ModelSession(model, name, 1, device, classes)
        self._kept = repr(self.labels) if classes else ""
        self.runner = Runner(self.session, threads, allow_narrow_band)

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the model file, and of the classes that were kept."""
        return hashlib.sha256(self.content + self._kept.encode()).hexdigest()

    @property
    def info(self) -> ModelInfo:
        """What the model file says about itself, such as its sample rate and thresholds."""
        return self.session.info

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, in the order of the model's outputs."""
        return self.info.labels

    def predict(
        self, audio: Audio, sample_rate: int | None = None, *, channel: int | None = None
    ) -> Prediction:
        """Give one answer for audio of any length.

        Args:
            audio: A file, or samples.
            sample_rate: The rate of the samples in Hz.
            channel: The one channel to use.

        Returns:
            The best class, with every class's score.

        Examples:
            >>> import earmark
            >>> answer = earmark.load("runs/birds").predict("bark.wav")
            >>> answer.duration, sorted(answer.scores)
            (0.5, ['high', 'low', 'mid'])
        """
        with open_audio(audio, sample_rate, channel) as recording:
            prediction = self.runner.run(PredictionTask(channel), recording)
        return prediction if sample_rate is None else replace(prediction, path=None)

    def predict_files(
        self, paths: Paths, *, channel: int | None = None, workers: Workers | None = None
    ) -> Iterator[Prediction | EarmarkError]:
        """Give one answer for each file, on all cores.

        Args:
            paths: Files, and folders that are searched for audio.
            channel: The one channel to use.
            workers: A cluster to run on instead.

        Returns:
            A lazy iterator in the order of the files. A bad file gives its error, unraised.
        """
        return self.runner.run_files(PredictionTask(channel), list_files(paths), workers)

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        threshold: float | Mapping[str, float] | None = None,
        channel: int | None = None,
        options: DetectOptions | None = None,
    ) -> Iterator[Event]:
        """Find timed events in audio of any length, in constant memory.

        Args:
            audio: A file, or samples.
            sample_rate: The rate of the samples in Hz.
            threshold: The confidence from 0 to 1 that opens an event, for all classes or by class.
                By default, the model's own.
            channel: The one channel to use.
            options: Further settings. `threshold` and `channel` take precedence.

        Returns:
            A lazy iterator of the events, in the order in which they end.

        Examples:
            >>> import earmark
            >>> events = earmark.load("runs/birds").detect("night.wav")
            >>> [(round(event.start), round(event.end), event.label) for event in events]
            [(1, 2, 'low')]
        """
        options = _with_shortcuts(options, threshold, channel)
        detector = Detector(self.session, options)
        opened = open_audio(audio, sample_rate, options.channel)

        def events() -> Iterator[Event]:
            with opened as recording:
                readout = ScoreReadout(with_steps=True)
                parts = self.runner.parts(readout, recording, options.channel, parallel=True)
                for ended in detector.scan(parts, recording):
                    yield from ended

        return events()

    def stream(
        self,
        sample_rate: int,
        *,
        channels: int | None = None,
        threshold: float | Mapping[str, float] | None = None,
        channel: int | None = None,
        options: DetectOptions | None = None,
        latency_s: float | None = None,
    ) -> Stream:
        """Start a detector for live audio, into which blocks of any size are pushed.

        Args:
            sample_rate: The rate of the blocks in Hz.
            channels: How many the blocks have. By default, the first block's shorter axis.
            threshold: As for `detect`.
            channel: The one channel to use.
            options: As for `detect`.
            latency_s: Open an event within so many seconds of the onset of a sound that is known
                at once. The model then hears less of what follows, which costs some accuracy.

        Returns:
            The stream.

        Examples:
            >>> import earmark, numpy as np
            >>> stream = earmark.load("runs/birds").stream(48000)
            >>> stream.push(np.zeros(4800, "float32")) + stream.finish()
            []
        """
        rate = array_recording(np.zeros(1), sample_rate).sample_rate
        self.runner.check_band("The stream", rate / 2)
        options = _with_shortcuts(options, threshold, channel)
        return Stream(self.runner, rate, channels or 0, options, latency_s)

    def embed(
        self, audio: Audio, sample_rate: int | None = None, *, channel: int | None = None
    ) -> Embeddings:
        """Give the input of the model's last layer, for each window's length of the audio.

        Args:
            audio: A file, or samples.
            sample_rate: The rate of the samples in Hz.
            channel: The one channel to use.

        Returns:
            The vectors `(windows, features)`, with their times.
        """
        with open_audio(audio, sample_rate, channel) as recording:
            return self.runner.run(EmbeddingTask(channel), recording)


def _with_shortcuts(
    options: DetectOptions | None,
    threshold: float | Mapping[str, float] | None,
    channel: int | None,
) -> DetectOptions:
    given: dict[str, Any] = {
        "class_thresholds" if isinstance(threshold, Mapping) else "threshold": threshold,
        "channel": channel,
    }
    chosen = {name: value for name, value in given.items() if value is not None}
    return replace(options or DetectOptions(), **chosen)


def as_classifier(model: PathLike | Classifier) -> Classifier:
    """Load a model, unless it is loaded already."""
    return model if isinstance(model, Classifier) else load(model)


def load(
    model: PathLike = STARTER,
    *,
    classes: Sequence[str] = (),
    threads: int | None = None,
    device: str = "cpu",
    allow_narrow_band: bool = False,
) -> Classifier:
    """Open a trained model. This needs no torch.

    Args:
        model: A run folder, its `model.onnx`, or `starter`, the built-in model.
        classes: Keep only these classes of a model that judges each on its own, as `starter` does.
        threads: How many may work at once. By default, one for each core.
        device: `cpu`, `mps`, `cuda` or `cuda:N`.
        allow_narrow_band: Whether to accept audio whose band ends below the sound of some class.

    Returns:
        The model.

    Raises:
        EarmarkError: The file is missing, damaged, or from a newer earmark.
        UsageError: A class, the device or the number of threads cannot be used.

    Examples:
        >>> import earmark
        >>> earmark.load("runs/birds").labels
        ('high', 'low', 'mid')
        >>> earmark.load("starter", classes=["siren", "gunshot"]).labels
        ('Siren', 'Gunshot, gunfire')
    """
    if threads is not None and threads < 1:
        raise UsageError("The number of threads must be at least 1.")
    path = STARTER_FILE if model == STARTER else Path(model)
    if path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        raise EarmarkError(
            f"{path}: no such model. Give the run folder of `earmark train` "
            f"(`crossval` only scores), its {MODEL_FILE}, or '{STARTER}'."
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise EarmarkError(f"{path}: larger than an ONNX model can be.")
    return Classifier(
        path.read_bytes(),
        str(path),
        threads or usable_cores(),
        allow_narrow_band,
        device,
        [classes] if isinstance(classes, str) else classes,
    )
