"""A trained model, ready to answer."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.arrays import array_recording
from earmark.audio.bandwidth import upsampled_from_hz
from earmark.audio.convert import convert, pick_channel
from earmark.audio.decode import Recording, Samples, open_recording
from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError, file_failure
from earmark.files import PathLike
from earmark.inference.chunk_scores import ChunkScores, score_chunk, separate_windows
from earmark.inference.chunks import Chunk, WindowSpec, chunks_of
from earmark.inference.detector import DetectOptions, Detector, Event
from earmark.inference.model_info import EMBEDDING, UNKNOWN, Floats, ModelInfo
from earmark.inference.pooling import clip_logits
from earmark.inference.session import ModelSession
from earmark.inference.stream import Stream, closed
from earmark.parallel import Threads, Workers, ordered_map, usable_cores

MODEL_FILE = "model.onnx"
STARTER = "starter"
MAX_MODEL_BYTES, _LARGE_BYTES = 2 << 30, 50 << 20
Audio = PathLike | ArrayLike
Result = TypeVar("Result")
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


@dataclass(frozen=True)
class Embeddings:
    vectors: Samples
    """`(windows, features)`"""
    starts: Floats
    ends: Floats
    """In seconds. The windows follow each other; only the last may overlap the one before."""


class Classifier:
    """Made by `earmark.load`. Safe to share between threads."""

    def __init__(
        self,
        model: bytes,
        name: str,
        threads: int,
        allow_narrow_band: bool,
        device: str = "cpu",
        session: ModelSession | None = None,
    ) -> None:
        self.content, self.name, self.threads = model, name, threads
        self._allow_narrow_band, self._device = allow_narrow_band, device
        self.session = session or ModelSession(model, name, 1, device)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker of a cluster, which spreads files over its own threads."""
        return Classifier, (self.content, self.name, 1, self._allow_narrow_band, self._device)

    @functools.cached_property
    def _multithreaded_session(self) -> ModelSession:
        """For a lone clip. Many files or chunks, and small models, go faster on a thread each."""
        pays_off = self.threads > 1 and self._device == "cpu" and len(self.content) > _LARGE_BYTES
        return ModelSession(self.content, self.name, self.threads) if pays_off else self.session

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def info(self) -> ModelInfo:
        return self.session.info

    @property
    def labels(self) -> tuple[str, ...]:
        return self.info.labels

    def predict(
        self, audio: Audio, sample_rate: int | None = None, *, channel: int | None = None
    ) -> Prediction:
        """One answer for a file, or for samples at `sample_rate`, of any length.

        Channels are mixed unless `channel`, counted from 1, picks one.
        """
        with _opened(audio, sample_rate, channel) as recording:
            prediction = self.predict_recording(recording, channel, alone=True)
        return prediction if sample_rate is None else replace(prediction, path=None)

    def predict_files(
        self, paths: Paths, *, channel: int | None = None, workers: Workers | None = None
    ) -> Iterator[Prediction | EarmarkError]:
        """Answers for files and folders, in order, on all cores. A bad file yields its error."""
        files = list_files(paths)
        job = functools.partial(Classifier.predict_recording, channel=channel, alone=len(files) < 2)
        return self.map_files(job, files, workers)

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        threshold: float | Mapping[str, float] | None = None,
        channel: int | None = None,
        options: DetectOptions | None = None,
    ) -> Iterator[Event]:
        """The events in a file or in samples of any length, lazily, in the order that they end."""
        detector = Detector(self.session, options := _with(options, threshold, channel))
        opened = _opened(audio, sample_rate, options.channel)

        def events() -> Iterator[Event]:
            with opened as recording:
                for found in self.scan(recording, detector, options.channel, alone=True):
                    yield from found

        return events()

    def stream(
        self,
        sample_rate: int,
        *,
        channels: int | None = None,
        threshold: float | Mapping[str, float] | None = None,
        channel: int | None = None,
        options: DetectOptions | None = None,
    ) -> Stream:
        """A detector for live audio: `push` blocks of any size into it.

        Without `channels`, the first block's shorter axis holds them.
        """
        rate = array_recording(np.zeros(1), sample_rate).sample_rate
        self.check_band("The stream", rate / 2)
        check = functools.partial(self._check_content, "The stream")
        return Stream(self.session, rate, channels or 0, _with(options, threshold, channel), check)

    def embed(
        self, audio: Audio, sample_rate: int | None = None, *, channel: int | None = None
    ) -> Embeddings:
        """What the model's last layer sees, for each window's length of the audio."""
        with _opened(audio, sample_rate, channel) as recording:
            return self.embed_recording(recording, channel, alone=True)

    def check_band(self, name: str, top_hz: float) -> None:
        """Refuse audio that holds nothing above `top_hz`, if some class lives above that."""
        if top_hz < self.info.needed_hz and not self._allow_narrow_band:
            raise EarmarkError(
                f"{name}: holds nothing above {top_hz:g} Hz, and the model listens for "
                f"sounds at {self.info.needed_hz:.0f} Hz. Use --allow-narrow-band to go on anyway."
            )

    def _check_content(self, name: str, chunk: Chunk) -> Chunk:
        """A sample rate says too little where audio was upsampled, so its start is measured."""
        if chunk.start == 0:
            samples, info = chunk.samples[: chunk.heard], self.info
            if top_hz := upsampled_from_hz(samples, info.sample_rate, info.needed_hz):
                self.check_band(name, top_hz)
        return chunk

    def map_files(
        self,
        job: Callable[["Classifier", Recording], Result],
        files: Iterable[Path | EarmarkError],
        workers: Workers | None = None,
    ) -> Iterator[Result | EarmarkError]:
        # A cluster's workers have a current folder of their own.
        base = Path() if workers is None else Path.cwd()
        return (workers or Threads(self.threads)).map(_attempt, (job, self, base), files)

    # In the methods below, a recording that is `alone` may use all threads itself.

    def predict_recording(
        self, recording: Recording, channel: int | None, alone: bool
    ) -> Prediction:
        info, chunks = self.info, self.chunks(recording, channel)
        logits, audible = clip_logits(info, self._each(score_chunk, chunks, alone))
        scores = info.calibration.probabilities(logits, info.multi_label)
        credible = info.calibration.passes(scores, info.multi_label) & audible
        ranked = np.argsort(-scores, kind="stable")[: None if info.multi_label else 1]
        answers = ranked[credible[ranked]]
        return Prediction(
            recording.name,
            label=info.labels[answers[0]] if len(answers) else UNKNOWN,
            confidence=float(scores[answers[0] if len(answers) else ranked[0]]),
            duration=recording.duration_s,
            scores=dict(zip(info.labels, scores.tolist(), strict=True)),
            labels=tuple(info.labels[index] for index in answers),
        )

    def scan(
        self, recording: Recording, detector: Detector, channel: int | None, alone: bool
    ) -> Iterator[list[Event]]:
        """The events that end in each chunk. `detector.scores` are then that chunk's."""
        for windows in self.scored(recording, channel, alone):
            yield closed(detector.push(windows))
        yield closed(detector.finish(recording.duration_s))

    def scored(
        self, recording: Recording, channel: int | None, alone: bool
    ) -> Iterator[ChunkScores]:
        score = functools.partial(score_chunk, with_steps=True)
        return self._each(score, self.chunks(recording, channel), alone)

    def embed_recording(self, recording: Recording, channel: int | None, alone: bool) -> Embeddings:
        info = self.info
        window_spec = WindowSpec(info.window, info.window, 0, info.channels)

        def embedded(session: ModelSession, chunk: Chunk) -> tuple[Samples, Floats]:
            starts = (chunk.start + window_spec.hop * np.arange(chunk.windows)) / info.sample_rate
            return session.run(separate_windows(chunk, window_spec), [EMBEDDING])[0], starts

        parts = self._each(embedded, self.chunks(recording, channel, window_spec), alone)
        vectors, starts = map(np.concatenate, zip(*parts, strict=True))
        ends = np.minimum(starts + info.window / info.sample_rate, recording.duration_s)
        return Embeddings(vectors, starts, ends)

    def chunks(
        self, recording: Recording, channel: int | None, window_spec: WindowSpec | None = None
    ) -> Iterator[Chunk]:
        stored_rate = recording.sample_rate // recording.editor_time.time_expansion
        if self.info.format_version == 1 and self.info.sample_rate <= stored_rate:
            # Such a model has learned time-expanded files as they are stored, slowed down.
            editor_time = replace(recording.editor_time, time_expansion=1)
            recording.sample_rate, recording.editor_time = stored_rate, editor_time
        self.check_band(recording.name, recording.sample_rate / 2)
        blocks = pick_channel(recording.blocks(), recording, channel)
        audio = convert(blocks, recording.sample_rate, self.info.sample_rate, self.info.channels)
        chunks = chunks_of(audio, window_spec or self.session.window_spec)
        return (self._check_content(recording.name, chunk) for chunk in chunks)

    def _each(
        self, score: Callable[[ModelSession, Chunk], Result], chunks: Iterator[Chunk], alone: bool
    ) -> Iterator[Result]:
        first, work = next(chunks), functools.partial(score, self.session)
        if alone and first.is_last:
            yield score(self._multithreaded_session, first)
        elif alone and self.threads > 1:
            yield from ordered_map(work, chain([first], chunks), self.threads, ahead=1)
        else:
            yield from map(work, chain([first], chunks))


