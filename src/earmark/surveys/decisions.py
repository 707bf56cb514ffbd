"""What a review said about stretches of audio, and what that means for any detection."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.datasets.formats.review import ACCEPTS, REJECTS, review_label
from earmark.datasets.labels import spelling_key
from earmark.errors import EarmarkError
from earmark.inference.model_info import UNKNOWN
from earmark.surveys.named_columns import Columns, read_named, read_stretch
from earmark.tables.read import Row

REVIEWS = "reviews.csv"
BACKGROUND = "background"
COLUMNS = ("path", "start", "end", "label", "decision", "detected")
MARGIN_S = 0.25
"""How much is played before and after a detection in a review, at least."""
_SAME_TIME_S = 1e-3


@dataclass(frozen=True, slots=True)
class Decision:
    """One row of a review.

    Attributes:
        path: The recording, as the table names it.
        start: In seconds.
        end: In seconds.
        heard: The class that the stretch holds, `BACKGROUND` for none at all, or nothing.
        not_heard: The class that it does not hold, or nothing.
        channel: The channel that was reviewed, if it was not the mix.
        model: The `model_id` of the model whose detection was reviewed, if that is known.
        row: Where it stands.
    """

    path: str
    start: float
    end: float
    heard: str
    not_heard: str
    channel: float | None
    model: str
    row: Row

    @property
    def folder(self) -> Path:
        """The folder to which `path` is relative."""
        return Path(os.path.abspath(self.row.source)).parent


def read_decisions(path: Path, encoding: str | None = None) -> list[Decision]:
    """Read the rows of a review's table that have a decision.

    Raises:
        EarmarkError: It is another kind of table, or a row is faulty.
    """
    names = {name: [name] for name in (*COLUMNS, "channel", "model")}
    if (found := read_named(path, names, COLUMNS, encoding)) is None:
        raise EarmarkError(f"{path}: a review needs the columns {', '.join(COLUMNS)}.")
    columns, rows = found
    return [decision for row in rows if (decision := parse_decision(row, columns))]


def parse_decision(row: Row, columns: Columns) -> Decision | None:
    """Return the decision of one row, or `None` if it has none.

    The `label` says what was heard. Where that is blank, the `decision` says whether the class
    under `detected` was.

    Raises:
        EarmarkError: The times are faulty, or the two columns contradict each other.
    """
    label = review_label(row, columns["label"], columns["decision"], columns["detected"])
    word, detected = row[columns["decision"]].casefold(), row[columns["detected"]]
    if not (row[columns["path"]] and label) or label.endswith("?"):
        return None
    start, end = read_stretch(row, columns)
    opposites = {spelling_key(detected): REJECTS, spelling_key(f"-{detected}"): ACCEPTS}
    if word in opposites.get(spelling_key(label), ()):
        raise row.error(f"the label '{label}' contradicts the decision '{word}'. Change one.")
    heard, not_heard = label, detected * (spelling_key(label) != spelling_key(detected))
    if label.startswith("-"):
        heard, not_heard = "", label[1:]
    channel, model = row.number(columns.get("channel")), row[columns.get("model")]
    return Decision(row[columns["path"]], start, end, heard, not_heard, channel, model, row)


class RecordingDecisions:
    """The decisions about one recording, in the order of their rows."""

    def __init__(self, decisions: Sequence[Decision]) -> None:
        self.decisions = decisions
        self._starts = np.array([decision.start for decision in decisions])
        self._ends = np.array([decision.end for decision in decisions])

    def touching(self, start: float, end: float) -> list[Decision]:
        """List the decisions that overlap a stretch, which is given in seconds."""
        found = np.flatnonzero((self._starts < end) & (start < self._ends))
        return [self.decisions[index] for index in found.tolist()]

    def about(self, start: float, end: float, label: str) -> Decision | None:
        """Return the decision that settles a detection, if there is one.

        A decision on the very same stretch settles it. Otherwise it is correct if it shares half
        of the shorter length with a stretch that holds its class, and wrong if half of it was
        played and found not to. Of two rows that contradict each other, the later one holds.

        Args:
            start: In seconds.
            end: In seconds.
            label: The class that was detected.
        """
        key = spelling_key(label)
        near = [
            one for one in self.touching(start, end) if _confirms(one, key) or _denies(one, key)
        ]
        for one in reversed(near):
            if max(abs(one.start - start), abs(one.end - end)) < _SAME_TIME_S:
                return one
        for index, one in reversed(list(enumerate(near))):
            shared_s = min(end, one.end) - max(start, one.start)
            if _confirms(one, key) and 2 * shared_s >= min(end - start, one.end - one.start):
                later = [other for other in near[index + 1 :] if _denies(other, key)]
                if not _cover_half(later, one.start, one.end):
                    return one
        denials = [one for one in near if _denies(one, key)]
        return denials[-1] if _cover_half(denials, start, end) else None

    def contradiction(self, start: float, end: float, heard: str) -> Decision | None:
        """Return an earlier decision that rules out that a stretch holds the class `heard`."""
        labels = [heard]
        if spelling_key(heard) == BACKGROUND:
            labels = [one.heard for one in self.touching(start, end) if is_class(one.heard)]
        for label in labels:
            earlier = self.about(start, end, label)
            if earlier and _confirms(earlier, spelling_key(label)) != is_class(heard):
                return earlier
        return None


def by_recording(pairs: Iterable[tuple[int, Decision]]) -> dict[int, RecordingDecisions]:
    """Group decisions, each of which comes with the number of its recording."""
    grouped = defaultdict(list)
    for number, decision in pairs:
        grouped[number].append(decision)
    return {number: RecordingDecisions(own) for number, own in grouped.items()}


def is_class(heard: str) -> bool:
    """Return whether what a decision has `heard` is a class."""
    return spelling_key(heard) not in ("", BACKGROUND, UNKNOWN)


def _confirms(decision: Decision, key: str) -> bool:
    return spelling_key(decision.heard) == key


def _denies(decision: Decision, key: str) -> bool:
    heard = spelling_key(decision.heard)
    return heard != key and (heard == BACKGROUND or spelling_key(decision.not_heard) == key)


def _cover_half(decisions: Iterable[Decision], start: float, end: float) -> bool:
    """Whether half of a stretch lies in what was played for the decisions that overlap it."""
    covered_s, reach = 0.0, start
    for one in sorted(decisions, key=lambda one: one.start):
        if one.start < end and start < one.end:
            until = min(one.end + MARGIN_S, end)
            covered_s += max(until - max(one.start - MARGIN_S, reach), 0)
            reach = max(reach, until)
    return covered_s > 0 and 2 * covered_s >= end - start
