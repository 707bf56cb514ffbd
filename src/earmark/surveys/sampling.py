"""Choosing which detections to review: a random sample, stratified by score."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earmark.inference.model_info import UNKNOWN
from earmark.surveys.detections import Detections
from earmark.surveys.logistic import logit
from earmark.surveys.verdicts import Verdicts

SAMPLE_SIZE = 50
STRATA = 10
# The turn of each stratum within a round, so that a short review also spans all scores.
_TURNS = np.argsort([9, 0, 5, 7, 2, 8, 4, 1, 6, 3])
Indices = NDArray[np.intp]


def strata_of(scores: np.ndarray) -> Indices:
    """Number one class's `scores` by `STRATA` bins of equal width in logits, the lowest first."""
    logits = logit(scores)
    share = (logits - logits.min()) / max(np.ptp(logits), 1e-9)
    return np.minimum(share * STRATA, STRATA - 1).astype(np.intp)


class StratifiedSample:
    """A fixed random order of the events within each stratum of each class.

    An event's place depends on its own recording and time, so the command line and the page draw
    the same sample, and a larger sample holds the smaller one.
    """

    def __init__(self, detections: Detections) -> None:
        events, self._classes = detections.events, len(detections.labels)
        by_label = np.argsort(events["label"], kind="stable")
        self._cells = events["label"].astype(np.intp) * STRATA
        for own in np.split(by_label, np.flatnonzero(np.diff(events["label"][by_label])) + 1):
            if len(own):
                self._cells[own] += _TURNS[strata_of(events["confidence"][own])]
        order = np.lexsort((_random_keys(detections), self._cells))
        is_class = np.array([label != UNKNOWN for label in detections.labels], bool)
        self._order = order[is_class[events["label"][order]]]

    def remaining(self, verdicts: Verdicts, size: int = SAMPLE_SIZE) -> Indices:
        """Return the positions of the events that bring each class up to `size` decisions.

        They come class by class, each from the stratum that has the fewest decisions so far.
        """
        is_usable = verdicts.decided & ~verdicts.trained_on
        done = np.bincount(self._cells[is_usable], minlength=self._classes * STRATA)
        waiting = self._order[~verdicts.decided[self._order]]
        cells = self._cells[waiting]
        rounds = np.arange(len(cells)) - _run_starts(cells) + done[cells]
        waiting, cells, rounds = (values[rounds < size] for values in (waiting, cells, rounds))
        order = np.lexsort((cells, rounds, cells // STRATA))
        labels = cells[order] // STRATA
        needed = size - done.reshape(-1, STRATA).sum(1)
        return waiting[order][np.arange(len(labels)) - _run_starts(labels) < needed[labels]]


def _run_starts(values: Indices) -> Indices:
    """For each of the sorted `values`, the position of the first that equals it."""
    sizes = np.bincount(values)
    return (sizes.cumsum() - sizes)[values]


def _random_keys(detections: Detections) -> NDArray[np.uint64]:
    """Hash each event's folder, file name and start with SplitMix64's finaliser."""
    names = ("/".join(Path(one.path).parts[-2:]) for one in detections.recordings)
    seeds = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint64)
    keys = seeds[detections.events["recording"]] << np.uint64(32)
    keys += np.rint(1000 * detections.events["start"]).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys
