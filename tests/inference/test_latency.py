import numpy as np
import pytest
from model_kinds import model_of
from sounds import RATE, recording

import earmark

PLACED = [(2.03, 3.5, "low"), (6.5, 8, "high")]
BLOCK = RATE // 50


def opened(stream, audio, block=BLOCK):
    """Each event as it opens, with how much audio had come by then."""
    return [
        (change.event, stream.position)
        for start in range(0, len(audio), block)
        for change in stream.changes(audio[start : start + block])
        if change.state == "open"
    ]


@pytest.mark.parametrize(
    ("kind", "timeline"),
    [
        *((kind, False) for kind in ("base", "multi-label", "compact", "detector", "transformer")),
        ("base", True),
        ("transformer", True),
    ],
)
@pytest.mark.parametrize("latency_s", [0.4, 0.5, 1.0])
def test_a_score_is_known_within_the_latency(kind, timeline, latency_s, tmp_path_factory):
    options = earmark.DetectOptions(timeline=timeline)
    stream = model_of(kind, tmp_path_factory).stream(RATE, options=options, latency_s=latency_s)
    audio, detector = recording(4, PLACED[:1]), stream._detector
    for start in range(0, len(audio), BLOCK):
        stream.push(audio[start : start + BLOCK])
        # The start of the first step that has no score yet. The very first one comes with others.
        waiting_s = detector.track.edge_s(detector._finder.position)
        assert stream.position - waiting_s <= latency_s - 0.05 or (
            not waiting_s and stream.position < 1.5
        )


@pytest.mark.parametrize("kind", ["base", "multi-label", "transformer"])
def test_events_open_soon_after_their_sounds(kind, tmp_path_factory):
    model, audio = model_of(kind, tmp_path_factory), recording(10, PLACED)
    soon = opened(model.stream(RATE, latency_s=0.5), audio)
    assert [event.label for event, _ in soon] == ["low", "high"]
    # A model of whole windows needs the sound to fill some of one.
    allowed_s = 0.5 + 0.25 * (kind == "transformer")
    for (_, position), (start, *_) in zip(soon, PLACED, strict=True):
        assert 0 < position - start <= allowed_s


def test_the_first_window_is_not_waited_for(tmp_path_factory):
    model = earmark.load(classes=["sine wave"])
    stream = model.stream(RATE, latency_s=0.5)
    stream.push(recording(0.5, [(0, 0.5, "mid")]))
    assert model.info.window > RATE / 2
    assert list(stream.scores) == ["Sine wave"]


@pytest.mark.parametrize("kind", ["base", "compact", "detector"])
def test_a_long_latency_changes_no_event(kind, tmp_path_factory):
    model, audio = model_of(kind, tmp_path_factory), recording(9.07, PLACED)
    stream = model.stream(RATE, latency_s=60)
    found = [e for block in np.array_split(audio, 7) for e in stream.push(block)] + stream.finish()
    wanted = list(model.detect(audio, RATE))
    assert [(e.start, e.end, e.label) for e in found] == [(e.start, e.end, e.label) for e in wanted]


def test_the_blocks_do_not_matter(tmp_path_factory):
    model, audio = model_of("base", tmp_path_factory), recording(10, PLACED)
    small, large = (
        [event for event, _ in opened(model.stream(RATE, latency_s=0.5), audio, block)]
        for block in (333, len(audio))
    )
    assert small == large != []


@pytest.mark.parametrize("latency_s", [0.34, 0, -1, float("nan"), float("inf")])
def test_a_latency_out_of_reach_is_refused(latency_s):
    with pytest.raises(earmark.UsageError, match=r"from 0\.35 to"):
        earmark.load().stream(RATE, latency_s=latency_s)
