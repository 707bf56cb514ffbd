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
from earmark.data.corpus import Corpus
from earmark.data.reading import visit_readable_clips
from earmark.data.splits import Round
from earmark.errors import UsageError
from earmark.inference.chunks import Slide
from earmark.inference.classifier import Classifier
from earmark.inference.contract import ModelInfo
from earmark.inference.engine import Engine
from earmark.messages import log
from earmark.parallel import usable_cores
from earmark.training.checkpoint import Checkpoint
from earmark.training.sounds import Demands, demands_of
from earmark.workflows.held import Held, Part

# A cluster's worker may run several tasks in threads, and torch's random state is shared.
RANDOM_STATE_LOCK = threading.RLock()
_PROBE_CLIPS = 3
_SCENE_WINDOW_S, _SCENE_SWING_DB = 8, 15


@dataclass(frozen=True)
class Learned:
    weights: Mapping[str, Tensor]
    graph: Callable[[], bytes]
    """Makes the model file, which can be large and is not needed of every round."""
    engine: Engine
    """Answers as that file does."""
    losses: list[float]
    curve: list[float] = field(default_factory=list)


@dataclass(kw_only=True)
class Candidate:
    """One model with its settings and seed, on one data set."""

    corpus: Corpus
    changes: Mapping[str, object]
    seed: int
    device: str | None = None
    allow_narrow_band: bool = False
    _demanded: tuple[Round, Demands] | None = None

    def settings(self, round_: Round) -> dict[str, Any]:
        """All of them, resolved, with the model's `name`."""
        raise NotImplementedError

    def try_out(self, round_: Round) -> None:
        """A model that cannot be built or exported should fail before it is trained."""
        raise NotImplementedError

    def learn(self, round_: Round, description: str, store: Path) -> Learned:
        raise NotImplementedError

    def fit(self, round_: Round, description: str, store: Path) -> tuple[Learned, Held]:
        learned = self.learn(round_, description, store)
        classifier = Classifier(b"", description, usable_cores(), True, engine=learned.engine)
        calibration, test = (
            Part.scored(classifier, self.corpus, role, round_.fit)
            for role in (round_.calibration, round_.test)
        )
        return learned, Held(round_, calibration, test, learned.losses, learned.curve)

    def held(self, round_: Round, description: str, store: Path) -> Held:
        """`fit` for a model that is only scored. Its answers are kept in `store`, to resume."""
        kept = Checkpoint(self.stored_at(round_, store))
        if stored := kept.read():
            log.info(f"{description}: finished earlier.")
            return Held.from_arrays(round_, {name: own.numpy() for name, own in stored.items()})
        with RANDOM_STATE_LOCK:
            _, held = self.fit(round_, description, store)
        kept.write({name: torch.from_numpy(own) for name, own in held.as_arrays().items()})
        self._steps(round_, store).remove()
        return held

    def stored_at(self, round_: Round, store: Path) -> Path:
        roles = [role.tolist() for role in (round_.fit, round_.calibration, round_.test)]
        identity = [__version__, self._identity(round_), self.seed, roles, self.corpus.digest]
        key = hashlib.sha256(json.dumps(identity).encode())
        return store / f"{key.hexdigest()[:24]}.safetensors"

    def _identity(self, round_: Round) -> object:
        return self.settings(round_)

    def _steps(self, round_: Round, store: Path) -> Checkpoint:
        return Checkpoint(self.stored_at(round_, store).with_suffix(".step"))

    def _demands(self, round_: Round) -> Demands:
        # Read once, as a cluster's threads may be at other rounds.
        if (known := self._demanded) is None or known[0] is not round_:
            facts = [self.corpus.facts[index] for index in round_.fit]
            targets = self.corpus.targets[round_.fit]
            known = self._demanded = round_, demands_of(self.corpus.dataset, facts, targets)
        return known[1]

    def _check_band(self, name: str, top_hz: float, demands: Demands, remedy: str) -> None:
        if top_hz < demands.needed_hz and not self.allow_narrow_band:
            raise UsageError(
                f"{name} hears up to {top_hz:g} Hz, but a class lives at "
                f"{demands.needed_hz:.0f} Hz. {remedy}, or --allow-narrow-band to go on anyway."
            )

    def _info(
        self,
        name: str,
        round_: Round,
        sample_rate: int,
        slide: Slide,
        top_hz: float,
        swing_db: float,
    ) -> ModelInfo:
        corpus, demands = self.corpus, self._demands(round_)
        is_scene = swing_db < _SCENE_SWING_DB and slide.window >= _SCENE_WINDOW_S * sample_rate
        return ModelInfo(
            name,
            corpus.labels,
            corpus.multi_label,
            sample_rate,
            **asdict(slide),
            needed_hz=min(demands.needed_hz, top_hz),
            silence_peak=demands.silence_peak,
            scenes=is_scene and not corpus.multi_label,
            favours_prominent=not corpus.has_background(round_.fit),
        )

    def _probe(self, round_: Round, info: ModelInfo) -> Samples:
        """The first windows of a few clips, to check an export on."""

        def first_window(_: int, recording: Recording, blocks: Iterator[Samples]) -> Samples:
            window = np.zeros((info.channels, info.window), np.float32)
            start = convert([next(blocks)], recording.sample_rate, info.sample_rate, info.channels)
            audio = np.concatenate(list(start))
            window[:, : len(audio)] = audio[: info.window].T
            return window

        chosen = round_.fit[np.linspace(0, len(round_.fit) - 1, _PROBE_CLIPS).astype(int)]
        clips = [self.corpus.clips[index] for index in chosen]
        return np.stack(visit_readable_clips(clips, first_window, "Checking the export"))
