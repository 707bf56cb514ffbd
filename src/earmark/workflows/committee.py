"""A round for several models whose logits are averaged."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.decode import Samples
from earmark.backbones.spec import BackboneSpec
from earmark.data.splits import Round
from earmark.inference.contract import LOGITS, ModelInfo
from earmark.inference.engine import Engine
from earmark.models.catalogue import DEFAULT_MODEL
from earmark.models.registry import find_spec
from earmark.models.spec import ModelSpec
from earmark.training.export import check_same
from earmark.training.graphs import averaged
from earmark.workflows.candidate import Candidate, Learned
from earmark.workflows.from_scratch import FromScratch
from earmark.workflows.on_backbone import OnBackbone

# Far from the neighbouring seeds that a comparison repeats itself with.
_SEED_STEP = 1_000_003


@dataclass(kw_only=True)
class Committee(Candidate):
    """A network is joined by others of its design, and a backbone by the default network."""

    spec: ModelSpec | BackboneSpec

    @functools.cached_property
    def _lead(self) -> FromScratch | OnBackbone:
        if isinstance(self.spec, BackboneSpec):
            return OnBackbone(spec=self.spec, **self._shared())
        # Together they are then about as large as the default model.
        return FromScratch(spec=self.spec, int8=True, **self._shared())

    def _shared(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Candidate.__dataclass_fields__}

    def _follower(self, number: int, lead: ModelInfo) -> FromScratch:
        seed = (self.seed + number * _SEED_STEP) % 2**32
        if isinstance(self._lead, FromScratch):
            return replace(self._lead, seed=seed)
        rate = lead.sample_rate
        same_input = {"sample_rate": rate, "window_s": lead.window / rate, "channels": 1}
        fields: dict[str, Any] = self._shared() | {"seed": seed, "changes": same_input}
        return FromScratch(spec=find_spec(DEFAULT_MODEL), **fields)

    def settings(self, round_: Round) -> dict[str, Any]:
        return {**self._lead.settings(round_), "members": self.spec.members}

    def try_out(self, round_: Round) -> None:
        self._lead.try_out(round_)

    def learn(self, round_: Round, description: str, store: Path) -> Learned:
        members: list[Learned] = []
        for number in range(self.spec.members):
            member = self._follower(number, members[0].engine.info) if members else self._lead
            title = f"{description}, member {number + 1} of {self.spec.members}"
            members.append(member.learn(round_, title, store))
        # A backbone is the better judge, so it votes twice.
        voters = [0] * isinstance(self._lead, OnBackbone) + list(range(len(members)))
        engine = _Averaged([member.engine for member in members], voters)

        def graph() -> bytes:
            content = averaged([member.graph() for member in members], voters, engine.averaged)
            probe, name = self._probe(round_, engine.info), engine.info.name
            expected = dict(zip(engine.outputs, engine.run(probe, engine.outputs), strict=True))
            check_same(name, expected, Engine(content, name, 1).run(probe, engine.outputs))
            return content

        weights = {
            f"member{number}.{name}": weight
            for number, member in enumerate(members, 1)
            for name, weight in member.weights.items()
        }
        return replace(members[0], weights=weights, graph=graph, engine=engine)


class _Averaged(Engine):
    """Answers as the joined file does, through the members' engines and so through the cache."""

    def __init__(self, members: Sequence[Engine], voters: Sequence[int]) -> None:
        (self._lead, *self._followers), self._voters = members, list(voters)
        self.info, self.slide, self.outputs = self._lead.info, self._lead.slide, self._lead.outputs
        self.averaged = [name for name in self.outputs if name.endswith(LOGITS)]

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        answers = dict(zip(outputs, self._lead.run(audio, outputs), strict=True))
        shared = [name for name in outputs if name in self.averaged]
        others = [one.run(audio, shared) for one in self._followers] if shared else []
        for name, *votes in zip(shared, *others, strict=True):
            answers[name] = np.stack([answers[name], *votes])[self._voters].mean(0)
        return list(answers.values())
