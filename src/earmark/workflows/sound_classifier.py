"""`train` and `predict` as a scikit-learn estimator."""

import csv
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted

from earmark.audio.decode import Recording
from earmark.datasets.data_frames import is_frame
from earmark.datasets.labels import NO_CLASS
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike, text_file
from earmark.inference.classifier import Classifier, load
from earmark.inference.inputs import Audio, open_audio
from earmark.inference.model_info import Floats
from earmark.inference.runner import Task
from earmark.inference.tasks import EmbeddingTask, PredictionTask
from earmark.messages import log
from earmark.models.catalogue import Effort
from earmark.onnx_export.convert import with_metadata
from earmark.parallel import ordered_map
from earmark.workflows.export import export
from earmark.workflows.train import train


class SoundClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of audio, which fits the model that `earmark.train` does.

    `X` has one item for each clip: a path, or samples as `Classifier.predict` takes them. So it is
    a list, a column of paths, or an array `(clips, samples)` or `(clips, channels, samples)`. The
    clips of a list may differ in length. Audio that cannot be read raises `EarmarkError`.

    Args:
        sample_rate: That of the arrays, in Hz. Files state their own.
        model: As in `TrainOptions`, like the next four.
        backbone: A pretrained encoder.
        effort: `quick`, `normal` or `high`.
        epochs: The number of passes over the data.
        settings: Changes to the model's settings.
        window_s: What the model hears at once, in seconds. By default, from the clips.
        folds: How many folds `fit` makes to calibrate the probabilities. Default: 5.
        device: Where to train: `cpu`, `cuda` or `mps`.
        allow_narrow_band: Whether to accept audio whose band ends below the sound of some class.
        random_state: The seed.
        verbose: Whether `fit` shows its progress. Warnings are always shown.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        classifier_: The fitted model, as `earmark.load` gives it. It can also detect events, and
            answer `unknown`. Its labels are `classes_` as text.

    Examples:
        >>> import earmark, pathlib
        >>> paths = sorted(pathlib.Path("clips").glob("*/*.wav"))
        >>> labels = [path.parent.name for path in paths]
        >>> fitted = earmark.SoundClassifier(model="base").fit(paths, labels)
        >>> fitted.predict(["bark.wav"]).tolist()
        ['low']
    """

    def __init__(
        self,
        sample_rate: int | None = None,
        *,
        model: Any = None,
        backbone: PathLike | None = None,
        effort: Effort = "normal",
        epochs: int | None = None,
        settings: Mapping[str, object] | None = None,
        window_s: float | None = None,
        folds: int | None = None,
        device: str | None = None,
        allow_narrow_band: bool = False,
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.sample_rate, self.model, self.backbone = sample_rate, model, backbone
        self.effort, self.epochs, self.settings = effort, epochs, settings
        self.window_s, self.folds, self.device = window_s, folds, device
        self.allow_narrow_band, self.random_state = allow_narrow_band, random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit a model to all clips. Arrays are written to temporary files meanwhile.

        Args:
            X: The clips.
            y: A label for each, or `(clips, classes)` of 0 and 1 for several labels a clip. Each
                label is a class, whatever its name. The columns of a DataFrame name its classes.
            groups: Each clip's source, such as its recording or site. Calibration keeps a group on
                one side of each split. By default, they are found as `train` finds them.

        Returns:
            The estimator.
        """
        clips = _clips(X)
        check_consistent_length(clips, y, groups)
        classes, present, is_multi_label = _targets(y)
        # A table's labels and groups have a syntax of their own, which these codes avoid.
        codes = np.array([f"class{number:05}" for number in range(len(classes))])
        columns = {"label": [";".join(codes[row]) or NO_CLASS for row in present]}
        if groups is not None:
            numbers = np.unique(column_or_1d(groups).astype(str), return_inverse=True)[1]
            columns["group"] = [f"group{number}" for number in numbers]
        with tempfile.TemporaryDirectory(prefix="earmark-") as scratch, _notes(self.verbose):
            table = Path(scratch, "clips.csv")
            paths = [self._file(c, table.with_name(f"clip{n}.wav")) for n, c in enumerate(clips)]
            with text_file(table) as file:
                rows = zip(paths, *columns.values(), strict=True)
                csv.writer(file).writerows([("path", *columns), *rows])
            shared = ("model", "backbone", "effort", "epochs", "settings", "folds", "device")
            run = train(
                table,
                Path(scratch, "run"),
                fit_all=True,
                seed=self.random_state,
                allow_narrow_band=self.allow_narrow_band,
                options=DataOptions(window_s=self.window_s),
                **{name: getattr(self, name) for name in shared},
            )
            coded = load(run)
        if failures := run.metrics["failures"]:
            raise EarmarkError(failures[0])
        if coded.info.multi_label and not is_multi_label:
            raise UsageError("A file is in X twice, with different labels. Give it one.")
        info = replace(coded.info, labels=tuple(map(str, classes)))
        content = with_metadata(coded.content, info, coded.session.metadata)
        self.classes_, self._is_multi_label = classes, is_multi_label
        self.classifier_ = Classifier(content, "The model", coded.threads, self.allow_narrow_band)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the calibrated probabilities `(clips, classes)` of the clips `X`."""
        return np.array([[*one.scores.values()] for one in self._run(PredictionTask(None), X)])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the best of `classes_` for each clip of `X`, and never `unknown`.

        After a fit on several labels a clip, return `(clips, classes)` of 0 and 1 instead.
        """
        answers = self._run(PredictionTask(None), X)
        if self._is_multi_label:
            return np.array([np.isin(self.classifier_.labels, one.labels) for one in answers], int)
        return self.classes_[[self.classifier_.labels.index(one.best_class) for one in answers]]

    def transform(self, X: Any) -> Floats:
        """Return the mean embedding of each clip of `X`, as `(clips, features)`."""
        return np.vstack([one.vectors for one in self._run(EmbeddingTask(None, True), X)])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to the `.onnx` file `path`, which every command takes with `-m`.

        With `overwrite`, it may replace a file that is there.
        """
        check_is_fitted(self)
        export(self.classifier_, path, overwrite=overwrite)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.classifier_tags.multi_label = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @contextmanager
    def _opened(self, clip: Audio) -> Iterator[Recording]:
        rate = None if isinstance(clip, str | os.PathLike) else self.sample_rate
        with open_audio(clip, rate, None) as recording:
            yield recording

    def _file(self, clip: Audio, scratch: Path) -> Path:
        """Also opens a clip that is a file already, so that a bad one fails before the work."""
        with self._opened(clip) as recording:
            if recording.path:
                return recording.path.absolute()
            samples = np.concatenate([*recording.blocks()])
            soundfile.write(scratch, samples, recording.sample_rate, "FLOAT")
            return scratch

    def _run[Result](self, task: Task[Result], X: Any) -> list[Result]:
        check_is_fitted(self)
        clips = _clips(X)

        def result(clip: Audio) -> Result:
            with self._opened(clip) as recording:
                return self.classifier_.runner.run(task, recording, parallel=len(clips) == 1)

        return list(ordered_map(result, clips))


def _clips(X: Any) -> Sequence[Audio]:
    items = np.asarray(X) if is_frame(X) else X
    if isinstance(items, np.ndarray) and items.dtype.kind in "OU" and items.shape[1:] == (1,):
        items = items[:, 0]
    clips = [] if isinstance(items, str | os.PathLike) else list(items)
    if not clips or isinstance(clips[0], int | float | np.number):
        raise UsageError("X is a list of clips, each a path or samples. For one clip, pass [clip].")
    return clips


def _targets(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_], bool]:
    """Return the classes, where they are present `(clips, classes)`, and if `y` had that form."""
    check_classification_targets(y)
    if type_of_target(y) != "multilabel-indicator":
        classes, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        return classes, numbers[:, None] == np.arange(len(classes)), False
    present = np.asarray(y.toarray() if hasattr(y, "toarray") else y) > 0
    classes = np.array(y.columns) if is_frame(y) else np.arange(present.shape[1])
    if not (is_used := present.any(0)).all():
        raise UsageError(f"No clip has the class {classes[~is_used][0]}. Leave its column out.")
    return classes, present, True


@contextmanager
def _notes(shown: bool) -> Iterator[None]:
    level = log.level
    log.setLevel(level if shown else max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)
