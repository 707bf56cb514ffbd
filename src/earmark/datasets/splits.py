"""Giving each clip its role: fit, calibration or test."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from earmark.datasets.clips import PRESENT, Dataset, Indices, strata_of, targets_of
from earmark.datasets.groups import Groups, groups_per_class
from earmark.datasets.split_names import fold_named
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, some

Method = Literal["auto", "grouped", "random"]
Mask = NDArray[np.bool_]

FOLDS = 5
MAX_FOLDS = 100
# With fewer clips than this, in all or in one class, the saved model is fitted on all of them.
_ENOUGH_CLIPS, _ENOUGH_IN_A_CLASS = 1000, 25
# Calibration uses cross-validation on small data, and otherwise one fold of ten.
_CALIBRATION_FOLDS, _CALIBRATION_HOLDOUT_FOLDS = 3, 10
# The user's own split wins over a guessed source that would purge a larger share of the rest.
_MAX_PURGED_SHARE = 0.25
_NO_CLIPS: Indices = np.zeros(0, np.intp)


@dataclass(frozen=True)
class Partition:
    """The indices of the clips that one model is fitted, calibrated and tested on.

    No group has two roles.
    """

    name: str
    fit: Indices
    calibration: Indices = field(default_factory=_NO_CLIPS.copy)
    test: Indices = field(default_factory=_NO_CLIPS.copy)
    purged: Indices = field(default_factory=_NO_CLIPS.copy)
    """Clips that have no role, because they share a source with a test clip."""


@dataclass(frozen=True)
class SplitPlan:
    """The partitions of one job, and a phrase that says what they hold out."""

    partitions: list[Partition]
    """For `train`, the last one is that of the saved model."""
    description: str

    def only(self, fold: str) -> SplitPlan:
        """Return the plan of one `fold`, or raise `UsageError` if there is none of that name."""
        by_name = {partition.name: partition for partition in self.partitions}
        name = _chosen_fold(fold, list(by_name))
        return SplitPlan([by_name[name]], f"fold {name} of {self.description}")


def _chosen_fold(written: str, folds: list[str]) -> str:
    name = fold_named(written)
    if name is None or name not in folds:
        raise UsageError(f"There is no fold {written}. The folds: {some(folds, 12) or 'none'}.")
    return name


class Splitter:
    """Makes stratified, grouped partitions of a data set.

    Args:
        dataset: The clips.
        groups: Which clips share a source.
        method: `auto` uses the data's own folds or split, if it has any. `grouped` makes new
            folds, and `random` makes folds that keep only copies of a clip together.
        folds: How many folds to make, or `None` for `FOLDS`.
        seed: Decides which groups go into which fold.

    Raises:
        UsageError: The method is unknown, or the number of folds does not fit the data.
        EarmarkError: The data has more than `MAX_FOLDS` folds.
    """

    def __init__(
        self, dataset: Dataset, groups: Groups, method: Method, folds: int | None, seed: int
    ) -> None:
        if method not in get_args(Method):
            raise UsageError(f"The split is one of {', '.join(get_args(Method))}, not '{method}'.")
        if folds is not None and not 2 <= folds <= MAX_FOLDS:
            raise UsageError(f"The number of folds must be from 2 to {MAX_FOLDS}.")
        clips = dataset.clips
        targets = targets_of(clips, dataset.labels)
        self._present, self._strata = targets == PRESENT, strata_of(targets)
        self._seed, self._asked_folds, self._count = seed, folds, folds or FOLDS
        self._all = np.arange(len(clips))
        self._labelled = np.flatnonzero([not clip.is_assumed for clip in clips])
        self._groups = groups.copies if method == "random" else groups.index
        self._kind = "random" if method == "random" else "grouped"
        given = clips if method == "auto" else ()
        self._given_folds = _indices_by_value([clip.fold for clip in given])
        splits = _indices_by_value([clip.split for clip in given])
        self._test = splits.get("test", splits.get("validation", _NO_CLIPS))
        self._unassigned = np.flatnonzero([not (clip.fold or clip.split) for clip in clips])
        if len(self._given_folds) < 2:
            self._given_folds = {}
        elif folds not in (None, len(self._given_folds)):
            raise UsageError("The data has folds of its own. Add --split grouped to make new ones.")
        if len(self._given_folds) > MAX_FOLDS:
            raise EarmarkError(f"The data has more than {MAX_FOLDS} folds. Is that a group column?")
        if self._given_folds:
            self._fill_blank_folds(np.flatnonzero([clip.fold == "" for clip in clips]))
        self._purged_by = groups.certain if self._purges_too_much() else self._groups
        validation = splits.get("validation", _NO_CLIPS) if "test" in splits else _NO_CLIPS
        # One that shares a source with a training clip is fitted on instead.
        training = np.setdiff1d(self._labelled, np.concatenate([validation, self._test]))
        self._validation = validation[~self._shares_source(validation, training)]

    def check_given_parts(self) -> None:
        """Raise the `EarmarkError` that `for_training` would, for the data's own split or folds."""
        parts = [self._test] if len(self._test) else self._given_folds.values()
        # Planning imports scikit-learn, so it is skipped where every part leaves clips to fit on.
        if any(not len(self._without(self._all, held)) for held in parts):
            self.for_training(None, fit_all=False)

    def for_crossval(self) -> SplitPlan:
        """Return one partition for each fold, or raise `EarmarkError` if none can be held out."""
        if len(self._test) and not self._given_folds:
            # The data's test clips are never trained on, so the folds only vary the training part.
            folds = self._make_folds(self._without(self._all, self._test), self._count)
            partitions = [
                self._partition(n, self._all, held, self._test) for n, held in folds.items()
            ]
            how = f"the given test clips, for each of {len(folds)} folds of the training clips"
        else:
            folds, how = self._folds(pool := self._without(self._all, self._test))
            partitions = [self._partition(name, pool, test=held) for name, held in folds.items()]
        if not partitions:
            raise EarmarkError(
                "No independent score exists: every class has a single source. Record more "
                "sources, or use --group-by file if the clips really are separate recordings."
            )
        return SplitPlan(partitions, how)

    def one_fold(self, fold: str) -> SplitPlan:
        """Return one `fold` of `for_crossval` as the last partition, after any to calibrate it."""
        plan = self.for_crossval().only(fold)
        (tested,) = plan.partitions
        return (
            plan if len(tested.calibration) else self._plan_with_test_set(tested, plan.description)
        )

    def with_validation(self) -> SplitPlan:
        """Return the plan of `for_crossval`, with validation clips in every partition."""
        plan = self.for_crossval()
        partitions = [
            one if len(one.calibration) else self._with_calibration_set(one)
            for one in plan.partitions
        ]
        return SplitPlan(partitions, plan.description)

    def eighty_ten_ten(self) -> SplitPlan:
        """Return one partition with 80% of the clips to fit, 10% to validate and 10% to test."""
        test, validation, *_ = self._make_folds(self._all, 10).values()
        partition = self._partition("1", self._all, validation, test)
        return SplitPlan([partition], f"a {self._kind} tenth of the clips")

    def for_training(
        self, test_fold: str | None, fit_all: bool, two_fits: bool = False
    ) -> SplitPlan:
        """Plan the fits that score, calibrate and make one saved model.

        Args:
            test_fold: The fold to hold out, or `None` for the data's test split or new folds.
            fit_all: Whether to fit the saved model on every clip, however many there are.
            two_fits: Whether to fit only one model besides the saved one, which then gets all the
                clips that are not reserved.

        Returns:
            The plan, whose last partition is that of the saved model.

        Raises:
            UsageError: The options contradict each other or the data's own split.
            EarmarkError: No clip is left to fit on.
        """
        if fit_all and (test_fold is not None or len(self._test)):
            remedy = "--test-fold" if test_fold is not None else "it, or add --split grouped"
            raise UsageError(f"--fit-all would fit on the reserved test clips. Leave out {remedy}.")
        pool = self._without(self._all, self._test)
        if test_fold is not None:
            folds, how = self._folds(pool)
            name = _chosen_fold(test_fold, list(folds))
            reserved = self._partition(name, pool, test=folds[name])
            return self._plan_with_test_set(reserved, f"fold {name} of {how}", two_fits)
        if len(self._test):
            if self._asked_folds:
                raise UsageError("The data has a test split. Add --split grouped to use --folds.")
            reserved = self._partition("test", self._all, test=self._test)
            return self._plan_with_test_set(reserved, "the given test clips", two_fits)
        folds, how = self._folds(self._all)
        if not folds:
            return SplitPlan(
                [Partition("all", self._all)], "nothing: every class has a single source"
            )
        name, held = next(iter(folds.items()))
        first = self._partition(name, self._all, test=held)
        if two_fits:
            partitions = [*self._cross_fitted(first), Partition("all", self._all)]
            return SplitPlan(partitions, f"fold {name} of {how}")
        if not (fit_all or self._is_scarce(first.fit)):
            return self._plan_with_test_set(first, f"fold {name} of {how}")
        if len(held) >= _ENOUGH_CLIPS:
            partitions, how = [self._with_calibration_set(first)], f"fold {name} of {how}"
        else:
            partitions = [
                self._partition(name, self._all, test=held) for name, held in folds.items()
            ]
        return SplitPlan([*partitions, Partition("all", self._all)], how)

    def _partition(
        self, name: str, pool: Indices, calibration: Indices = _NO_CLIPS, test: Indices = _NO_CLIPS
    ) -> Partition:
        """Make a partition in which nothing that shares a held-out source is fitted on."""
        allowed = self._without(pool, test)
        calibration = np.intersect1d(calibration, allowed)
        if not len(fit := self._without(allowed, calibration)):
            raise EarmarkError(
                "No clip is left to train on: each is a test clip, or shares a source with one. "
                "Use --split grouped."
            )
        return Partition(
            name, fit, calibration, test, np.setdiff1d(pool, np.union1d(allowed, test))
        )

    def _plan_with_test_set(
        self, reserved: Partition, how: str, two_fits: bool = False
    ) -> SplitPlan:
        """The saved model never sees the test clips of `reserved`."""
        pool = reserved.fit
        if 0 < len(validation := np.intersect1d(self._validation, pool)) < len(pool):
            fit = self._without(pool, validation)
            return SplitPlan([replace(reserved, fit=fit, calibration=validation)], how)
        if two_fits:
            first = list(self._make_folds(pool, FOLDS).values())[:1]
            inner = [self._partition("calibration", pool, held) for held in first]
            return SplitPlan([*inner, reserved], how)
        if not self._is_scarce(pool):
            return SplitPlan([self._with_calibration_set(reserved)], how)
        if len(pool) >= _ENOUGH_CLIPS:
            inner = [self._with_calibration_set(Partition("calibration", pool))]
        else:
            inner = [
                self._partition(f"calibration {number}", pool, held)
                for number, held in self._make_folds(pool, _CALIBRATION_FOLDS).items()
            ]
        return SplitPlan([*inner, reserved], how)

    def _cross_fitted(self, partition: Partition) -> list[Partition]:
        """Let each half of the test clips calibrate the one model for the other half."""
        halves = list(self._make_folds(partition.test, 2).values())
        if len(halves) < 2:
            return [partition]
        halves[1] = np.setdiff1d(partition.test, halves[0])
        return [
            replace(partition, name=partition.name + half, calibration=other, test=own)
            for half, own, other in zip("ab", halves, halves[::-1], strict=True)
        ]

    def _with_calibration_set(self, partition: Partition) -> Partition:
        """Set a tenth of the fitted clips aside, if that leaves every class some."""
        classes = self._present[partition.fit].any(0)
        for held in self._make_folds(partition.fit, _CALIBRATION_HOLDOUT_FOLDS).values():
            fit = self._without(partition.fit, held)
            if (self._present[fit].any(0) == classes).all():
                return replace(partition, fit=fit, calibration=held)
        return partition

    def _is_scarce(self, pool: Indices) -> bool:
        pool = np.intersect1d(pool, self._labelled)
        return (
            len(pool) < _ENOUGH_CLIPS or int(self._present[pool].sum(0).min()) < _ENOUGH_IN_A_CLASS
        )

    def _without(self, pool: Indices, held: Indices) -> Indices:
        """Drop the `held` clips from `pool`, and all that share a source with one of them."""
        return pool[~self._shares_source(pool, held)]

    def _shares_source(self, clips: Indices, held: Indices) -> Mask:
        # A clip that the user gave no role goes by the guessed sources in any case.
        by_guess = np.isin(self._groups[clips], self._groups[held])
        by_rule = np.isin(self._purged_by[clips], self._purged_by[held])
        return by_rule | (by_guess & np.isin(clips, self._unassigned))

    def _purges_too_much(self) -> bool:
        for held in (self._test, *self._given_folds.values()):
            rest = np.setdiff1d(self._labelled, held)
            purged = np.isin(self._groups[rest], self._groups[held]).sum()
            if purged > _MAX_PURGED_SHARE * len(rest):
                return True
        return False

    def _fill_blank_folds(self, blank: Indices) -> None:
        """A clip joins the fold of its group. Groups with none are dealt out class by class."""
        members = {name: held.tolist() for name, held in self._given_folds.items()}
        fold_of = {self._groups[clip]: name for name, held in members.items() for clip in held}
        next_fold, blank = itertools.cycle(members), np.setdiff1d(blank, self._test)
        for clip in blank[np.argsort(self._strata[blank], kind="stable")].tolist():
            if self._groups[clip] not in fold_of:
                fold_of[self._groups[clip]] = next(next_fold)
            members[fold_of[self._groups[clip]]].append(clip)
        self._given_folds = {name: np.sort(held) for name, held in members.items()}

    def _folds(self, pool: Indices) -> tuple[dict[str, Indices], str]:
        if self._given_folds:
            folds = {name: np.intersect1d(held, pool) for name, held in self._given_folds.items()}
            folds = {name: held for name, held in folds.items() if len(held)}
            return folds, f"the {count(len(folds), 'given fold')}"
        folds = self._make_folds(pool, self._count)
        return folds, count(len(folds), f"stratified {self._kind} fold")

    def _make_folds(self, pool: Indices, wanted: int) -> dict[str, Indices]:
        # Importing scikit-learn takes a second, which `check` does not need to spend.
        from sklearn.model_selection import StratifiedGroupKFold

        pool = np.intersect1d(pool, self._labelled)
        strata, groups = self._strata[pool], self._groups[pool]
        one_hot: Mask = strata[:, None] == np.arange(self._present.shape[1] + 1)
        # A class with one source cannot be tested, so every model may as well learn it.
        testable = (groups_per_class(one_hot, groups) > 1)[strata]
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


def _indices_by_value(values: Sequence[str | None]) -> dict[str, Indices]:
    members: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        if value:
            members.setdefault(value, []).append(index)
    return {name: np.array(members[name]) for name in sorted(members, key=lambda n: (len(n), n))}


def count_leaks(partitions: list[Partition], groups: Indices) -> tuple[int, int]:
    """Measure how much a split leaks.

    Args:
        partitions: The partitions of a plan.
        groups: `(clips,)` group numbers.

    Returns:
        How many groups are both fitted and tested on in a partition, and their test clips' count.
    """
    leaks = [
        partition.test[np.isin(groups[partition.test], groups[partition.fit])]
        for partition in partitions
    ]
    clips = np.unique(np.concatenate(leaks))
    return len(np.unique(groups[clips])), len(clips)
