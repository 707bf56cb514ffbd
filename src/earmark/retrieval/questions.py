"""Which moments to ask the user about, so that the answers teach a query most."""

from itertools import chain

from earmark.retrieval.index import Index
from earmark.retrieval.query import Query
from earmark.retrieval.ranking import Moment, best_matches

_SHORTLIST = 1000
# Calls this close together are most likely one animal's, and more than a few teach little.
_SAME_BOUT_S, _QUESTIONS_A_BOUT = 30.0, 3


def next_questions(index: Index, query: Query, number: int, answered: int) -> list[Moment]:
    """Return `number` moments to ask about, after `answered` decisions on this class.

    Relevance sampling, which finds more examples, alternates with uncertainty sampling, which finds
    the boundary. Moments close in time to several that are known or listed come last.
    """
    (best,) = best_matches(index, [query], max(_SHORTLIST, number))
    doubtful = sorted(best, key=lambda moment: abs(moment.score - query.threshold))
    orders = (best, doubtful) if answered % 2 == 0 else (doubtful, best)
    asked, chosen = dict[int, list[float]](), list[Moment]()
    for recording, centre_s in (index.place(first) for first, _ in query.known):
        asked.setdefault(recording, []).append(centre_s)

    def is_fresh(moment: Moment) -> bool:
        near = sum(abs(moment.start - s) < _SAME_BOUT_S for s in asked.get(moment.recording, ()))
        return near < _QUESTIONS_A_BOUT and moment not in chosen

    fresh = [filter(is_fresh, order) for order in orders]
    while len(chosen) < number and (moment := next(fresh[len(chosen) % 2], None)):
        chosen.append(moment)
        asked.setdefault(moment.recording, []).append(moment.start)
    return list(dict.fromkeys(chain(chosen, best)))[:number]
