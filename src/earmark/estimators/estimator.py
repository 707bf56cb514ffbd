"""What every estimator does: fit a model, export it, and score held-out clips with the export."""

import hashlib
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from earmark import __version__
from earmark.audio.convert import convert
from earmark.audio.decode import Recording, Samples
from earmark.datasets.corpus import Corpus
from earmark.datasets.reading import visit_readable_clips
from earmark.datasets.splits import Partition
from earmark.errors import UsageError
from earmark.estimators.options import TrainOptions
from earmark.evaluation.held_out import HeldOutScores, score_subset
from earmark.inference.chunks import WindowSpec
from earmark.inference.model_info import ModelInfo
from earmark.inference.runner import Runner
from earmark.inference.session import ModelSession
from earmark.messages import log
from earmark.parallel import usable_cores
from earmark.training.checkpoint import Checkpoint
from earmark.training.requirements import DataRequirements, requirements_of

# A cluster's worker may run several tasks in threads, and torch's random state is shared.
RANDOM_STATE_LOCK = threading.RLock()
_PROBE_CLIPS = 3
# Classes are scenes if the window is at least so long, and the peak so near the median level.
_SCENE_WINDOW_S, _SCENE_CREST_DB = 8, 15


@dataclass(frozen=True)
class FittedModel:
    """What an estimator gives for one partition.

    Attributes:
        weights: What was learned, by name.
        to_onnx: Makes the model file, which can be large and is not needed of every partition.
        session: Gives the same outputs as that file.
        losses: The training loss of each epoch.
        curve: The test accuracy after each epoch, where a study asks for it.
    """

    weights: Mapping[str, Tensor]
    to_onnx: Callable[[], bytes]
    session: ModelSession
    losses: list[float]
    curve: list[float] = field(default_factory=list)


@dataclass
class Estimator(ABC):
    """One way to fit a model to a corpus. Subclasses give `settings`, `dry_run` and `fit`.

    The methods take the `partition` whose clips are fitted and scored, a `description` for
    messages, and a folder `store` for the checkpoints from which a run resumes.
    """

    corpus: Corpus
    train: TrainOptions
    _last_requirements: tuple[Partition, DataRequirements] | None = field(default=None, init=False)

    @abstractmethod
    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the model's `name` and all its settings, resolved from the data."""

    @abstractmethod
    def dry_run(self, partition: Partition) -> None:
        """Fail now, and not after training, if the model cannot be built or exported."""

    @abstractmethod
    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Fit a model to the partition's training clips."""

    def fit_and_score(
        self, partition: Partition, description: str, store: Path
    ) -> tuple[FittedModel, HeldOutScores]:
        """Fit a model, and run its export on the calibration and test clips."""
        fitted = self.fit(partition, description, store)
        runner = Runner(fitted.session, usable_cores(), allow_narrow_band=True)
        calibration, test = (
            score_subset(runner, self.corpus, role, partition.fit)
            for role in (partition.calibration, partition.test)
        )
        return fitted, HeldOutScores(partition, calibration, test, fitted.losses, fitted.curve)

    def held_out_scores(self, partition: Partition, description: str, store: Path) -> HeldOutScores:
        """Return the scores of `fit_and_score`, which are kept in `store` and computed once."""
        kept = Checkpoint(self.scores_path(partition, store))
        if stored := kept.read():
            log.info(f"{description}: finished earlier.")
            arrays = {name: tensor.numpy() for name, tensor in stored.items()}
            return HeldOutScores.from_arrays(partition, arrays)
        with RANDOM_STATE_LOCK:
            _, scores = self.fit_and_score(partition, description, store)
        kept.write({name: torch.from_numpy(array) for name, array in scores.as_arrays().items()})
        self._checkpoint(partition, store).remove()
        return scores

    def fresh(self) -> Self:
        """Return a copy that has not opened or cached anything."""
        return replace(self)

    def scores_path(self, partition: Partition, store: Path) -> Path:
        """Return the file for a partition's scores, named by all that they depend on."""
        roles = [role.tolist() for role in (partition.fit, partition.calibration, partition.test)]
        identity = [self._identity(partition), self.train.seed, roles, self.corpus.digest]
        key = hashlib.sha256(json.dumps([__version__, *identity]).encode())
        return store / f"{key.hexdigest()[:24]}.safetensors"

    def _identity(self, partition: Partition) -> object:
        return self.settings(partition)

    def _checkpoint(self, partition: Partition, store: Path) -> Checkpoint:
        return Checkpoint(self.scores_path(partition, store).with_suffix(".step"))

    def _requirements(self, partition: Partition) -> DataRequirements:
        # Read once, as a cluster's threads may be at other partitions.
        if (known := self._last_requirements) is None or known[0] is not partition:
            stats = [self.corpus.stats[index] for index in partition.fit]
            targets = self.corpus.targets[partition.fit]
            known = self._last_requirements = (
                partition,
                requirements_of(self.corpus.dataset, stats, targets),
            )
        return known[1]

    def _check_band(
        self, name: str, top_hz: float, requirements: DataRequirements, remedy: str
    ) -> None:
        if top_hz < requirements.needed_hz and not self.train.allow_narrow_band:
            raise UsageError(
                f"{name} hears up to {top_hz:g} Hz, but a class "
                f"lives at {requirements.needed_hz:.0f} Hz. {remedy}, "
                "or --allow-narrow-band to go on anyway."
            )

    def _info(
        self,
        name: str,
        partition: Partition,
        sample_rate: int,
        window_spec: WindowSpec,
        top_hz: float,
        crest_db: float,
    ) -> ModelInfo:
        corpus, requirements = self.corpus, self._requirements(partition)
        is_scene = (
            crest_db < _SCENE_CREST_DB and window_spec.window >= _SCENE_WINDOW_S * sample_rate
        )
        return ModelInfo(
            name,
            corpus.labels,
            corpus.multi_label,
            sample_rate,
            **asdict(window_spec),
            needed_hz=min(requirements.needed_hz, top_hz),
            silence_peak=requirements.silence_peak,
            scenes=is_scene and not corpus.multi_label,
            favours_prominent=not corpus.has_background(partition.fit),
        )

    def _probe(self, partition: Partition, info: ModelInfo) -> Samples:
        """The first windows of a few clips, to check an export on."""

        def first_window(_: int, recording: Recording, blocks: Iterator[Samples]) -> Samples:
            window = np.zeros((info.channels, info.window), np.float32)
            start = convert([next(blocks)], recording.sample_rate, info.sample_rate, info.channels)
            audio = np.concatenate(list(start))
            window[:, : len(audio)] = audio[: info.window].T
            return window

        chosen = partition.fit[np.linspace(0, len(partition.fit) - 1, _PROBE_CLIPS).astype(int)]
        clips = [self.corpus.clips[index] for index in chosen]
        return np.stack(visit_readable_clips(clips, first_window, "Checking the export"))
