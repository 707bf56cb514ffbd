"""What a study consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from earmark.datasets.splits import SplitPlan, Splitter

Protocol = Callable[[Splitter], SplitPlan]


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    changes: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class PublishedScores:
    """A paper's figures in percent, for each row: overall, then one for each of `classes`."""

    classes: tuple[str, ...] = ()
    rows: Mapping[str, tuple[float, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """One table. Its rows share their folds, and are compared with the first."""

    key: str
    title: str
    rows: tuple[Row, ...]
    protocol: Protocol
    printed: PublishedScores = PublishedScores()
    printed_validation: PublishedScores | None = None
    """Where given, the validation clips get a table too."""
    random_seeds: int = 0
    """Above 0, the split is random, and drawn anew for each of this many seeds."""
    is_ablation: bool = False
    """An ablation has a short schedule, and a plot of accuracy by epoch."""
    headline: str = "accuracy"


@dataclass(frozen=True)
class Study:
    title: str
    sections: tuple[Section, ...]
    shows_spectrograms: bool = False


def first_fold(splitter: Splitter) -> SplitPlan:
    plan = splitter.with_validation()
    return plan.only(plan.partitions[0].name)
