from functools import partial
from itertools import product
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark import EarmarkError, UsageError
from earmark.datasets.clips import Clip, Dataset
from earmark.datasets.groups import Groups
from earmark.datasets.splits import Splitter, count_leaks


def splitter(labels, groups=None, method="auto", seed=0, guessed=None, copies=None, **columns):
    clips = tuple(
        Clip(Path(f"{n}.wav"), (str(label),), **{key: v[n] for key, v in columns.items()})
        for n, label in enumerate(labels)
    )
    alone = np.arange(len(clips))
    certain = alone if groups is None else np.asarray(groups)
    index = certain if guessed is None else np.asarray(guessed)
    found = Groups(index, certain, alone if copies is None else copies, [], [], [], "")
    return Splitter(Dataset(clips, tuple(sorted(set(map(str, labels))))), found, method, None, seed)


CLIPS = st.tuples(
    st.integers(0, 2),
    st.integers(0, 59),
    st.sampled_from(["1", "2", "3", "", None]),
    st.sampled_from(["train", "train", "train", "validation", "test", None]),
)


@settings(max_examples=60)
@given(st.lists(CLIPS, min_size=12, max_size=50), st.booleans(), st.booleans(), st.booleans())
def test_no_group_and_no_copy_has_two_roles_under_any_options(rows, with_folds, with_split, large):
    labels, copies, folds, splits = map(list, zip(*rows, strict=True))
    copies = np.array(copies)
    columns = ({"fold": folds} if with_folds else {}) | ({"split": splits} if with_split else {})
    jobs = [methodcaller("for_crossval"), methodcaller("with_validation")]
    jobs += [methodcaller("for_training", *own) for own in product([None, "1"], [False, True])]
    for method, job in product(["auto", "grouped", "random"], jobs):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("_ENOUGH_CLIPS", "_ENOUGH_IN_A_CLASS") if large else ():
                patch.setattr(f"earmark.datasets.splits.{name}", 0)
            try:
                plan = job(splitter(labels, copies // 2, method, copies=copies, **columns))
            except EarmarkError:
                continue
        groups = copies if method == "random" else copies // 2
        is_reserved = with_split and method == "auto"
        reserved = {g for g, s in zip(groups, splits, strict=True) if is_reserved and s == "test"}
        for partition in plan.partitions:
            fit, calibration, test = (
                set(groups[role]) for role in (partition.fit, partition.calibration, partition.test)
            )
            assert fit
            assert len(fit | calibration | test) == len(fit) + len(calibration) + len(test)
            assert not reserved & (fit | calibration)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=60),
    st.booleans(),
)
def test_no_group_is_ever_on_both_sides(pairs, fit_all):
    labels, groups = np.transpose(pairs)
    plan = splitter(labels, groups).for_training(None, fit_all)
    for partition in plan.partitions:
        held = np.concatenate([partition.test, partition.calibration])
        assert len(partition.fit)
        assert not set(groups[partition.fit]) & set(groups[held])
    assert len(plan.partitions[-1].fit) == len(labels)


def test_a_small_set_is_scored_out_of_fold_and_then_fitted_whole():
    labels = np.repeat([0, 1], [15, 45])
    *scoring, shipped = splitter(labels).for_training(None, False).partitions
    assert sorted(np.concatenate([partition.test for partition in scoring])) == list(range(60))
    assert all(np.bincount(labels[partition.test]).tolist() == [3, 9] for partition in scoring)
    assert (len(shipped.fit), len(shipped.test)) == (60, 0)


def test_a_large_set_has_three_separate_roles():
    (partition,) = splitter(np.arange(2000) % 4).for_training(None, False).partitions
    roles = (partition.fit, partition.calibration, partition.test)
    assert list(map(len, roles)) == [1440, 160, 400]
    assert len(np.unique(np.concatenate(roles))) == 2000


