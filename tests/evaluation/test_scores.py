import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from earmark.evaluation.clip_metrics import ClipPredictions, paired_difference, score_clips
from earmark.evaluation.intervals import proportion_interval

LABELS = "abcd"


def outcomes(truth, guess, folds=None):
    classes, rows = np.eye(len(LABELS)), np.arange(len(truth))
    folds = np.zeros_like(rows) if folds is None else folds
    return ClipPredictions(
        classes[truth].astype("i1"), classes[guess], classes[guess] > 0, rows, folds
    )


@given(st.integers(0, 1000))
def test_single_label_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(8) // 2, rng.choice(4, 52, p=[0.6, 0.2, 0.1, 0.1])])
    guess = np.where(rng.random(60) < 0.6, truth, rng.integers(4, size=60))
    folds = np.concatenate([np.arange(8) % 2, rng.random(52) < 0.3]).astype(int)
    found = score_clips(outcomes(truth, guess, folds), LABELS, False, by_fold=True)
    oracles = {
        "accuracy": metrics.accuracy_score,
        "balanced_accuracy": metrics.balanced_accuracy_score,
        "macro_f1": lambda *both: metrics.f1_score(*both, average="macro"),
    }
    for name, oracle in oracles.items():
        by_fold = [oracle(truth[folds == fold], guess[folds == fold]) for fold in (0, 1)]
        assert found[name] == pytest.approx(np.mean(by_fold))
    expected = metrics.precision_recall_fscore_support(truth, guess, zero_division=0)
    for name, column in zip(("precision", "recall", "f1", "clips"), expected, strict=True):
        assert [found["classes"][label][name] for label in LABELS] == pytest.approx(column)


def test_masked_entries_do_not_count_towards_average_precision():
    rng = np.random.default_rng(0)
    targets, scores = rng.integers(2, size=(50, 4)).astype("i1"), rng.random((50, 4))
    expected = metrics.average_precision_score(targets[10:], scores[10:])
    targets[:10] = -1
    rows = np.arange(50)
    found = score_clips(
        ClipPredictions(targets, scores, scores > 0.5, rows, rows * 0), LABELS, True, False
    )
    assert found["mean_average_precision"] == pytest.approx(expected)


def test_the_interval_is_wilsons_for_independent_clips():
    hits = (np.arange(400) < 320).astype(float)
    expected = stats.binomtest(320, 400).proportion_ci(method="wilson")
    assert proportion_interval(hits, np.ones(400), np.arange(400)) == pytest.approx(
        expected, abs=1e-3
    )


def test_the_interval_covers_the_truth_when_clips_come_in_groups():
    rng, groups, covered = np.random.default_rng(0), np.repeat(np.arange(20), 15), 0
    for _ in range(400):
        hits = (rng.random(300) < rng.beta(0.8, 0.2, 20)[groups]).astype(float)
        low, high = proportion_interval(hits, np.ones(300), groups)
        covered += low <= 0.8 <= high
    assert 0.92 <= covered / 400 <= 0.99


def test_a_perfect_score_on_few_sources_is_not_certain():
    assert proportion_interval(np.ones(300), np.ones(300), np.arange(300) % 4)[0] < 0.6


def test_the_paired_difference_is_the_paired_t_interval():
    truth, first, second = np.random.default_rng(1).integers(2, size=(3, 80))
    found = paired_difference(outcomes(truth, first), outcomes(truth, second))
    expected = stats.ttest_rel(1.0 * (truth == first), 1.0 * (truth == second))
    assert found["interval"] == pytest.approx(expected.confidence_interval())