def _attempt(
    shared: tuple[Callable[[Classifier, Recording], Result], Classifier, Path],
    file: Path | EarmarkError,
) -> Result | EarmarkError:
    job, classifier, base = shared
    if isinstance(file, EarmarkError):
        return file
    try:
        with open_recording(base / file) as recording:
            recording.name = str(file)
            return job(classifier, recording)
    except Exception as error:
        return file_failure(file, error)


def _opened(
    audio: Audio, sample_rate: int | None, channel: int | None
) -> AbstractContextManager[Recording]:
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise UsageError("A file states its own sample rate. Leave sample_rate out.")
        return open_recording(Path(audio))
    if sample_rate is None:
        raise UsageError("Samples need their rate, such as sample_rate=48000.")
    return nullcontext(array_recording(audio, sample_rate, picks_channel=bool(channel)))


def _with(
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


def list_files(paths: Paths) -> list[Path | EarmarkError]:
    """Folders are replaced by their audio files, or by an error if they have none."""
    files: list[Path | EarmarkError] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        before = len(files)
        if isinstance(path, EarmarkError):
            files.append(path)
            continue
        unlisted: list[OSError] = []
        files += audio_files(Path(path), unlisted.append) if os.path.isdir(path) else [Path(path)]
        files += [EarmarkError(f"{error.filename}: {error.strerror}.") for error in unlisted]
        if len(files) == before:
            files.append(EarmarkError(f"{path}: holds no audio files."))
    return files


def as_classifier(model: PathLike | Classifier) -> Classifier:
    return model if isinstance(model, Classifier) else load(model)


def load(
    model: PathLike = STARTER,
    *,
    threads: int | None = None,
    device: str = "cpu",
    allow_narrow_band: bool = False,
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
    return Classifier(
        path.read_bytes(), str(path), threads or usable_cores(), allow_narrow_band, device
    )
