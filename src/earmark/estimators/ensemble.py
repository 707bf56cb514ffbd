"""Several models whose logits are averaged."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from earmark.audio.decode import Samples
from earmark.datasets.corpus import Corpus
from earmark.datasets.splits import Partition
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.options import TrainOptions
from earmark.inference.model_info import LOGITS, ModelInfo
from earmark.inference.session import ModelSession
from earmark.models.catalogue import COMPACT
from earmark.models.spec import ModelSpec
from earmark.onnx_export.convert import check_outputs_match
from earmark.onnx_export.graphs import merge_ensemble

# Far from the neighbouring seeds that a comparison repeats itself with.
_MEMBER_SEED_STEP = 1_000_003


@dataclass
class Ensemble(Estimator):
    """Averages the logits of several estimators in one model file.

    Attributes:
        members: The first one gives the file its windows and its other outputs.
        votes: The whole-number weight of each member.
        shares_input: Whether the other members take their sample rate, window and channels from the
            first, in place of the user's settings.
    """

    members: Sequence[Estimator]
    votes: Sequence[int]
    shares_input: bool = False

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return the first member's, with those of the others under `averaged_with`."""
        lead, *others = (member.settings(partition) for member in self._independent_members)
        return {**lead, "averaged_with": others or [{"name": COMPACT}]}

    def dry_run(self, partition: Partition) -> None:
        """Try each member whose input is known."""
        for member in self._independent_members:
            member.dry_run(partition)

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Fit the members in turn."""
        members: list[FittedModel] = []
        for number, member in enumerate(self.members, 1):
            if members and self.shares_input:
                settings = _input_settings_of(members[0].session.info)
                member = replace(
                    member, train=replace(member.train, settings=settings, epochs=None)
                )
            members.append(member.fit(partition, f"{description}, member {number}", store))
        voters = [index for index, votes in enumerate(self.votes) for _ in range(votes)]
        session = _AveragedSession([member.session for member in members], voters)

        def to_onnx() -> bytes:
            content = merge_ensemble([one.to_onnx() for one in members], voters, session.averaged)
            probe, name = self._probe(partition, session.info), session.info.name
            expected = dict(zip(session.outputs, session.run(probe, session.outputs), strict=True))
            found = ModelSession(content, name, 1).run(probe, session.outputs)
            check_outputs_match(name, expected, found)
            return content

        weights = {
            f"member{number}.{name}": weight
            for number, member in enumerate(members, 1)
            for name, weight in member.weights.items()
        }
        return replace(members[0], weights=weights, to_onnx=to_onnx, session=session)

    def fresh(self) -> Self:
        """Return a copy with fresh members."""
        return replace(self, members=[member.fresh() for member in self.members])

    @property
    def _independent_members(self) -> Sequence[Estimator]:
        return self.members[:1] if self.shares_input else self.members


def member_options(train: TrainOptions, number: int) -> TrainOptions:
    """Return `train` with the seed of the ensemble's member that has this `number`."""
    return replace(train, seed=(train.seed + number * _MEMBER_SEED_STEP) % 2**32)


def networks_for(spec: ModelSpec, corpus: Corpus, train: TrainOptions) -> Estimator:
    """Return the estimator that trains the network of `spec`, or its members, on `corpus`."""
    members = [
        FromScratch(corpus, member_options(train, number), spec, variant)
        for number, variant in enumerate(spec.members)
    ]
    if not members:
        return FromScratch(corpus, train, spec)
    return Ensemble(corpus, train, members, votes=(1,) * len(members))


def _input_settings_of(info: ModelInfo) -> dict[str, float]:
    rate = info.sample_rate
    return {"sample_rate": rate, "window_s": info.window / rate, "channels": info.channels}


class _AveragedSession(ModelSession):
    """Gives the merged file's outputs from the members' sessions, and so uses their caches."""

    def __init__(self, members: Sequence[ModelSession], voters: Sequence[int]) -> None:
        (self._lead, *self._followers), self._voters = members, list(voters)
        has_context = self._lead.window_spec.context > 0
        context = max(member.window_spec.context for member in members) * has_context
        after = max(member.window_spec.after for member in members) * has_context
        # The networks need a whole window, so a short clip gets no shorter padding.
        self.window_spec = replace(
            self._lead.window_spec, context=context, lookahead=after, padding=0
        )
        self.info = replace(self._lead.info, **asdict(self.window_spec))
        self.outputs = self._lead.outputs
        self.averaged = [name for name in self.outputs if name.endswith(LOGITS)]

    def with_threads(self, threads: int) -> ModelSession:
        return self

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        answers = dict(zip(outputs, self._lead.run(audio, outputs), strict=True))
        shared = [name for name in outputs if name in self.averaged]
        others = [one.run(audio, shared) for one in self._followers] if shared else []
        for name, *votes in zip(shared, *others, strict=True):
            answers[name] = np.stack([answers[name], *votes])[self._voters].mean(0)
        return list(answers.values())
