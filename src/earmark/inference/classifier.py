"""A trained model, ready to answer."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.arrays import array_recording
from earmark.audio.convert import pick_channel
from earmark.audio.decode import Recording, open_recording
from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.inference.contract import UNKNOWN, ModelInfo
from earmark.inference.engine import Engine
from earmark.inference.pooling import clip_logits
from earmark.parallel import ordered_map, usable_cores

MODEL_FILE = "model.onnx"
STARTER = "starter"
MAX_MODEL_BYTES = 2 << 30
Paths = PathLike | Iterable[PathLike | EarmarkError]


@dataclass(frozen=True)
class Prediction:
    path: str | None
    label: str
    """The best class, or `unknown` when none is credible."""
    confidence: float
    duration: float
    """In seconds."""
    scores: dict[str, float]
    labels: tuple[str, ...]
    """Every credible class, best first. Only a multi-label model gives more than one."""

    @property
    def best_class(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)


class Classifier:
    """Made by `earmark.load`."""

    def __init__(self, model: bytes, name: str, threads: int, allow_narrow_band: bool) -> None:
        self._model, self._name, self._threads = model, name, threads
        self._allow_narrow_band = allow_narrow_band
        self.engine = Engine(model, name, threads=1)

    @functools.cached_property
    def _wide_engine(self) -> Engine:
        """For one input at a time. Many files go faster with one thread each."""
        return Engine(self._model, self._name, self._threads) if self._threads > 1 else self.engine

    @property
    def info(self) -> ModelInfo:
        return self.engine.info

    @property
    def labels(self) -> tuple[str, ...]:
        return self.info.labels

    def predict(
        self,
        audio: PathLike | ArrayLike,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
    ) -> Prediction:
        """One answer for a file, or for samples at `sample_rate`, of any length.

        Channels are mixed unless `channel`, counted from 1, picks one.
        """
        if isinstance(audio, str | os.PathLike):
            if sample_rate is not None:
                raise UsageError("A file states its own sample rate. Leave sample_rate out.")
            return self._predict_file(self._wide_engine, Path(audio), channel)
        if sample_rate is None:
            raise UsageError("Samples need their rate: predict(samples, sample_rate=48000).")
        return self._predict(self._wide_engine, array_recording(audio, sample_rate), None, channel)

    def predict_files(
        self, paths: Paths, *, channel: int | None = None
    ) -> Iterator[Prediction | EarmarkError]:
        """Answers for files and folders, in order, on all cores. A bad file yields its error."""
        files = list_files(paths)
        engine = self.engine if len(files) > 1 else self._wide_engine

        def attempt(file: Path | EarmarkError) -> Prediction | EarmarkError:
            try:
                return self._predict_file(engine, file, channel) if isinstance(file, Path) else file
            except EarmarkError as error:
                return error

        return ordered_map(attempt, files, self._threads)

    def check_band(self, name: str, sample_rate: int) -> None:
        top_hz = sample_rate / 2
        if top_hz < self.info.needed_hz and not self._allow_narrow_band:
            raise EarmarkError(
                f"{name}: holds nothing above {top_hz:g} Hz, and the model listens for "
                f"sounds at {self.info.needed_hz:.0f} Hz. Use --allow-narrow-band to go on anyway."
            )

    def _predict_file(self, engine: Engine, path: Path, channel: int | None) -> Prediction:
        with open_recording(path) as recording:
            return self._predict(engine, recording, str(path), channel)

    def _predict(
        self, engine: Engine, recording: Recording, path: str | None, channel: int | None
    ) -> Prediction:
        self.check_band(recording.name, recording.sample_rate)
        info = self.info
        blocks = pick_channel(recording.blocks(), recording, channel)
        logits, audible = clip_logits(engine, blocks, recording.sample_rate)
        scores = info.calibration.probabilities(logits, info.multi_label)
        credible = info.calibration.passes(scores, info.multi_label) & audible
        ranked = np.argsort(-scores, kind="stable")[: None if info.multi_label else 1]
        answers = ranked[credible[ranked]]
        return Prediction(
            path,
            label=info.labels[answers[0]] if len(answers) else UNKNOWN,
            confidence=float(scores[answers[0] if len(answers) else ranked[0]]),
            duration=recording.position / recording.sample_rate,
            scores=dict(zip(info.labels, scores.tolist(), strict=True)),
            labels=tuple(info.labels[index] for index in answers),
        )


def list_files(paths: Paths) -> list[Path | EarmarkError]:
    """Folders are replaced by their audio files, or by an error if they have none."""
    files: list[Path | EarmarkError] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if isinstance(path, EarmarkError):
            files.append(path)
            continue
        try:
            found = audio_files(Path(path)) if os.path.isdir(path) else [Path(path)]
        except OSError as error:
            files.append(EarmarkError(f"{error.filename}: {error.strerror}."))
        else:
            files += found or [EarmarkError(f"{path}: holds no audio files.")]
    return files


def load(
    model: PathLike = STARTER, *, threads: int | None = None, allow_narrow_band: bool = False
) -> Classifier:
    """Open a run folder, its `model.onnx`, or `starter`, the built-in model.

    Audio whose sample rate is too low for the model's sounds is refused unless
    `allow_narrow_band` is set.
    """
    if threads is not None and threads < 1:
        raise UsageError("The number of threads must be at least 1.")
    path = Path(__file__).with_name(f"{STARTER}.onnx") if model == STARTER else Path(model)
    if path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        raise EarmarkError(
            f"{path}: no such model. Give the run folder of `earmark train` "
            f"(`crossval` only scores), its {MODEL_FILE}, or '{STARTER}'."
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise EarmarkError(f"{path}: larger than an ONNX model can be.")
    return Classifier(path.read_bytes(), str(path), threads or usable_cores(), allow_narrow_band)
