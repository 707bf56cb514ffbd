"""Ridge heads on the built-in encoder or YAMNet."""

import functools
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.datasets.clips import PRESENT, Indices, Targets
from earmark.datasets.splits import Partition
from earmark.embeddings.spec import StepEncoderSpec
from earmark.embeddings.step_encoder import (
    FEATURES,
    LEVELS,
    STEP,
    StepEncoder,
    window_spec_for,
    with_decimator,
)
from earmark.estimators import step_head, training_windows
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.estimators.ridge_head import RidgeHead, fit_head
from earmark.estimators.step_examples import ExampleMaker, Examples, Rows
from earmark.inference.model_info import STEP_LOGITS, WINDOW_LOGITS
from earmark.inference.session import ModelSession
from earmark.messages import count, log
from earmark.models.base_network import RATE, TOP_HZ
from earmark.onnx_export.convert import check_outputs_match, trace, with_metadata
from earmark.onnx_export.graphs import join
from earmark.training.hardware import choose_hardware

# Copies and steps are fewer in a large set, which keeps the examples near these numbers.
_WINDOW_ROWS, _STEP_ROWS = 8000, 4000
_MAX_COPIES, _MAX_STEPS = 9, 40
# The encoder ignores gain, so far quieter audio than it learned from is still not silence.
_SILENCE_FACTOR = 0.1


@dataclass
class OnStepEncoder(Estimator):
    """Fits ridge heads to a frozen `StepEncoder`. Each clip is encoded once for all partitions.

    Attributes:
        spec: The encoder.
        doubled_rate: Whether the model takes audio at twice the encoder's rate, which the other
            members of an ensemble can use.
    """

    spec: StepEncoderSpec
    doubled_rate: bool = False
    _encoded: dict[tuple[int, ...], dict[int, tuple[Examples, float]]] = field(
        default_factory=dict, init=False
    )
    """For the last window and number of copies, each clip's examples and its crest in dB."""

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the encoder's identity, and the settings of the heads."""
        needs, name = self._requirements(partition), self.spec.name
        self._check_band(name, TOP_HZ, needs, "Use --model compact")
        window, rate = self._window(partition), RATE << self.doubled_rate
        return {
            "name": name,
            "backbone": {
                "source": str(self.spec.source or name),
                "digest": self._encoder.digest,
                "sample_rate": rate,
                "window": window * rate // RATE,
            },
            "transfer": asdict(self.spec.settings(self.train.changes)),
        }

    def dry_run(self, partition: Partition) -> None:
        """Open the encoder, and check that it hears the classes."""
        choose_hardware(self.train.device, "float32")
        self.settings(partition)
        window_s = self._window(partition) / RATE
        log.info(f"{self.spec.name}: pretrained, {RATE} Hz, a {window_s:g} s window.")

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Fit the heads, and join them to the encoder."""
        window, targets = self._window(partition), self.corpus.targets[partition.fit]
        examples, crest_db = self._examples(partition, description)
        noise = ExampleMaker(self._encoder, window, 0).of_noise()
        windows, active, inactive = zip(*examples, strict=True)
        absent = np.where(targets == PRESENT, np.int8(0), targets)
        head = step_head.StepHead(
            self._head(windows, targets, noise.windows, self.corpus.multi_label),
            self._head(active + inactive, np.vstack([targets, absent]), noise.inactive, True),
            window // STEP + 1,
        )
        log.info(f"{description}: fitted on {count(len(partition.fit), 'clip')}.")
        graph, session = self._export(head, partition, crest_db)
        return FittedModel(head.state_dict(prefix="head."), lambda: graph, session, [])

    @functools.cached_property
    def _encoder(self) -> StepEncoder:
        return self.spec.open()

    def _window(self, partition: Partition) -> int:
        return max(round(self._requirements(partition).audio_stats.window_s * RATE), STEP)

    def _examples(self, partition: Partition, description: str) -> tuple[list[Examples], float]:
        """Also returns how far a typical clip's peak lies over its median level, in dB."""
        corpus, window = self.corpus, self._window(partition)
        windows = sum(training_windows.windows_in(own, window / RATE) for own in corpus.stats)
        copies = self.spec.settings(self.train.changes).copies
        if copies < 0:
            copies = (
                min(round(_WINDOW_ROWS / windows) - 1, _MAX_COPIES) if windows < _WINDOW_ROWS else 0
            )
        steps = int(np.clip(_STEP_ROWS // windows, 1, _MAX_STEPS))
        known = self._encoded.get((window, copies), {})
        self._encoded = {(window, copies): known}
        maker = ExampleMaker(self._encoder, window, steps)
        missing = [index for index in partition.fit.tolist() if index not in known]

        def encoded(number: int, audio: Samples, starts: list[int]) -> tuple[Examples, float]:
            clip, digest = corpus.clips[missing[number]], corpus.stats[missing[number]].digest
            boxes = [
                [((a * RATE - s) / STEP, (b * RATE - s) / STEP) for a, b in clip.boxes_s]
                for s in starts
            ]
            rng = np.random.default_rng([self.train.seed, int(digest, 16)])
            return maker.of_clip(audio, boxes, copies, rng), training_windows.crest_db(audio, RATE)

        clips, stats = ([own[index] for index in missing] for own in (corpus.clips, corpus.stats))
        found = training_windows.visit_windows(RATE, window, clips, stats, encoded, description)
        known.update(zip(missing, found, strict=True))
        examples, crests_db = zip(*(known[index] for index in partition.fit.tolist()), strict=True)
        return list(examples), float(np.median(crests_db))

    def _head(
        self, by_clip: tuple[Rows, ...], targets: Targets, noises: Rows, multi_label: bool
    ) -> RidgeHead:
        sizes: Indices = np.array([len(rows) for rows in by_clip])
        targets, sizes = targets[sizes > 0], sizes[sizes > 0]
        rows = torch.from_numpy(np.concatenate(by_clip, dtype=np.float32))
        return fit_head(
            rows,
            torch.from_numpy(targets.repeat(sizes, 0)),
            torch.from_numpy(training_windows.row_weights(targets, sizes)),
            [(rows.shape[1], 1.0)],
            torch.from_numpy(noises).float(),
            self.spec.settings(self.train.changes).ridge,
            multi_label,
        )

    def _export(
        self, head: step_head.StepHead, partition: Partition, crest_db: float
    ) -> tuple[bytes, ModelSession]:
        name, encoder, window = self.spec.name, self._encoder, self._window(partition)
        if self.doubled_rate:
            encoder = with_decimator(encoder)
        reach = encoder.reach_steps + step_head.REACH_STEPS
        spec = window_spec_for(window, reach, RATE << self.doubled_rate)
        info = self._info(name, partition, RATE << self.doubled_rate, spec, TOP_HZ, crest_db)
        info = replace(info, silence_peak=_SILENCE_FACTOR * info.silence_peak)
        probe = self._probe(partition, info)
        features, levels = map(torch.from_numpy, encoder.encode(probe))
        inputs = {FEATURES: features, LEVELS: levels}
        traced = trace(head, inputs, step_head.OUTPUTS, (*inputs, WINDOW_LOGITS, STEP_LOGITS))
        graph = with_metadata(join(encoder.content, traced, {one: one for one in inputs}), info)
        session = ModelSession(graph, name, threads=1)
        expected = dict(
            zip(step_head.OUTPUTS, map(np.asarray, head(features, levels)), strict=True)
        )
        check_outputs_match(name, expected, session.run(probe, step_head.OUTPUTS))
        return graph, session
