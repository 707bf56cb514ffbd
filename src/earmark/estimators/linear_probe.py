"""A linear head on a pretrained backbone."""

import tempfile
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.datasets.splits import Partition
from earmark.embeddings.encoder import EmbeddingModule, Encoder, TorchEncoder
from earmark.embeddings.load import open_encoder
from earmark.embeddings.spec import BackboneSpec, FineTuningSettings, TransferSettings
from earmark.estimators import training_windows
from earmark.estimators.encoder_with_head import EncoderWithHead
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.estimators.fine_tuning import FineTuningTrainer
from earmark.estimators.ridge_head import RidgeHead, fit_head
from earmark.files import cache_folder
from earmark.inference.chunks import WindowSpec
from earmark.messages import count, log
from earmark.training import cache
from earmark.training.hardware import choose_hardware
from earmark.training.loop import run_steps


@dataclass
class LinearProbe(Estimator):
    """Fits a ridge head to a pretrained encoder's embeddings, after fine-tuning it if asked."""

    spec: BackboneSpec
    _encoders: dict[float, Encoder] = field(default_factory=dict, init=False)
    """The last one opened, by the window in seconds that was asked of it."""

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the encoder's identity, and the settings of the head and of fine-tuning."""
        encoder, (transfer, tuning) = self._encoder(partition), self._settings
        return {
            "name": self.spec.name,
            "backbone": {
                "source": str(self.spec.source),
                "digest": encoder.digest,
                "sample_rate": encoder.sample_rate,
                "window": encoder.window,
            },
            "transfer": asdict(transfer),
            "tuning": tuning and asdict(tuning),
        }

    def dry_run(self, partition: Partition) -> None:
        """Embed some noise."""
        encoder = self._encoder(partition)
        size = encoder.embed(training_windows.plain_noises(encoder.window)).shape[1]
        rate, window_s = encoder.sample_rate, encoder.window / encoder.sample_rate
        log.info(f"{encoder.name}: {rate} Hz, a {window_s:g} s window, {count(size, 'feature')}.")

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Fit the head. After fine-tuning, it is fitted again to the changed embeddings."""
        encoder, (_, tuning) = self._encoder(partition), self._settings
        head, crest_db = self._head(encoder, partition, description)
        weights, losses = {}, list[float]()
        if tuning is not None:
            module, losses = self._fine_tune(encoder, head, tuning, partition, description, store)
            encoder = TorchEncoder(encoder.name, module, encoder.sample_rate, encoder.window)
            head, weights = self._head(encoder, partition, description)[0], module.state_dict()
        log.info(f"{description}: fitted on {count(len(partition.fit), 'clip')}.")
        rate, windows = encoder.sample_rate, WindowSpec.half_overlapping(encoder.window, channels=1)
        info = self._info(encoder.name, partition, rate, windows, rate / 2, crest_db)
        session = EncoderWithHead(encoder, head, info)
        weights |= head.state_dict(prefix="head.")
        return FittedModel(
            weights, lambda: session.to_onnx(self._probe(partition, info)), session, losses
        )

    @property
    def _settings(self) -> tuple[TransferSettings, FineTuningSettings | None]:
        return self.spec.settings(self.train.changes)

    def _encoder(self, partition: Partition) -> Encoder:
        needs = self._requirements(partition)
        if (window_s := needs.audio_stats.window_s) not in self._encoders:
            self._encoders = {window_s: open_encoder(self.spec, self._settings[0], window_s)}
        encoder = self._encoders[window_s]
        self._check_band(encoder.name, encoder.sample_rate / 2, needs, "Leave out --backbone")
        return encoder

    def _visit[Result](
        self,
        encoder: Encoder,
        partition: Partition,
        visitor: Callable[[int, Samples, list[int]], Result],
        title: str,
    ) -> list[Result]:
        clips, stats = (
            [own[i] for i in partition.fit] for own in (self.corpus.clips, self.corpus.stats)
        )
        rate, window = encoder.sample_rate, encoder.window
        return training_windows.visit_windows(rate, window, clips, stats, visitor, title)

    def _head(
        self, encoder: Encoder, partition: Partition, description: str
    ) -> tuple[RidgeHead, float]:
        """Also returns how far a typical clip's peak lies over its median level, in dB."""
        targets, (transfer, _) = self.corpus.targets[partition.fit], self._settings
        copies = range(1 + training_windows.copies_for(targets, transfer.fill_to))

        def embedded(_: int, windows: Samples, starts: list[int]) -> tuple[Samples, float]:
            rows = np.concatenate([encoder.embed(windows, copy) for copy in copies])
            return rows, training_windows.crest_db(windows, encoder.sample_rate)

        noises = encoder.embed(training_windows.plain_noises(encoder.window))
        by_clip, crests_db = zip(
            *self._visit(encoder, partition, embedded, description), strict=True
        )
        cache.evict(cache_folder(), 0)
        rows = np.array([len(own) for own in by_clip])
        embeddings, multi_label = torch.from_numpy(np.concatenate(by_clip)), self.corpus.multi_label
        by_row = torch.from_numpy(targets.repeat(rows, 0))
        weights = torch.from_numpy(training_windows.row_weights(targets, rows))
        groups = encoder.feature_groups()
        head = fit_head(embeddings, by_row, weights, groups, transfer.ridge, multi_label)
        head.fit_gate(embeddings, by_row, torch.from_numpy(noises), multi_label)
        return head, float(np.median(crests_db))

    def _fine_tune(
        self,
        encoder: Encoder,
        head: RidgeHead,
        tuning: FineTuningSettings,
        partition: Partition,
        title: str,
        store: Path,
    ) -> tuple[EmbeddingModule, list[float]]:
        targets, lock = self.corpus.targets[partition.fit], threading.Lock()
        # The audio may be larger than memory.
        with tempfile.TemporaryFile(dir=cache_folder()) as file:

            def stored(_: int, windows: Samples, starts: list[int]) -> range:
                with lock:
                    first = file.tell() // windows[0].nbytes
                    file.write(windows.data)
                return range(first, first + len(windows))

            places = self._visit(encoder, partition, stored, "Reading audio")
            file.flush()
            audio = np.memmap(file, np.float32, "r").reshape(-1, encoder.window)
            rows = np.array([len(own) for own in places])
            tuner = FineTuningTrainer(
                encoder.name,
                encoder.tunable_module(),
                head,
                (
                    [audio[place] for own in places for place in own],
                    targets.repeat(rows, 0),
                    training_windows.row_weights(targets, rows),
                ),
                self.corpus.multi_label,
                tuning,
                self.train.seed,
                choose_hardware(self.train.device, "auto"),
            )
            losses, _ = run_steps(
                tuner, f"{title}, fine-tuning", None, self._checkpoint(partition, store)
            )
        return tuner.module.cpu().requires_grad_(False), losses
