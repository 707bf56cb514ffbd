"""One round of a plan: fit a model, export it, and score held-out clips with the export."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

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
_SCENE_WINDOW_S, _SCENE_CREST_DB = 8, 15


@dataclass(frozen=True)
class FittedModel:
    weights: Mapping[str, Tensor]
    graph: Callable[[], bytes]
    """Makes the model file, which can be large and is not needed of every round."""
    session: ModelSession
    """Answers as that file does."""
    losses: list[float]
    curve: list[float] = field(default_factory=list)


@dataclass(kw_only=True)
class Estimator:
    """One model with its settings and seed, on one data set."""

    corpus: Corpus
    changes: Mapping[str, object]
    seed: int
    device: str | None = None
    allow_narrow_band: bool = False
    _last_requirements: tuple[Partition, DataRequirements] | None = None

    def settings(self, partition: Partition) -> dict[str, Any]:
        """All of them, resolved, with the model's `name`."""
        raise NotImplementedError

    def dry_run(self, partition: Partition) -> None:
        """A model that cannot be built or exported should fail before it is trained."""
        raise NotImplementedError

    def learn(self, partition: Partition, description: str, store: Path) -> FittedModel:
        raise NotImplementedError

    def fit(
        self, partition: Partition, description: str, store: Path
    ) -> tuple[FittedModel, HeldOutScores]:
        fitted = self.learn(partition, description, store)
        runner = Runner(fitted.session, usable_cores(), allow_narrow_band=True)
        calibration, test = (
            score_subset(runner, self.corpus, role, partition.fit)
            for role in (partition.calibration, partition.test)
        )
        return fitted, HeldOutScores(partition, calibration, test, fitted.losses, fitted.curve)

    def held(self, partition: Partition, description: str, store: Path) -> HeldOutScores:
        """`fit` for a model that is only scored. Its answers are kept in `store`, to resume."""
        kept = Checkpoint(self.stored_at(partition, store))
        if stored := kept.read():
            log.info(f"{description}: finished earlier.")
            return HeldOutScores.from_arrays(
                partition, {name: own.numpy() for name, own in stored.items()}
            )
        with RANDOM_STATE_LOCK:
            _, held = self.fit(partition, description, store)
        kept.write({name: torch.from_numpy(own) for name, own in held.as_arrays().items()})
        self._steps(partition, store).remove()
        return held

    def stored_at(self, partition: Partition, store: Path) -> Path:
        roles = [role.tolist() for role in (partition.fit, partition.calibration, partition.test)]
        identity = [__version__, self._identity(partition), self.seed, roles, self.corpus.digest]
        key = hashlib.sha256(json.dumps(identity).encode())
        return store / f"{key.hexdigest()[:24]}.safetensors"

    def _identity(self, partition: Partition) -> object:
        return self.settings(partition)

    def _steps(self, partition: Partition, store: Path) -> Checkpoint:
        return Checkpoint(self.stored_at(partition, store).with_suffix(".step"))

    def _requirements(self, partition: Partition) -> DataRequirements:
        # Read once, as a cluster's threads may be at other rounds.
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
        if top_hz < requirements.needed_hz and not self.allow_narrow_band:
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
