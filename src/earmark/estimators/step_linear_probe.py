"""Ridge heads on the built-in encoder or YAMNet."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.datasets.clips import ABSENT, PRESENT, Indices, Targets
from earmark.datasets.splits import Partition
from earmark.embeddings.spec import StepEncoderSpec
from earmark.embeddings.step_encoder import StepEncoder, window_spec_for, with_decimator
from earmark.estimators import step_head, training_windows
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.estimators.ridge_head import RidgeHead, fit_head
from earmark.estimators.step_examples import ExampleMaker, Examples, Rows
from earmark.inference.model_info import STEP_LOGITS, WINDOW_LOGITS
from earmark.inference.session import ModelSession
from earmark.messages import count, log
from earmark.models.builtin_constants import FEATURES, LEVELS, RATE, STEP, TOP_HZ
from earmark.onnx_export.convert import check_outputs_match, trace, with_metadata
from earmark.onnx_export.graphs import fold_constants, join
from earmark.training.hardware import choose_hardware

# Copies and steps are fewer in a large set, which keeps the totals near these.
_ENCODED_S, _STEP_ROWS = 36_000, 4000
_MAX_COPIES, _MAX_STEPS = 6, 40
_COPIES_WEIGHT = 2  # How much the copies of a window count together, where it counts 1.
# The encoder ignores gain, so far quieter audio than it learned from is still not silence.
_SILENCE_FACTOR = 0.1


@dataclass
class StepLinearProbe(Estimator):
    """Fits ridge heads to a frozen `StepEncoder`. Each clip is encoded once for all partitions.

    Attributes:
        spec: The encoder.
        doubled_rate: Whether the model takes audio at twice the encoder's rate, which the other
            members of an ensemble can use.
    """

    spec: StepEncoderSpec
    doubled_rate: bool = False
    _makers: dict[int, ExampleMaker] = field(default_factory=dict, init=False)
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
        others = self._maker(window).negative_examples
        windows, active, inactive = zip(*examples, strict=True)
        absent = np.where(targets == PRESENT, np.int8(ABSENT), targets)
        head = step_head.StepHead(
            self._head(windows, targets, self._copies(window), others, self.corpus.multi_label),
            self._head(active + inactive, np.vstack([targets, absent]), 0, others, True),
            window // STEP + 1,
            self.corpus.multi_label,
        )
        log.info(f"{description}: fitted on {count(len(partition.fit), 'clip')}.")
        graph, session = self._export(head, partition, crest_db)
        return FittedModel(head.state_dict(prefix="head."), lambda: graph, session, [])

    @functools.cached_property
    def _encoder(self) -> StepEncoder:
        return self.spec.open()

    def _window(self, partition: Partition) -> int:
        return max(round(self._requirements(partition).audio_stats.window_s * RATE), STEP)

    def _maker(self, window: int) -> ExampleMaker:
        if window not in self._makers:
            steps = int(np.clip(_STEP_ROWS // self._window_count(window), 1, _MAX_STEPS))
            self._makers[window] = ExampleMaker(self._encoder, window, steps)
        return self._makers[window]

    def _window_count(self, window: int) -> int:
        return sum(training_windows.windows_in(own, window / RATE) for own in self.corpus.stats)

    def _copies(self, window: int) -> int:
        if (given := self.spec.settings(self.train.changes).copies) >= 0:
            return given
        passes = round(_ENCODED_S / (self._window_count(window) * window / RATE))
        return int(np.clip(passes - 1, 1, _MAX_COPIES))

    def _examples(self, partition: Partition, description: str) -> tuple[list[Examples], float]:
        """Also returns how far a typical clip's peak lies over its median level, in dB."""
        corpus, window = self.corpus, self._window(partition)
        copies = self._copies(window)
        known = self._encoded.get((window, copies), {})
        self._encoded = {(window, copies): known}
        maker = self._maker(window)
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
        self,
        by_clip: Sequence[Rows],
        targets: Targets,
        copies: int,
        others: Rows,
        multi_label: bool,
    ) -> RidgeHead:
        """Fit with outlier exposure: the `others` are examples of no class."""
        sizes: Indices = np.array([len(rows) for rows in by_clip])
        targets, sizes = targets[sizes > 0], sizes[sizes > 0]
        weights = training_windows.row_weights(targets, sizes)
        weights.reshape(-1, 1 + copies)[:, 1:] *= _COPIES_WEIGHT / max(copies, 1)
        added = (0, len(others))
        return fit_head(
            torch.from_numpy(np.concatenate([*by_clip, others], dtype=np.float32)),
            torch.from_numpy(
                np.pad(targets.repeat(sizes, 0), (added, (0, 0)), constant_values=ABSENT)
            ),
            torch.from_numpy(np.pad(weights, added, constant_values=1)),
            [(others.shape[1], 1.0)],
            self.spec.settings(self.train.changes).ridge,
            multi_label,
        )

    def _export(
        self, head: step_head.StepHead, partition: Partition, crest_db: float
    ) -> tuple[bytes, ModelSession]:
        name, encoder, window = self.spec.name, self._encoder, self._window(partition)
        if self.doubled_rate:
            encoder = with_decimator(encoder)
        reach = encoder.receptive_radius_steps + head.receptive_radius_steps
        spec = window_spec_for(window, reach, RATE << self.doubled_rate)
        # Silent steps have no weight in the head, so the encoder's reach is silence enough.
        spec = replace(spec, padding=encoder.receptive_radius_steps * spec.hop)
        info = self._info(name, partition, RATE << self.doubled_rate, spec, TOP_HZ, crest_db)
        info = replace(info, silence_peak=_SILENCE_FACTOR * info.silence_peak)
        probe = self._probe(partition, info)
        features, levels = map(torch.from_numpy, encoder.encode(probe))
        inputs = {FEATURES: features, LEVELS: levels}
        traced = trace(head, inputs, step_head.OUTPUTS, (*inputs, WINDOW_LOGITS, STEP_LOGITS))
        # This halves the time that the file takes to open.
        traced = fold_constants(traced).SerializeToString()
        graph = with_metadata(join(encoder.content, traced, {one: one for one in inputs}), info)
        session = ModelSession(graph, name, threads=1)
        expected = dict(
            zip(step_head.OUTPUTS, map(np.asarray, head(features, levels)), strict=True)
        )
        check_outputs_match(name, expected, session.run(probe, step_head.OUTPUTS))
        return graph, session
