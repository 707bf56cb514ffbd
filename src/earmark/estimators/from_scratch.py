"""A network that is trained from scratch."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from earmark.datasets.splits import Partition
from earmark.errors import UsageError
from earmark.estimators.estimator import RANDOM_STATE_LOCK, Estimator, FittedModel
from earmark.inference.classifier import MAX_MODEL_BYTES
from earmark.inference.session import ModelSession
from earmark.messages import count, log
from earmark.models.spec import ModelConfig, ModelSpec, SoundModel, Variant
from earmark.onnx_export.convert import export, window_spec_of
from earmark.training.features import load_features
from earmark.training.hardware import choose_hardware
from earmark.training.loop import fit_model
from earmark.training.monitor import quick_accuracy
from earmark.training.training_set import TrainingSet

# What training and the export hold at their peak, with gradients and the optimiser's state.
_COPIES_OF_WEIGHTS, _COPIES_OF_VOTES = 6, 10


@dataclass
class FromScratch(Estimator):
    """Trains a network on log-mel features, from random weights.

    Attributes:
        spec: The network and its recipe.
        variant: A change to its configuration, for a member of an ensemble.
        with_curve: Whether to note the test accuracy after each epoch.
    """

    spec: ModelSpec
    variant: Variant | None = None
    with_curve: bool = False
    _announced: ModelConfig | None = field(default=None, init=False)

    def config(self, partition: Partition) -> ModelConfig:
        """Resolve the settings from the partition's training clips."""
        requirements = self._requirements(partition)
        config = self.spec.config(requirements.audio_stats, self.train.changes)
        remedy = f"Use --set sample_rate={requirements.audio_stats.sample_rate}"
        self._check_band(config.name, config.front_end.top_hz, requirements, remedy)
        self._check_memory(config)
        return self.variant(config) if self.variant else config

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the configuration as plain data."""
        return self.config(partition).as_dict()

    def dry_run(self, partition: Partition) -> None:
        """Build and export the untrained network."""
        with torch.random.fork_rng([]):
            model = self.config(partition).build(len(self.corpus.labels)).eval()
        self._export(model, partition)

    def training_set(self, config: ModelConfig, partition: Partition) -> TrainingSet:
        """Load the features of the partition's training clips."""
        corpus = self.corpus
        device = choose_hardware(self.train.device, config.recipe.precision).device
        features = load_features(corpus.clips, corpus.stats, config.front_end, device)
        targets = corpus.targets[partition.fit]
        boxes_s = [corpus.clips[index].boxes_s for index in partition.fit]
        return TrainingSet(
            features, partition.fit, targets, corpus.multi_label, self.train.seed, boxes_s
        )

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Train the network, and export it."""
        config = self.config(partition)
        hardware = choose_hardware(self.train.device, config.recipe.precision)
        if config != self._announced:
            self._announced, front = config, config.front_end
            log.info(
                f"{config.name}: {front.sample_rate} Hz, {count(front.channels, 'channel')}, "
                f"{front.low_hz:g} to {front.top_hz:g} Hz, a {front.window_s:g} s window, "
                f"{hardware}."
            )
            if self._requirements(partition).audio_stats.classes_differ_in_level:
                log.info("Some classes differ in level, so keep the recorder's gain as it was.")
        training_set = self.training_set(config, partition)
        checkpoint = self._checkpoint(partition, store)

        def watch(model: SoundModel) -> float:
            return quick_accuracy(model, training_set.features, partition.test, self.corpus.targets)

        trained = fit_model(
            config,
            training_set,
            hardware,
            description,
            watch if self.with_curve else None,
            checkpoint,
        )
        floor_db = trained.model.standardize.floor.item() / config.front_end.nats_per_db
        log.info(
            f"{description}: fitted on {count(len(partition.fit), 'clip')} "
            f"for {count(len(trained.losses), 'epoch')}, level floor {floor_db:.0f} dB."
        )
        graph = self._export(trained.model, partition, trained.crest_db)
        weights, session = trained.model.state_dict(), ModelSession(graph, config.name, threads=1)
        return FittedModel(weights, lambda: graph, session, trained.losses, trained.curve)

    def _check_memory(self, config: ModelConfig) -> None:
        weights, votes = config.architecture.pair_weight_and_vote_counts(
            config.input_shape(len(self.corpus.labels))
        )
        if not weights:
            return
        batch = min(config.recipe.batch_size, len(self.corpus.clips))
        needed = 4 * (_COPIES_OF_WEIGHTS * weights + _COPIES_OF_VOTES * batch * votes)
        present = choose_hardware(self.train.device, config.recipe.precision).memory_bytes
        if needed > present or 4 * weights > MAX_MODEL_BYTES:
            raise UsageError(
                f"With pair_inputs, {config.name} has {weights / 1e6:.0f} million weights. "
                f"It needs about {needed / 1e9:.1f} GB of memory, of {present / 1e9:.1f} present, "
                f"and a model file of {4 * weights / 1e9:.1f} GB, of {MAX_MODEL_BYTES / 1e9:.1f} "
                "allowed. Lower capsule_width, window_s or batch_size, or leave it out."
            )

    def _identity(self, partition: Partition) -> object:
        behaviour = self._behaviour(self.config(partition)) if self.spec.revision else ""
        return self.settings(partition), self.spec.revision, behaviour, self.with_curve

    def _behaviour(self, config: ModelConfig) -> str:
        """A digest of one seeded training step, which changes with any code that the network runs.

        The digest of the user's file alone would miss the modules that it imports.
        """
        with RANDOM_STATE_LOCK, torch.random.fork_rng([]):
            torch.manual_seed(0)
            front, network = config.front_end, config.build(len(self.corpus.labels)).network
            features = torch.randn(2, front.channels, front.bands, front.window_frames)
            logits = network(features)["logits"]
            logits.square().sum().backward()
        gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
        values = (one.detach().numpy().tobytes() for one in (logits, *gradients))
        return hashlib.sha256(b"".join(values)).hexdigest()

    def _export(self, model: SoundModel, partition: Partition, crest_db: float = math.inf) -> bytes:
        front, window_spec = model.front_end, window_spec_of(model)
        info = self._info(
            self.spec.name, partition, front.sample_rate, window_spec, front.top_hz, crest_db
        )
        return export(model, info, self._probe(partition, info))
