"""A detector, trained on whole recordings."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.datasets.corpus import Corpus
from earmark.datasets.splits import Partition
from earmark.detectors.batches import EventBatches
from earmark.detectors.excerpts import Excerpt, excerpts_of, without_held_out_labels
from earmark.detectors.resolution import choose_resolution
from earmark.detectors.spec import DetectorSpec
from earmark.detectors.trainer import EventTrainer
from earmark.embeddings.builtin import builtin_encoder
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.inference.session import ModelSession
from earmark.messages import count, log
from earmark.models.spec import ModelConfig, SoundModel
from earmark.onnx_export.convert import export, window_spec_of
from earmark.training.features import load_features
from earmark.training.hardware import choose_hardware
from earmark.training.loop import require_finite, run_steps, seeded

_LISTED_SHARE = 0.1  # Labels are lists of what a recording holds if this share has several.


def needs_detector(corpus: Corpus) -> bool:
    """Return whether the labels of `corpus` are timed events, or lists for recordings."""
    labelled = [clip for clip in corpus.clips if clip.labels]
    is_timed = bool(corpus.dataset.annotated) or all(clip.boxes_s for clip in labelled)
    are_lists = np.mean([len(clip.labels) > 1 for clip in labelled]) >= _LISTED_SHARE
    return corpus.multi_label and bool(is_timed or are_lists)


@dataclass
class EventDetector(Estimator):
    """Fine-tunes the built-in encoder as the detector of `spec`."""

    spec: DetectorSpec
    _last_fit: tuple[bytes, FittedModel] | None = field(default=None, init=False)

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the configuration as plain data."""
        return self._config(partition).as_dict()

    def dry_run(self, partition: Partition) -> None:
        """Resolve the settings, and say what was chosen."""
        config = self._config(partition)
        front, hardware = config.front_end, choose_hardware(self.train.device, "auto")
        log.info(
            f"{config.name}: {front.sample_rate} Hz, {front.low_hz:g} to {front.top_hz:g} Hz, "
            f"a column every {1000 * front.hop_length / front.sample_rate:.3g} ms, {hardware}."
        )

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Train the network and export it, unless the last partition had the same clips to fit."""
        if self._last_fit is None or self._last_fit[0] != partition.fit.tobytes():
            self._last_fit = partition.fit.tobytes(), self._fit(partition, description, store)
        return self._last_fit[1]

    @functools.cached_property
    def _excerpts(self) -> list[Excerpt]:
        return excerpts_of(self.corpus)

    def _fitted(self, partition: Partition) -> dict[int, Excerpt]:
        """The excerpts to fit on, by their index among all."""
        is_fitted = np.isin(np.arange(len(self.corpus.clips)), partition.fit)
        parts = (without_held_out_labels(one, self.corpus, is_fitted) for one in self._excerpts)
        return {index: part for index, part in enumerate(parts) if part}

    def _config(self, partition: Partition) -> ModelConfig:
        needs, excerpts = self._requirements(partition), list(self._fitted(partition).values())
        weak_s = [
            one.stats.duration_s for one in excerpts if one.clip.labels and not one.clip.boxes_s
        ]
        usual_s = float(np.quantile(weak_s, 0.75)) if weak_s else 0.0
        stats, changes = needs.audio_stats, self.train.changes
        config = self.spec.config_for_events(stats, choose_resolution(excerpts), usual_s, changes)
        remedy = f"Use --set sample_rate={stats.sample_rate}"
        self._check_band(config.name, config.front_end.sample_rate / 2, needs, remedy)
        return config

    def _identity(self, partition: Partition) -> object:
        boxes = [(one.boxes_s.tolist(), one.box_classes.tolist()) for one in self._excerpts]
        return self.settings(partition), builtin_encoder().digest, boxes

    def _fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        config, fitted, seed = self._config(partition), self._fitted(partition), self.train.seed
        hardware = choose_hardware(self.train.device, config.recipe.precision)
        clips, stats = zip(*((one.clip, one.stats) for one in self._excerpts), strict=True)
        features = load_features(clips, stats, config.front_end, hardware.device)
        excerpts, places = list(fitted.values()), np.array(list(fitted))
        batches = EventBatches(config, excerpts, features, places, hardware.device)
        with seeded(seed, hardware):
            trainer = EventTrainer(config, len(self.corpus.labels), batches, seed, hardware)
            losses, _ = run_steps(trainer, description, None, self._checkpoint(partition, store))
        model = trainer.model.cpu().eval()
        require_finite(model, config.name, len(losses))
        log.info(
            f"{description}: fitted on {count(len(excerpts), 'recording')} "
            f"for {count(len(losses), 'epoch')}."
        )
        graph = self._export(model, partition, choose_resolution(excerpts).merge_gap_s)
        session = ModelSession(graph, config.name, threads=1)
        return FittedModel(model.state_dict(), lambda: graph, session, losses)

    def _export(self, model: SoundModel, partition: Partition, merge_gap_s: float | None) -> bytes:
        front, spec = model.front_end, window_spec_of(model)
        info = replace(
            self._info(self.spec.name, partition, front.sample_rate, spec, front.top_hz, np.inf),
            favours_prominent=False,
            steps_per_hop=model.network.steps_per_hop,
            merge_gap_s=merge_gap_s,
        )
        return export(model, info, self._probe(partition, info))
