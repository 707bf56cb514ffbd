"""One round of a plan: fit a model, export it, and score held-out clips with the export."""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from earmark import __version__
from earmark.audio.convert import convert
from earmark.audio.decode import Recording, Samples
from earmark.data.clips import Clip, Indices
from earmark.data.corpus import Corpus
from earmark.data.reading import visit_readable_clips
from earmark.data.splits import Round
from earmark.errors import UsageError
from earmark.inference.classifier import Classifier
from earmark.inference.contract import ModelInfo
from earmark.messages import count, log
from earmark.models.spec import Design, ModelSpec, SoundModel
from earmark.parallel import usable_cores
from earmark.training.checkpoint import Checkpoint
from earmark.training.export import export, window_steps
from earmark.training.features import load_features
from earmark.training.hardware import choose_hardware
from earmark.training.lesson import Lesson
from earmark.training.loop import fit_model
from earmark.training.monitor import quick_accuracy
from earmark.training.sounds import Demands, demands_of
from earmark.workflows.held import Held, Part

# A cluster's worker may run several tasks in threads, and torch's random state is shared.
_ONE_AT_A_TIME = threading.Lock()
_PROBE_CLIPS = 3
_SCENE_WINDOW_S, _SCENE_SWING_DB = 8, 15


@dataclass(frozen=True)
class Fitted:
    model: SoundModel
    graph: bytes
    info: ModelInfo
    held: Held


@dataclass
class Candidate:
    """One model with its settings and seed, on one data set."""

    corpus: Corpus
    spec: ModelSpec
    changes: Mapping[str, object]
    seed: int
    device: str | None = None
    allow_narrow_band: bool = False
    with_curve: bool = False
    _announced: Design | None = None

    def design(self, round_: Round) -> tuple[Design, Demands]:
        corpus = self.corpus
        facts = [corpus.facts[index] for index in round_.fit]
        demands = demands_of(corpus.dataset, facts, corpus.targets[round_.fit])
        design = self.spec.design(demands.sounds, self.changes)
        if design.front_end.top_hz < demands.needed_hz and not self.allow_narrow_band:
            raise UsageError(
                f"{design.name} hears up to {design.front_end.top_hz:g} Hz, but a class lives at "
                f"{demands.needed_hz:.0f} Hz. Use --set sample_rate={demands.sounds.sample_rate}, "
                "or --allow-narrow-band to go on anyway."
            )
        return design, demands

    def try_export(self, round_: Round) -> None:
        """A network that cannot be exported should fail before it is trained."""
        design, demands = self.design(round_)
        with torch.random.fork_rng([]):
            model = design.build(len(self.corpus.labels)).eval()
        self._export(model, design, demands, round_.fit)

    def lesson(self, design: Design, round_: Round) -> Lesson:
        corpus = self.corpus
        device = choose_hardware(self.device, design.recipe.precision).device
        features = load_features(corpus.clips, corpus.facts, design.front_end, device)
        targets = corpus.targets[round_.fit]
        boxes_s = [corpus.clips[index].boxes_s for index in round_.fit]
        return Lesson(features, round_.fit, targets, corpus.multi_label, self.seed, boxes_s)

    def fit(self, round_: Round, description: str, store: Path) -> Fitted:
        design, demands = self.design(round_)
        hardware = choose_hardware(self.device, design.recipe.precision)
        if design != self._announced:
            self._announced, front = design, design.front_end
            log.info(
                f"{design.name}: {front.sample_rate} Hz, {count(front.channels, 'channel')}, "
                f"{front.low_hz:g} to {front.top_hz:g} Hz, a {front.window_s:g} s window, "
                f"{hardware}."
            )
            if demands.sounds.level_separates:
                log.info("Some classes differ in level, so keep the recorder's gain as it was.")
        lesson = self.lesson(design, round_)

        def watch(model: SoundModel) -> float:
            return quick_accuracy(model, lesson.features, round_.test, self.corpus.targets)

        checkpoint = Checkpoint(self.stored_at(round_, store).with_suffix(".step"))
        trained = fit_model(
            design, lesson, hardware, description, watch if self.with_curve else None, checkpoint
        )
        floor_db = trained.model.standardize.floor.item() / design.front_end.nats_per_db
        log.info(
            f"{description}: fitted on {count(len(round_.fit), 'clip')} "
            f"for {count(len(trained.losses), 'epoch')}, level floor {floor_db:.0f} dB."
        )
        is_steady = trained.swing_db < _SCENE_SWING_DB
        graph, info = self._export(trained.model, design, demands, round_.fit, is_steady)
        classifier = Classifier(graph, design.name, usable_cores(), allow_narrow_band=True)
        calibration, test = (
            Part.scored(classifier, self.corpus, role, round_.fit)
            for role in (round_.calibration, round_.test)
        )
        held = Held(round_, calibration, test, trained.losses, trained.curve)
        return Fitted(trained.model, graph, info, held)

    def held(self, round_: Round, description: str, store: Path) -> Held:
        """`fit` for a model that is only scored. Its answers are kept in `store`, to resume."""
        kept = Checkpoint(self.stored_at(round_, store))
        if stored := kept.read():
            log.info(f"{description}: finished earlier.")
            return Held.from_tensors(round_, stored)
        with _ONE_AT_A_TIME:
            held = self.fit(round_, description, store).held
        kept.write(held.as_tensors())
        Checkpoint(kept.path.with_suffix(".step")).remove()
        return held

    def stored_at(self, round_: Round, store: Path) -> Path:
        design, _ = self.design(round_)
        roles = [role.tolist() for role in (round_.fit, round_.calibration, round_.test)]
        model = [__version__, self.spec.revision, design.as_dict(), self.seed, self.with_curve]
        identity = [model, roles, self.corpus.digest]
        key = hashlib.sha256(json.dumps(identity).encode())
        return store / f"{key.hexdigest()[:24]}.safetensors"

    def _export(
        self,
        model: SoundModel,
        design: Design,
        demands: Demands,
        fit: Indices,
        is_steady: bool = False,
    ) -> tuple[bytes, ModelInfo]:
        front, corpus = design.front_end, self.corpus
        info = ModelInfo(
            design.name,
            self.corpus.labels,
            self.corpus.multi_label,
            front.sample_rate,
            front.channels,
            front.window,
            *window_steps(model),
            needed_hz=min(demands.needed_hz, front.top_hz),
            silence_peak=demands.silence_peak,
            scenes=is_steady and front.window_s >= _SCENE_WINDOW_S and not corpus.multi_label,
            favours_prominent=not corpus.has_background(fit),
        )
        chosen = fit[np.linspace(0, len(fit) - 1, _PROBE_CLIPS).astype(int)]
        return export(
            model, info, _first_windows([self.corpus.clips[i] for i in chosen], info)
        ), info


def _first_windows(clips: Sequence[Clip], info: ModelInfo) -> Samples:
    def first_window(_: int, recording: Recording, blocks: Iterator[Samples]) -> Samples:
        window = np.zeros((info.channels, info.window), np.float32)
        start = convert([next(blocks)], recording.sample_rate, info.sample_rate, info.channels)
        audio = np.concatenate(list(start))
        window[:, : len(audio)] = audio[: info.window].T
        return window

    return np.stack(visit_readable_clips(clips, first_window, "Checking the export"))
