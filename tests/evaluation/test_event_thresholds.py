import numpy as np
import pytest
from scipy.stats import binomtest, chi2

from earmark.evaluation.event_metrics import (
    COUNTS_LENGTH,
    DETECTIONS,
    FALSE_ALARMS,
    RECALLED,
    REFERENCE_EVENTS,
)
from earmark.evaluation.event_thresholds import (
    THRESHOLDS,
    choose_thresholds,
    thresholds_at_precision,
)
from earmark.evaluation.intervals import counted_share_interval, hourly_rate_interval


def counts_of(classes, sets=10):
    """Each class is the confidences of its true events, and those of its false alarms."""
    counts = np.zeros((sets, len(THRESHOLDS), len(classes), COUNTS_LENGTH), int)
    for column, (true, false) in enumerate(classes):
        for number, own in enumerate(counts[:, :, column]):
            right, wrong = (
                (np.array(x)[number::sets, None] >= THRESHOLDS).sum(0) for x in (true, false)
            )
            own[:, REFERENCE_EVENTS], own[:, RECALLED] = len(true[number::sets]), right
            own[:, DETECTIONS], own[:, FALSE_ALARMS] = right + wrong, wrong
    return counts


def test_classes_share_a_threshold_unless_their_evidence_is_strong():
    good = (np.linspace(0.3, 1, 1000), np.linspace(0.1, 0.6, 600))
    thin, bad = ([0.9], [0.8]), (np.linspace(0.9, 1, 40), np.linspace(0.5, 0.88, 100))
    counts = counts_of([good, thin, bad])
    shared, of_thin, of_bad = choose_thresholds(counts, (0.5,) * 3)
    at = counts[:, THRESHOLDS.tolist().index(shared)].sum((0, 1))
    assert 0.85 <= 1 - at[FALSE_ALARMS] / at[DETECTIONS] < 0.95
    assert of_thin == shared < 0.7 < of_bad


def test_too_few_events_keep_the_default_and_offer_no_threshold():
    few, many = ([0.9, 0.95], []), (np.linspace(0.6, 1, 40), [0.3] * 30)
    assert choose_thresholds(counts_of([few]), (0.5,)) == (0.5,)
    assert thresholds_at_precision(counts_of([few, many]).sum(0), 0.9) == [None, 0.3208]


def test_intervals_are_the_textbook_ones_and_widen_for_clusters():
    wilson = binomtest(160, 200).proportion_ci(method="wilson")
    alone = counted_share_interval(np.array([160]), np.array([200]))
    assert alone == pytest.approx(tuple(wilson), abs=1e-3)
    assert counted_share_interval(np.array([20] * 8 + [0, 0]), np.full(10, 20))[0] < 0.5
    garwood = chi2.ppf(0.025, 40) / 2 / 5, chi2.ppf(0.975, 42) / 2 / 5
    assert hourly_rate_interval(np.full(10, 2), np.full(10, 0.5)) == pytest.approx(garwood)
    assert hourly_rate_interval(np.array([20] + [0] * 9), np.full(10, 0.5))[1] > 2 * garwood[1]
