import numpy as np
import pytest
import sed_eval
from hypothesis import given
from hypothesis import strategies as st

from earmark.evaluation.event_metrics import count_events, score_events

LABELS = ["a", "b"]


def listed(by_class):
    return [
        {"filename": "x", "event_label": label, "onset": start, "offset": end}
        for label, times in zip(LABELS, by_class, strict=True)
        for start, end in times.tolist()
    ]


@given(st.integers(0, 10_000))
def test_f1_equals_sed_evals(seed):
    rng = np.random.default_rng(seed)
    true, found = [], []
    for _ in LABELS:
        starts = np.sort(rng.uniform(1, 12, 12)).round(1)
        true.append(np.column_stack([starts, starts + rng.uniform(0.1, 1.5, 12).round(1)]))
        to_device = true[-1][rng.random(12) < 0.8] + rng.uniform(-0.3, 0.3, 1).round(1)
        to_device[:, 1] += rng.uniform(0, 0.6, len(to_device))
        found.append(to_device)
    ours = score_events(np.array(list(map(count_events, true, found, strict=True))), 1, LABELS)
    oracles = {
        "segment_f1": sed_eval.sound_event.SegmentBasedMetrics(LABELS),
        "event_f1": sed_eval.sound_event.EventBasedMetrics(LABELS),
        "onset_f1": sed_eval.sound_event.EventBasedMetrics(LABELS, evaluate_offset=False),
    }
    for name, oracle in oracles.items():
        oracle.evaluate(listed(true), listed(found))
        assert ours[name] == pytest.approx(oracle.overall_f_measure()["f_measure"])
        assert ours["classes"]["b"][name] == pytest.approx(
            oracle.class_wise_f_measure("b")["f_measure"]
        )


def test_a_false_alarm_touches_no_true_event():
    true, found = np.array([[0, 10], [2, 3.0]]), np.array([[8, 9], [11, 12], [20, 21.0]])
    scores = score_events(count_events(true, found)[None], 0.5, ["a"])
    assert (scores["false_alarms_per_hour"], scores["precision"]) == (4, 1 / 3)
    assert score_events(count_events(true[:0], found)[None], 1, ["a"])["segment_f1"] is None
