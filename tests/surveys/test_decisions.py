import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_surveys import ROOT, decision, detections

import earmark
from earmark.surveys.decisions import RecordingDecisions, read_decisions
from earmark.surveys.recording_names import RecordingNames
from earmark.surveys.verdicts import apply_decisions

ONE_RECORDING = [("a.wav", None, 100)]


def verdict(rows, start, end, **source):
    found = detections(ONE_RECORDING, [(0, start, end, "owl", 0.5)], **source)
    verdicts = apply_decisions(found, rows)
    return bool(verdicts.correct[0]) if verdicts.decided[0] else None


@pytest.mark.parametrize(
    ("rows", "stretch", "expected"),
    [
        ([(2, 3, "owl")], (2.1, 3.2), True),
        ([(2, 3, "owl")], (0, 20), True),  # It holds the call.
        ([(0, 20, "owl")], (2, 3), True),
        ([(2, 3, "owl")], (2.8, 4), None),
        ([(2, 3, "owl")], (3, 4), None),
        ([(2, 3, "-owl")], (1.8, 3.4), False),
        ([(2, 3, "-owl")], (0, 20), None),  # Most of it was never heard.
        ([(2, 3, "-owl")], (3.01, 3.1), None),
        ([(2, 3, "-owl"), (3.5, 4.5, "-owl")], (1.5, 6), False),
        ([(2, 3, "-owl"), (4, 5, "owl")], (2, 5), True),
        ([(2, 3, "background", "fox")], (2, 3.1), False),
        ([(2, 3, "fox", "owl")], (2, 3.1), False),
        ([(2, 3, "owl", "fox")], (2, 3.1), True),
        ([(2, 3, "fox", "fox")], (2, 3), None),  # Both may call at once.
        ([(2, 3, "-fox", "fox")], (2, 3), None),
        ([(2, 3, "OWL")], (2, 3), True),
        ([(2, 3, "owl"), (2.1, 3, "-owl")], (2, 3.1), False),
        ([(2, 3, "-owl"), (2.1, 3, "owl")], (2, 3.1), True),
        ([(2, 3, "-owl"), (0, 20, "owl")], (2, 3), False),
    ],
)
def test_decisions_apply_by_overlap(rows, stretch, expected):
    assert verdict([decision(*row) for row in rows], *stretch) == expected


STRETCHES = st.tuples(st.integers(0, 40), st.integers(1, 12)).map(lambda s: (s[0] / 4, sum(s) / 4))


@given(st.lists(STRETCHES, unique=True, max_size=12), st.lists(st.booleans(), min_size=12))
def test_a_review_gives_back_each_answer_and_asks_nothing_twice(stretches, answers):
    rows, asked = [], {}
    for stretch, answer in zip(stretches, answers, strict=False):
        if verdict(rows, *stretch) is None:
            asked[stretch] = answer
            rows.append(decision(*stretch, "owl" if answer else "-owl"))
    assert {stretch: verdict(rows, *stretch) for stretch in asked} == asked
    found = detections(ONE_RECORDING, [(0, *stretch, "owl", 0.5) for stretch in stretches])
    one_by_one = [RecordingDecisions(rows).about(*s, "owl") is not None for s in sorted(stretches)]
    assert apply_decisions(found, rows).decided.tolist() == one_by_one


def test_a_decision_on_another_channel_does_not_apply():
    rows = [decision(2, 3, "owl", channel=1)]
    assert [verdict(rows, 2, 3, channel=c) for c in (1, 2, None)] == [True, None, True]


@pytest.mark.parametrize(
    ("data", "model", "expected"),
    [
        ("/moved/survey/reviews.csv", "old", True),
        ("C:\\work\\survey", "", True),
        ("/survey/reviews.csv", "new", False),
        ("/other/reviews.csv", "old", False),
    ],
)
def test_decisions_that_the_model_learned_from_are_marked(data, model, expected):
    found = detections(ONE_RECORDING, [(0, 2, 3, "owl", 0.5)], model="new", trained_on=[data])
    assert apply_decisions(found, [decision(2, 3, "owl", model=model)]).trained_on == [expected]


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    (table := tmp_path / "r.csv").write_text(
        "Spring survey\r\n\r\nPath;Start;End;Label;Decision;Detected\r\n"
        "a.wav;1,5;2;;Yes;owl\r\na.wav;3;4;;NO;owl\r\na.wav;5;6;fox;no;owl\r\n;;;;;\r\n"
        "a.wav;7;8;;?;owl\r\na.wav;9;10;;;owl\r\na.wav;11;12;'-owl;reject;owl\r\n",
        "utf-16",
    )
    assert [(one.start, one.heard, one.not_heard) for one in read_decisions(table)] == [
        (1.5, "owl", ""),
        (3, "", "owl"),
        (5, "fox", "owl"),
        (11, "", "owl"),
    ]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ((1, 2, "owl", "owl", "a.wav", "reject"), "contradicts"),
        ((1, 2, "-owl", "owl", "a.wav", "yes"), "contradicts"),
        ((1, 2, "", "owl", "a.wav", "perhaps"), "is no decision"),
        ((2, 1, "owl"), "a start and an end"),
    ],
)
def test_an_ambiguous_row_is_named(cells, cause):
    with pytest.raises(earmark.EarmarkError, match=f"line 2: .*{cause}"):
        decision(*cells)


def test_recordings_are_found_after_a_move_but_never_guessed(tmp_path):
    root, decomposed = tmp_path / "survey", unicodedata.normalize("NFD", "étang/b.wav")
    paths = [str(root / name) for name in ("north/a.wav", "south/a.wav", decomposed)]
    find = RecordingNames(paths, [root]).find
    assert find("south/a.wav", root) == find("D:\\survey\\south\\A.WAV", tmp_path) == 1
    assert find("north/a.wav", tmp_path / "moved/survey") == find("north/a.wav", tmp_path) == 0
    assert find("étang/b.wav", root) == find("b.wav", tmp_path) == 2
    assert find("survey/east/a.wav", tmp_path) is None
    (tmp_path / "b.wav").touch()
    assert RecordingNames(paths, [root]).find("b.wav", tmp_path) is None
    with pytest.raises(earmark.EarmarkError, match="could be"):
        find("a.wav", ROOT.parent)
