"""A round for a network that is trained from scratch."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from earmark.data.splits import Round
from earmark.inference.engine import Engine
from earmark.messages import count, log
from earmark.models.spec import Design, ModelSpec, SoundModel, Variant
from earmark.training.export import export, slide_of
from earmark.training.features import load_features
from earmark.training.hardware import choose_hardware
from earmark.training.lesson import Lesson
from earmark.training.loop import fit_model
from earmark.training.monitor import quick_accuracy
from earmark.workflows.candidate import RANDOM_STATE_LOCK, Candidate, Learned


@dataclass(kw_only=True)
class FromScratch(Candidate):
    spec: ModelSpec
    with_curve: bool = False
    variant: Variant | None = None
    _announced: Design | None = None

    def design(self, round_: Round) -> Design:
        demands = self._demands(round_)
        design = self.spec.design(demands.sounds, self.changes)
        remedy = f"Use --set sample_rate={demands.sounds.sample_rate}"
        self._check_band(design.name, design.front_end.top_hz, demands, remedy)
        return self.variant(design) if self.variant else design

    def settings(self, round_: Round) -> dict[str, Any]:
        return self.design(round_).as_dict()

    def try_out(self, round_: Round) -> None:
        with torch.random.fork_rng([]):
            model = self.design(round_).build(len(self.corpus.labels)).eval()
        self._export(model, round_)

    def lesson(self, design: Design, round_: Round) -> Lesson:
        corpus = self.corpus
        device = choose_hardware(self.device, design.recipe.precision).device
        features = load_features(corpus.clips, corpus.facts, design.front_end, device)
        targets = corpus.targets[round_.fit]
        boxes_s = [corpus.clips[index].boxes_s for index in round_.fit]
        return Lesson(features, round_.fit, targets, corpus.multi_label, self.seed, boxes_s)

    def learn(self, round_: Round, description: str, store: Path) -> Learned:
        design = self.design(round_)
        hardware = choose_hardware(self.device, design.recipe.precision)
        if design != self._announced:
            self._announced, front = design, design.front_end
            log.info(
                f"{design.name}: {front.sample_rate} Hz, {count(front.channels, 'channel')}, "
                f"{front.low_hz:g} to {front.top_hz:g} Hz, a {front.window_s:g} s window, "
                f"{hardware}."
            )
            if self._demands(round_).sounds.level_separates:
                log.info("Some classes differ in level, so keep the recorder's gain as it was.")
        lesson, steps = self.lesson(design, round_), self._steps(round_, store)

        def watch(model: SoundModel) -> float:
            return quick_accuracy(model, lesson.features, round_.test, self.corpus.targets)

        trained = fit_model(
            design, lesson, hardware, description, watch if self.with_curve else None, steps
        )
        floor_db = trained.model.standardize.floor.item() / design.front_end.nats_per_db
        log.info(
            f"{description}: fitted on {count(len(round_.fit), 'clip')} "
            f"for {count(len(trained.losses), 'epoch')}, level floor {floor_db:.0f} dB."
        )
        graph = self._export(trained.model, round_, trained.swing_db)
        weights, engine = trained.model.state_dict(), Engine(graph, design.name, threads=1)
        return Learned(weights, lambda: graph, engine, trained.losses, trained.curve)

    def _identity(self, round_: Round) -> object:
        behaviour = self._behaviour(self.design(round_)) if self.spec.revision else ""
        return self.settings(round_), self.spec.revision, behaviour, self.with_curve

    def _behaviour(self, design: Design) -> str:
        """A digest of one seeded training step, which changes with any code that the network runs.

        The digest of the user's file alone would miss the modules that it imports.
        """
        with RANDOM_STATE_LOCK, torch.random.fork_rng([]):
            torch.manual_seed(0)
            front, network = design.front_end, design.build(len(self.corpus.labels)).network
            features = torch.randn(2, front.channels, front.bands, front.window_frames)
            logits = network(features)["logits"]
            logits.square().sum().backward()
        gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
        values = (one.detach().numpy().tobytes() for one in (logits, *gradients))
        return hashlib.sha256(b"".join(values)).hexdigest()

    def _export(self, model: SoundModel, round_: Round, swing_db: float = math.inf) -> bytes:
        front, slide = model.front_end, slide_of(model)
        info = self._info(self.spec.name, round_, front.sample_rate, slide, front.top_hz, swing_db)
        return export(model, info, self._probe(round_, info))