def test_a_test_fold_is_never_fitted_on():
    folds = [str(n % 3 + 1) for n in range(60)]
    partitions = splitter(np.arange(60) % 2, fold=folds).for_training("2", False).partitions
    assert partitions[-1].test.tolist() == list(range(1, 60, 3))
    assert len(partitions[-1].fit) == 40
    assert not any(np.isin(partitions[-1].test, [*r.fit, *r.calibration]).any() for r in partitions)
    with pytest.raises(UsageError, match="1, 2, 3"):
        splitter(np.arange(60) % 2, fold=folds).for_training("7", False)


def test_given_folds_win_over_guessed_sources_and_their_leaks_are_counted():
    groups = np.array([0, 0, 1, 2])
    plan = splitter([0, 0, 1, 1], guessed=groups, fold=["2", "10", "2", "10"]).for_crossval()
    assert [(r.name, r.test.tolist()) for r in plan.partitions] == [("2", [0, 2]), ("10", [1, 3])]
    assert count_leaks(plan.partitions, groups) == (1, 2)


def test_given_folds_keep_their_test_clips_and_lose_the_training_clips_that_leak():
    plan = splitter([0, 0, 1, 1], [0, 0, 1, 2], fold=["1", "2", "1", "2"]).for_crossval()
    roles = [(r.fit.tolist(), r.test.tolist(), r.purged.tolist()) for r in plan.partitions]
    assert roles == [([3], [0, 2], [1]), ([2], [1, 3], [0])]


def test_a_clip_with_a_blank_fold_is_scored_with_its_group():
    plan = splitter([0] * 5, [0, 1, 1, 2, 3], fold=["1", "2", "", "", ""]).for_crossval()
    assert [partition.test.tolist() for partition in plan.partitions] == [[0, 3], [1, 2, 4]]


def test_a_given_test_split_is_not_fitted_on_beside_a_test_fold():
    columns = {"fold": [*"123" * 8, *[""] * 8], "split": ["train"] * 24 + ["test"] * 8}
    shipped = splitter(np.arange(32) % 2, **columns).for_training("1", False).partitions[-1]
    assert (len(shipped.test), len(shipped.fit), shipped.fit.max()) == (8, 16, 23)


def test_fitting_all_clips_and_reserving_some_contradict_each_other():
    with pytest.raises(UsageError, match="--fit-all"):
        splitter(np.arange(60) % 2).for_training("1", True)


def test_a_clip_without_a_fold_stays_away_from_its_source():
    plan = splitter([0, 0, 0], [0, 1, 0], fold=["1", "2", None]).for_crossval()
    assert [partition.fit.tolist() for partition in plan.partitions] == [[1], [0, 2]]


def test_a_given_test_split_gets_five_validation_folds():
    plan = splitter(np.arange(50) % 2, split=["train"] * 40 + ["test"] * 10).for_crossval()
    assert [(len(r.fit), len(r.calibration)) for r in plan.partitions] == [(32, 8)] * 5
    assert all(partition.test.tolist() == list(range(40, 50)) for partition in plan.partitions)


def test_single_sources_never_fall_back_to_a_random_split():
    labels = np.repeat([0, 1], 10)
    with pytest.raises(EarmarkError, match="single source"):
        splitter(labels, labels).for_crossval()
    assert len(splitter(labels, labels, "random").for_crossval().partitions) == 5


def test_check_refuses_exactly_the_splits_that_training_does():
    def is_refused(job):
        try:
            job()
        except EarmarkError:
            return True
        return False

    outcomes = set()
    for seed in range(300):
        rng = np.random.default_rng(seed)
        size = rng.integers(2, 9)
        role, parts = [("fold", ["1", "2", "3", ""]), ("split", ["train", "validation", "test"])][
            seed % 2
        ]
        given = {role: rng.choice(parts, size).tolist()}
        made = splitter(rng.integers(2, size=size), rng.integers(3, size=size), **given)
        refused = is_refused(made.check_given_parts)
        assert refused == is_refused(partial(made.for_training, None, False)), seed
        outcomes.add(refused)
    assert outcomes == {False, True}
