"""The steps that `train` and `crossval` share before any model is fitted."""

from collections.abc import Mapping, Sequence

from earmark.data.audit import audit
from earmark.data.clips import ABSENT
from earmark.data.corpus import Corpus, read_corpus
from earmark.data.load import Data
from earmark.data.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, log
from earmark.models.registry import check_settings
from earmark.models.spec import ModelSpec

MAX_SEED = 2**32 - 1


def checked_changes(
    specs: Sequence[ModelSpec], settings: Mapping[str, object] | None, epochs: int | None, seed: int
) -> dict[str, object]:
    if not 0 <= seed <= MAX_SEED:
        raise UsageError(f"The seed must be from 0 to {MAX_SEED}.")
    changes = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    check_settings(specs, changes)
    for spec in specs:
        spec.check_values(changes)
    return changes


def training_corpus(data: Data, options: DataOptions | None) -> Corpus:
    corpus = read_corpus(data, options)
    if not corpus.labels or not (corpus.targets == ABSENT).any():
        found = f"only '{corpus.labels[0]}'" if corpus.labels else "no class"
        raise EarmarkError(
            f"The data holds {found}. Add another class, or a folder 'background' of other sounds."
        )
    hours = sum(fact.duration_s for fact in corpus.facts) / 3600
    length = f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
    kind = ", each judged on its own" if corpus.multi_label else ""
    log.info(
        f"{count(len(corpus.clips), 'clip')}, {length}, {count(len(corpus.labels), 'class')}{kind}."
    )
    log.info(f"Sources: {corpus.groups.description}.")
    for finding in audit(corpus):
        if finding.serious:
            log.warning(str(finding))
    return corpus
