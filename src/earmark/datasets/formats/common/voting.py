"""One verdict for audio that several people labelled."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from earmark.datasets.formats.base import Entry
from earmark.datasets.labels import spelling_key
from earmark.tables.cells import parse_list


def majority_vote(entries: list[Entry]) -> list[Entry]:
    """Merge the entries in which different raters label the same recording or event.

    A label needs the votes of more than half of the raters who were sure about it. With exactly
    half, or if no label has a majority, it becomes unsure (`A?`).

    Args:
        entries: Those of one file. One without a `rater` is kept as it is.

    Returns:
        The entries in their order, with one in place of each set of votes.
    """
    by_item: dict[object, list[Entry]] = defaultdict(list)
    for index, entry in enumerate(entries):
        is_rated = entry.rater is not None and entry.labels
        by_item[(entry.file, entry.times, entry.channel) if is_rated else index].append(entry)
    return [merged for rated in by_item.values() for merged in _vote(rated)]


def _vote(rated: list[Entry]) -> list[Entry]:
    if len({entry.rater for entry in rated}) == 1:
        return rated
    ballots: dict[str | None, set[str]] = defaultdict(set)
    spelling: dict[str, str] = {}
    for entry in rated:
        for cell in entry.labels:
            for label in map(str.strip, parse_list(cell) or re.split(r"[;|]|,(?![\s\d])", cell)):
                ballots[entry.rater].add(spelling.setdefault(spelling_key(label), label))
    votes = Counter(label for ballot in ballots.values() for label in ballot)
    margins = {
        label: 2 * number - (len(ballots) - votes[f"{label}?"])
        for label, number in sorted(votes.items())
        if not label.endswith("?")
    }
    winners = [label for label, margin in margins.items() if margin > 0]
    unsure = [f"{label}?" for label, margin in margins.items() if margin == 0 or not winners]
    return [replace(rated[0], labels=(*winners, *unsure) or ("?",))]
