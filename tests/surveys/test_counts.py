from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_surveys import ROOT, decision, detections

import earmark
from earmark.surveys.sites import sites_of
from earmark.surveys.verdicts import apply_decisions

SPANS = st.tuples(st.sampled_from("ab"), st.integers(0, 3000), st.integers(1, 400))


def survey_of(recordings, events, rows=(), thresholds=None, **options):
    verdicts = apply_decisions(detections(recordings, events), rows)
    return earmark.Survey(verdicts, thresholds or {}, earmark.SurveyOptions(**options))


def may(day, hour, minute=0):
    return datetime(2024, 5, day, hour, minute)


@given(
    st.lists(SPANS, min_size=1, max_size=4),
    st.sampled_from(["Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]),
    st.sampled_from([date(2024, 3, 30), date(2024, 10, 26)]),  # Before the clocks change.
    st.lists(st.sampled_from(["site", "date", "night", "hour"]), unique=True),
)
def test_counts_and_effort_equal_a_count_minute_by_minute(spans, zone, day, keys):
    recordings, events, minutes, expected = [], [], Counter(), Counter()
    for number, (site, offset, length) in enumerate(spans):
        began = datetime(day.year, day.month, day.day, tzinfo=UTC) + timedelta(minutes=offset)
        recordings.append((f"{site}/{number}.wav", began, 60 * length))
        for minute in range(length):
            now = (began + timedelta(minutes=minute)).astimezone(ZoneInfo(zone))
            night = now.date() - timedelta(now.hour < 12)
            values = {"site": site, "date": now.date(), "night": night, "hour": now.hour}
            minutes[group := tuple(values[key] for key in keys)] += 1
            if minute % 15 == 0:
                events.append((number, 60 * minute, 60 * minute + 2, "owl", 0.5))
                expected[group] += 1
    rows = survey_of(recordings, events, timezone=zone).counts(keys)
    owls = {tuple(row[key] for key in keys): row for row in rows if row["label"] == "owl"}
    assert list(owls) == sorted(minutes)
    for group, row in owls.items():
        assert (row["events"], row["event_seconds"]) == (expected[group], 2 * expected[group])
        assert row["hours"] == pytest.approx(minutes[group] / 60, abs=1e-6)
        assert row["events_per_hour"] == pytest.approx(
            60 * expected[group] / minutes[group], abs=1e-4
        )


NIGHTS = [
    ("site10/1.wav", may(1, 23, 30), 3600),
    ("site10/2.wav", may(5, 3), 1800),
    ("site2/1.wav", may(2, 22), 900),
    ("site2/2.wav", may(4, 22), 3600),
]
HOOTS = [(0, 10, 11, "owl", 0.9), (0, 3000, 3001, "owl", 0.9), (3, 5, 6, "owl", 0.9)]


def test_a_history_tells_not_recorded_from_not_detected():
    history = survey_of(NIGHTS, HOOTS).history("owl")
    assert history.occasions == [date(2024, 5, day) for day in (1, 2, 4)]
    np.testing.assert_array_equal(history.events, [[np.nan, 0, 1], [2, np.nan, 0]])
    assert list(map(" ".join, history.rows())) == [
        "site y.1 y.2 y.3 hours.1 hours.2 hours.3 day.1 day.2 day.3",
        "site2 NA 0 1 NA 0.25 1 NA 123 125",
        "site10 1 NA 0 1 NA 0.5 122 NA 125",
    ]
    pooled = survey_of(NIGHTS, HOOTS, occasion="date", occasion_days=3).history("fox")
    assert pooled.occasions == [date(2024, 5, 1), date(2024, 5, 4)]
    assert (pooled.hours.tolist(), pooled.detected.any()) == ([[0.25, 1], [1, 0.5]], False)


def test_recordings_by_day_are_not_cut_at_noon():
    survey = survey_of([("a/1.wav", may(1, 11), 7200)], [])
    assert (survey.occasion, survey.history("owl").hours.tolist()) == ("date", [[2]])


def test_recordings_without_a_clock_time_count_only_for_their_site():
    survey = survey_of([*NIGHTS, ("site3/x.wav", None, 360)], [*HOOTS, (4, 1, 2, "owl", 0.9)])
    assert "1 of 5 recordings (x.wav)" in survey.warnings[0]
    last = survey.counts("night")[-2]
    assert (last["night"], last["events"], last["hours"]) == (None, 1, 0.1)
    assert (survey.sites[1], survey.history("owl").sites) == ("site3", ["site2", "site10"])
    with pytest.raises(earmark.EarmarkError, match="No recording has a clock time"):
        survey_of([("a.wav", None, 10)], []).counts("site,night")


def test_clocks_in_utc_and_recordings_that_overlap_are_pointed_out():
    in_utc = [("a.wav", may(1, 13).replace(tzinfo=UTC), 60)]
    assert "UTC" in survey_of(in_utc, []).warnings[0]
    assert not survey_of(in_utc, [], timezone="+10:00").warnings
    converted = survey_of(
        [("a.wav", may(1, 13), 60)], [], timezone="UTC-3:30", recorder_timezone="UTC"
    )
    assert converted.counts("hour")[0]["hour"] == 9
    assert (
        "overlap"
        in survey_of([("a.wav", may(1, 1), 60), ("a.flac", may(1, 1), 60)], []).warnings[0]
    )


def test_decisions_go_before_thresholds():
    scores = [0.2, 0.95, 0.5, 0.95, 0.95, 0.6, 0.7]
    events = [(0, n, n + 0.5, "owl", score) for n, score in enumerate(scores)]
    events += [(0, 4, 4.5, "fox", 0.9), (0, 9, 9.5, "fox", 1.0)]
    answers = ["owl", "-owl", "deer", "fox", "fox"]
    rows = [decision(n, n + 0.5, label) for n, label in enumerate(answers)]
    survey = survey_of([("a.wav", None, 10)], events, rows, {"owl": 0.7, "fox": 1.0})
    counted = [(row["label"], row["events"], row["confirmed"]) for row in survey.counts()]
    assert counted == [("owl", 2, 1), ("fox", 2, 2), ("deer", 1, 1)]
    assert "check their names: deer" in survey.warnings[-1]


@pytest.mark.parametrize(
    ("names", "rule", "expected"),
    [
        ("a/Data/1.wav b/Data/1.wav", None, "a b"),
        ("a/20240501/1.wav a/20240502/1.wav", None, "a a"),
        ("2024-05/a/1.wav 2024-06/a/1.wav 2024-06/b/1.wav", None, "a a b"),
        ("spring/2001/1.wav spring/2002/1.wav", None, "2001 2002"),
        ("S1_20240501_220000.wav S1_20240502_220000.wav S2_20240501_220000.wav", None, "S1 S1 S2"),
        ("001_20240501_220000.wav 002_20240501_230000.wav", None, "survey survey"),
        ("2023/a/1.wav 2024/a/1.wav", "folder2", "a a"),
        ("x/S1_2024-05-01.wav y/S1_2024-05-02.wav", "prefix", "S1 S1"),
    ],
)
def test_sites(names, rule, expected):
    paths = [str(ROOT / name) for name in names.split()]
    assert sites_of(paths, [ROOT], rule) == expected.split()
