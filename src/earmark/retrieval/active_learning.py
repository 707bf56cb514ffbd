"""Which moments to ask the user about, so that the answers teach a query most."""

from itertools import chain

import numpy as np

from earmark.audio.decode import Samples
from earmark.retrieval.index import Index
from earmark.retrieval.query import Query
from earmark.retrieval.ranking import Moment, best_matches
from earmark.retrieval.rows import Rows

_SHORTLIST = 1000
_SALIENCE_WEIGHT = 0.7  # In deviations of the score, for each deviation of the salience.
# Calls this close together are most likely one animal's, and more than a few teach little.
_SAME_BOUT_S, _QUESTIONS_PER_BOUT = 30.0, 3


def next_questions(index: Index, query: Query, number: int, answered: int) -> list[Moment]:
    """Return `number` moments to ask about, after `answered` decisions on this class.

    Relevance sampling, which finds more examples, alternates with uncertainty sampling, which finds
    the boundary. Both prefer salient moments, which lie far from the recordings' usual sound, since
    a faint call mostly teaches its background. Those close in time to several others come last.
    """
    (best,) = best_matches(index, [query], max(_SHORTLIST, number))
    scores, rows = np.array([one.score for one in best]), np.array([one.row for one in best])
    salience, usual = _salience(index.rows.take(rows)), _salience(index.sample)
    bonus = _SALIENCE_WEIGHT * query.deviation * salience / (usual.std() + 1e-3)
    merits = (scores, -np.abs(scores - query.threshold))[:: -1 if answered % 2 else 1]
    orders = [[best[n] for n in np.argsort(-merit - bonus).tolist()] for merit in merits]
    asked, chosen = dict[int, list[float]](), list[Moment]()
    for recording, centre_s in (index.place(first) for first, _ in query.known):
        asked.setdefault(recording, []).append(centre_s)

    def is_fresh(moment: Moment) -> bool:
        near = sum(abs(moment.start - s) < _SAME_BOUT_S for s in asked.get(moment.recording, ()))
        return near < _QUESTIONS_PER_BOUT and moment not in chosen

    fresh = [filter(is_fresh, order) for order in orders]
    while len(chosen) < number and (moment := next(fresh[len(chosen) % 2], None)):
        chosen.append(moment)
        asked.setdefault(moment.recording, []).append(moment.start)
    return list(dict.fromkeys(chain(chosen, best)))[:number]


def _salience(rows: Rows) -> Samples:
    return np.log(rows["length"] ** 2 + rows["dropped"])
