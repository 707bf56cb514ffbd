"""A round for several models whose logits are averaged."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.decode import Samples
from earmark.datasets.splits import Partition
from earmark.embeddings.spec import BackboneSpec
from earmark.estimators.base import Estimator, FittedModel
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.on_encoder import OnEncoder
from earmark.inference.model_info import LOGITS, ModelInfo
from earmark.inference.session import ModelSession
from earmark.models.catalogue import DEFAULT_MODEL
from earmark.models.registry import find_spec
from earmark.models.spec import ModelSpec
from earmark.onnx_export.convert import check_outputs_match
from earmark.onnx_export.graphs import averaged

# Far from the neighbouring seeds that a comparison repeats itself with.
_SEED_STEP = 1_000_003


@dataclass(kw_only=True)
class Ensemble(Estimator):
    """The variants of a network, or a backbone and the default network."""

    spec: ModelSpec | BackboneSpec

    @functools.cached_property
    def _members(self) -> list[Estimator]:
        if isinstance(self.spec, BackboneSpec):
            return [OnEncoder(spec=self.spec, **self._fields(0))]
        return [
            FromScratch(spec=self.spec, variant=variant, **self._fields(number))
            for number, variant in enumerate(self.spec.members)
        ]

    def _fields(self, number: int, **changed: object) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in Estimator.__dataclass_fields__}
        return {**own, "seed": (self.seed + number * _SEED_STEP) % 2**32, **changed}

    def settings(self, partition: Partition) -> dict[str, Any]:
        lead, *others = (member.settings(partition) for member in self._members)
        return {**lead, "averaged_with": others or [{"name": DEFAULT_MODEL}]}

    def dry_run(self, partition: Partition) -> None:
        for member in self._members:
            member.dry_run(partition)

    def learn(self, partition: Partition, description: str, store: Path) -> FittedModel:
        def fitted(number: int, member: Estimator) -> FittedModel:
            return member.learn(partition, f"{description}, member {number + 1}", store)

        members = [fitted(number, member) for number, member in enumerate(self._members)]
        voters = list(range(len(members)))
        if isinstance(self.spec, BackboneSpec):
            fields = self._fields(1, changes=_input_settings_of(members[0].session.info))
            members.append(fitted(1, FromScratch(spec=find_spec(DEFAULT_MODEL), **fields)))
            voters = [0, 0, 1]  # The backbone is the better judge.
        session = _AveragedSession([member.session for member in members], voters)

        def graph() -> bytes:
            content = averaged([member.graph() for member in members], voters, session.averaged)
            probe, name = self._probe(partition, session.info), session.info.name
            expected = dict(zip(session.outputs, session.run(probe, session.outputs), strict=True))
            check_outputs_match(
                name, expected, ModelSession(content, name, 1).run(probe, session.outputs)
            )
            return content

        weights = {
            f"member{number}.{name}": weight
            for number, member in enumerate(members, 1)
            for name, weight in member.weights.items()
        }
        return replace(members[0], weights=weights, graph=graph, session=session)


def _input_settings_of(info: ModelInfo) -> dict[str, float]:
    rate = info.sample_rate
    return {"sample_rate": rate, "window_s": info.window / rate, "channels": info.channels}


class _AveragedSession(ModelSession):
    """Answers as the joined file does, through the members' engines and so through the cache."""

    def __init__(self, members: Sequence[ModelSession], voters: Sequence[int]) -> None:
        (self._lead, *self._followers), self._voters = members, list(voters)
        shares_work = self._lead.window_spec.context > 0
        context = max(member.window_spec.context for member in members) * shares_work
        self.info = replace(self._lead.info, context=context)
        self.window_spec, self.outputs = (
            replace(self._lead.window_spec, context=context),
            self._lead.outputs,
        )
        self.averaged = [name for name in self.outputs if name.endswith(LOGITS)]

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        answers = dict(zip(outputs, self._lead.run(audio, outputs), strict=True))
        shared = [name for name in outputs if name in self.averaged]
        others = [one.run(audio, shared) for one in self._followers] if shared else []
        for name, *votes in zip(shared, *others, strict=True):
            answers[name] = np.stack([answers[name], *votes])[self._voters].mean(0)
        return list(answers.values())
