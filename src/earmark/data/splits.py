"""Giving each clip its role: fit, calibration or test."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from earmark.data.clips import PRESENT, Dataset, Indices, strata_of, targets_of
from earmark.data.groups import sources_per_class
from earmark.data.source import fold_named
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, some

Method = Literal["auto", "grouped", "random"]
Mask = NDArray[np.bool_]

FOLDS = 5
MAX_FOLDS = 100
# Below either size, clips are too precious to be kept from the model that is shipped.
_ENOUGH_CLIPS, _ENOUGH_IN_A_CLASS = 1000, 25
_CALIBRATION_FOLDS, _CALIBRATION_SHARE = 3, 10


def _none() -> Indices:
    return np.zeros(0, np.intp)


@dataclass(frozen=True)
class Round:
    """One model's share of the clips. No group is both in `fit` and held out, unless given so."""

    name: str
    fit: Indices
    calibration: Indices = field(default_factory=_none)
    test: Indices = field(default_factory=_none)


@dataclass(frozen=True)
class Plan:
    rounds: list[Round]
    """For `train`, the last one is the model that is shipped."""
    description: str

    def only(self, fold: str) -> "Plan":
        by_name = {round_.name: round_ for round_ in self.rounds}
        name = _chosen_fold(fold, list(by_name))
        return Plan([by_name[name]], f"fold {name} of {self.description}")


def _chosen_fold(written: str, folds: list[str]) -> str:
    name = fold_named(written)
    if name is None or name not in folds:
        raise UsageError(f"There is no fold {written}. The folds: {some(folds, 12) or 'none'}.")
    return name


