"""What a study consists of."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from earmark.datasets.splits import SplitPlan, Splitter

Protocol = Callable[[Splitter], SplitPlan]
ABLATION_EPOCHS = 100


@dataclass(frozen=True)
class Row:
    """One model in a table: its `name` there, the `model` to train, and `changes` to settings."""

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
    """Makes the partitions."""
    printed: PublishedScores = PublishedScores()
    printed_validation: PublishedScores | None = None
    """Where given, the validation clips get a table too."""
    random_seeds: int = 0
    """Above 0, the split is random, and drawn anew for each of this many seeds."""
    is_ablation: bool = False
    """An ablation has a plot of accuracy by epoch, and by default `ABLATION_EPOCHS` epochs."""
    headline: str = "accuracy"
    """The metric that the paper's overall figure corresponds to."""


@dataclass(frozen=True)
class Study:
    """The tables of one paper."""

    title: str
    sections: tuple[Section, ...]
    shows_spectrograms: bool = False
    """Whether the report has a figure with a spectrogram of each class."""


def as_printed(rows: Iterable[Row]) -> tuple[Row, ...]:
    """Return the same `rows` with each model as its paper has it."""
    return tuple(Row(row.name, row.model, {"as_printed": True}) for row in rows)


def first_fold(splitter: Splitter) -> SplitPlan:
    """Return only the first partition of `splitter`, with validation clips."""
    plan = splitter.with_validation()
    return plan.only(plan.partitions[0].name)
