"""The default way to train: on a step encoder, alone or in an ensemble, unless the data says no."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from earmark.datasets.splits import Partition
from earmark.embeddings.spec import StepEncoderSpec
from earmark.estimators.ensemble import Ensemble, member_options, networks_for
from earmark.estimators.estimator import Estimator, FittedModel
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.order_check import OrderCheck
from earmark.estimators.step_linear_probe import StepLinearProbe
from earmark.messages import log
from earmark.models import compact
from earmark.models.builtin_constants import RATE, STEP, TOP_HZ
from earmark.models.catalogue import COMPACT
from earmark.models.registry import find_spec
from earmark.training.requirements import DataRequirements

_SHORTEST_WINDOW_S = 0.4
_LOWEST_TOP_HZ = 600  # Under this, the encoder has fewer than a dozen bands.
# Up to this window, as with spoken words, the order of sounds matters, which pooling loses.
_SHORT_WINDOW_S = 1.5


class _Plan(NamedTuple):
    unsuited: str
    """Why `compact` is trained instead, if it is."""
    window_s: float = 0.0
    """Above 0, networks are trained as well."""
    doubled_rate: bool = False


@dataclass
class AutoEstimator(Estimator):
    """Chooses, from each partition's training clips, how to use the encoder of `spec`."""

    spec: StepEncoderSpec
    _chosen: dict[_Plan, Estimator] = field(default_factory=dict, init=False)

    def settings(self, partition: Partition) -> dict[str, Any]:
        """Return those of the chosen estimator."""
        return self._estimator(partition).settings(partition)

    def dry_run(self, partition: Partition) -> None:
        """Try the chosen estimator."""
        self._estimator(partition).dry_run(partition)

    def fit(self, partition: Partition, description: str, store: Path) -> FittedModel:
        """Fit the chosen estimator."""
        return self._estimator(partition).fit(partition, description, store)

    def _estimator(self, partition: Partition) -> Estimator:
        needs, spec = self._requirements(partition), self.spec
        stats, is_high = needs.audio_stats, spec.effort == "high"
        if spec.is_default and (reason := next(self._objections(needs), "")):
            plan = _Plan(reason)
        elif is_high or self._order_matters(partition, stats.window_s):
            plan = _Plan("", stats.window_s, is_high and stats.sample_rate > RATE)
        else:
            plan = _Plan("")
        if plan not in self._chosen:
            self._chosen = {plan: self._estimator_for(plan)}
        return self._chosen[plan]

    def _order_matters(self, partition: Partition, window_s: float) -> bool:
        if not (self.spec.is_default and self.spec.effort == "normal"):
            return False
        return window_s <= _SHORT_WINDOW_S or self._order_check.order_matters(
            partition.fit, window_s
        )

    @functools.cached_property
    def _order_check(self) -> OrderCheck:
        return OrderCheck(self.corpus)

    def _objections(self, needs: DataRequirements) -> Iterator[str]:
        if needs.needed_hz > TOP_HZ:
            yield f"a class lies above {TOP_HZ} Hz"
        if needs.typical_top_hz < _LOWEST_TOP_HZ or needs.audio_stats.sample_rate < RATE // 2:
            yield "the sounds lie in a very low band"
        if needs.audio_stats.window_s < _SHORTEST_WINDOW_S:
            yield "the sounds are very short"
        if needs.audio_stats.classes_differ_in_level:
            yield "some classes differ in level"

    def _estimator_for(self, plan: _Plan) -> Estimator:
        corpus, train, name = self.corpus, self.train, self.spec.name
        network = find_spec(COMPACT).at_effort(self.spec.effort)
        if plan.unsuited:
            log.info(f"Training {COMPACT} from scratch in place of {name}, as {plan.unsuited}.")
            return networks_for(network, corpus, train)
        encoder = StepLinearProbe(corpus, train, self.spec, plan.doubled_rate)
        if not plan.window_s:
            return encoder
        if self.spec.effort != "high":
            log.info(f"The order of sounds matters here, so {name} is averaged with {COMPACT}.")
        rate, window_s = RATE << plan.doubled_rate, max(plan.window_s, STEP / RATE)
        settings = compact.settings_for_steps(rate, window_s, STEP / RATE)
        members = [
            FromScratch(corpus, replace(member_options(train, n), settings=settings), network, one)
            for n, one in enumerate(network.members or [None], 1)
        ]
        return Ensemble(corpus, train, [encoder, *members], (len(members), *[1] * len(members)))