class Splitter:
    """`auto` honours the data's own folds or split; `grouped` and `random` make new folds."""

    def __init__(
        self, dataset: Dataset, groups: Indices, method: Method, folds: int | None, seed: int
    ) -> None:
        if method not in get_args(Method):
            raise UsageError(f"The split is one of {', '.join(get_args(Method))}, not '{method}'.")
        if folds is not None and not 2 <= folds <= MAX_FOLDS:
            raise UsageError(f"The number of folds must be from 2 to {MAX_FOLDS}.")
        clips = dataset.clips
        targets = targets_of(clips, dataset.labels)
        self._present, self._strata = targets == PRESENT, strata_of(targets)
        self._seed, self._count = seed, folds or FOLDS
        self._all = np.arange(len(clips))
        self._labelled = np.flatnonzero([not clip.is_assumed for clip in clips])
        self._groups = self._all if method == "random" else groups
        self._kind = "random" if method == "random" else "grouped"
        honoured = clips if method == "auto" else ()
        self._given_folds = _by_value([clip.fold for clip in honoured])
        splits = _by_value([clip.split for clip in honoured])
        self._test = splits.get("test", splits.get("validation", _none()))
        self._validation = splits.get("validation", _none()) if "test" in splits else _none()
        self._unassigned = np.flatnonzero([not (clip.fold or clip.split) for clip in clips])
        if len(self._given_folds) < 2:
            self._given_folds = {}
        elif folds not in (None, len(self._given_folds)):
            raise UsageError("The data has folds of its own. Add --split grouped to make new ones.")
        if len(self._given_folds) > MAX_FOLDS:
            raise EarmarkError(f"The data has more than {MAX_FOLDS} folds. Is that a group column?")

    def for_crossval(self) -> Plan:
        pool = self._without(self._all, self._test)
        if len(self._test) and not self._given_folds:
            # The data's test clips are never trained on, so the folds only vary the training part.
            folds = self._make_folds(pool, self._count)
            rounds = [
                Round(name, self._without(pool, held), held, self._test)
                for name, held in folds.items()
            ]
            how = f"the given test clips, for each of {len(folds)} folds of the training clips"
        else:
            folds, how = self._folds(pool)
            rounds = [
                Round(name, self._without(pool, held), test=held) for name, held in folds.items()
            ]
        if not rounds:
            raise EarmarkError(
                "No independent score exists: every class has a single source. Record more "
                "sources, or use --group-by file if the clips really are separate recordings."
            )
        return Plan(rounds, how)

    def with_validation(self) -> Plan:
        """`for_crossval`, with validation clips set aside in every round."""
        plan = self.for_crossval()
        rounds = [
            round_
            if len(round_.calibration)
            else self._calibrated(round_.name, round_.fit, round_.test)
            for round_ in plan.rounds
        ]
        return Plan(rounds, plan.description)

    def eighty_ten_ten(self) -> Plan:
        test, validation, *_ = self._make_folds(self._all, 10).values()
        fit = self._without(self._all, np.concatenate([test, validation]))
        return Plan([Round("1", fit, validation, test)], f"a {self._kind} tenth of the clips")

    def for_training(self, test_fold: str | None, fit_all: bool) -> Plan:
        if test_fold is not None:
            folds, how = self._folds(self._all)
            name = _chosen_fold(test_fold, list(folds))
            return self._reserving(name, folds[name], f"fold {name} of {how}", fit_all)
        if len(self._test):
            return self._reserving("test", self._test, "the given test clips", fit_all)
        folds, how = self._folds(self._all)
        if not folds:
            return Plan([Round("all", self._all)], "nothing: every class has a single source")
        name, first = next(iter(folds.items()))
        rest = self._without(self._all, first)
        if not (fit_all or self._is_scarce(rest)):
            return self._reserving(name, first, f"fold {name} of {how}", fit_all)
        if len(first) >= _ENOUGH_CLIPS:
            rounds, how = [self._calibrated(name, rest, first)], f"fold {name} of {how}"
        else:
            rounds = [
                Round(n, self._without(self._all, held), test=held) for n, held in folds.items()
            ]
        return Plan([*rounds, Round("all", self._all)], how)

    def _reserving(self, name: str, test: Indices, how: str, fit_all: bool) -> Plan:
        """The shipped model never sees `test`."""
        pool = self._without(self._all, test)
        if not len(pool):
            raise EarmarkError("Every clip is marked as a test clip. Use --split grouped.")
        if len(validation := np.intersect1d(self._validation, pool)):
            return Plan([Round(name, self._without(pool, validation), validation, test)], how)
        if not (fit_all or self._is_scarce(pool)):
            return Plan([self._calibrated(name, pool, test)], how)
        if len(pool) >= _ENOUGH_CLIPS:
            inner = [self._calibrated("calibration", pool, _none())]
        else:
            inner = [
                Round(f"calibration {number}", self._without(pool, held), held)
                for number, held in self._make_folds(pool, _CALIBRATION_FOLDS).items()
            ]
        return Plan([*inner, Round(name, pool, test=test)], how)

    def _calibrated(self, name: str, pool: Indices, test: Indices) -> Round:
        whole = Round(name, pool, test=test)
        classes = self._present[pool].any(0)
        for held in self._make_folds(pool, _CALIBRATION_SHARE).values():
            fit = self._without(pool, held)
            if (self._present[fit].any(0) == classes).all():
                return replace(whole, fit=fit, calibration=held)
        return whole

    def _is_scarce(self, pool: Indices) -> bool:
        pool = np.intersect1d(pool, self._labelled)
        return len(pool) < _ENOUGH_CLIPS or self._present[pool].sum(0).min() < _ENOUGH_IN_A_CLASS

    def _without(self, pool: Indices, held: Indices) -> Indices:
        """Also drops clips that have no fold or split of their own but a held-out clip's source."""
        tied = self._unassigned[np.isin(self._groups[self._unassigned], self._groups[held])]
        return np.setdiff1d(pool, np.concatenate([held, tied]))

    def _folds(self, pool: Indices) -> tuple[dict[str, Indices], str]:
        if self._given_folds:
            folds = {name: np.intersect1d(held, pool) for name, held in self._given_folds.items()}
            folds = {name: held for name, held in folds.items() if len(held)}
            return folds, f"the {count(len(folds), 'given fold')}"
        folds = self._make_folds(pool, self._count)
        return folds, count(len(folds), f"stratified {self._kind} fold")

    def _make_folds(self, pool: Indices, wanted: int) -> dict[str, Indices]:
        pool = np.intersect1d(pool, self._labelled)
        strata, groups = self._strata[pool], self._groups[pool]
        one_hot: Mask = strata[:, None] == np.arange(self._present.shape[1] + 1)
        # A class with one source cannot be tested, so every model may as well learn it.
        testable = (sources_per_class(one_hot, groups) > 1)[strata]
        free = np.isin(groups, groups[testable])
        if not free.any():
            return {}
        number = min(wanted, len(set(groups[free])), np.bincount(strata[free]).max())
        shuffled = np.random.default_rng(self._seed).permutation(groups.max() + 1)[groups]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The number of unique")
            parts = StratifiedGroupKFold(number).split(pool[free], strata[free], shuffled[free])
            held = [pool[free][part] for _, part in parts if 0 < len(part) < len(pool)]
        return {str(index): part for index, part in enumerate(held, 1)}


def _by_value(values: Sequence[str | None]) -> dict[str, Indices]:
    members: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        if value is not None:
            members.setdefault(value, []).append(index)
    return {name: np.array(members[name]) for name in sorted(members, key=lambda n: (len(n), n))}


def leaking_groups(rounds: list[Round], groups: Indices) -> tuple[int, int]:
    """How many groups are on both sides of a round, and how many test clips belong to them."""
    leaks = [round_.test[np.isin(groups[round_.test], groups[round_.fit])] for round_ in rounds]
    clips = np.unique(np.concatenate(leaks))
    return len(np.unique(groups[clips])), len(clips)
