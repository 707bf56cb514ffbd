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
    """The variants of a network, or a backbone and the default network."""

    spec: ModelSpec | BackboneSpec

    @functools.cached_property
    def _members(self) -> list[Candidate]:
        if isinstance(self.spec, BackboneSpec):
            return [OnBackbone(spec=self.spec, **self._fields(0))]
        return [
            FromScratch(spec=self.spec, variant=variant, **self._fields(number))
            for number, variant in enumerate(self.spec.members)
        ]

    def _fields(self, number: int, **changed: object) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in Candidate.__dataclass_fields__}
        return {**own, "seed": (self.seed + number * _SEED_STEP) % 2**32, **changed}

    def settings(self, round_: Round) -> dict[str, Any]:
        lead, *others = (member.settings(round_) for member in self._members)
        return {**lead, "averaged_with": others or [{"name": DEFAULT_MODEL}]}

    def try_out(self, round_: Round) -> None:
        for member in self._members:
            member.try_out(round_)

    def learn(self, round_: Round, description: str, store: Path) -> Learned:
        def learned(number: int, member: Candidate) -> Learned:
            return member.learn(round_, f"{description}, member {number + 1}", store)

        members = [learned(number, member) for number, member in enumerate(self._members)]
        voters = list(range(len(members)))
        if isinstance(self.spec, BackboneSpec):
            fields = self._fields(1, changes=_hearing_as(members[0].engine.info))
            members.append(learned(1, FromScratch(spec=find_spec(DEFAULT_MODEL), **fields)))
            voters = [0, 0, 1]  # The backbone is the better judge.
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


def _hearing_as(info: ModelInfo) -> dict[str, float]:
    rate = info.sample_rate
    return {"sample_rate": rate, "window_s": info.window / rate, "channels": info.channels}


class _Averaged(Engine):
    """Answers as the joined file does, through the members' engines and so through the cache."""

    def __init__(self, members: Sequence[Engine], voters: Sequence[int]) -> None:
        (self._lead, *self._followers), self._voters = members, list(voters)
        shares_work = self._lead.slide.context > 0
        context = max(member.slide.context for member in members) * shares_work
        self.info = replace(self._lead.info, context=context)
        self.slide, self.outputs = replace(self._lead.slide, context=context), self._lead.outputs
        self.averaged = [name for name in self.outputs if name.endswith(LOGITS)]

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        answers = dict(zip(outputs, self._lead.run(audio, outputs), strict=True))
        shared = [name for name in outputs if name in self.averaged]
        others = [one.run(audio, shared) for one in self._followers] if shared else []
        for name, *votes in zip(shared, *others, strict=True):
            answers[name] = np.stack([answers[name], *votes])[self._voters].mean(0)
        return list(answers.values())
