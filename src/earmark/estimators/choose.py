"""From the options of `train` or `crossval` to its data and estimators."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from earmark.datasets.audit import audit, require_two_classes
from earmark.datasets.corpus import Corpus, read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.embeddings.spec import BackboneSpec, find_backbone
from earmark.errors import UsageError
from earmark.estimators.ensemble import Ensemble
from earmark.estimators.estimator import Estimator
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.on_encoder import OnEncoder
from earmark.estimators.options import TrainOptions
from earmark.inference.classifier import MODEL_FILE
from earmark.messages import count, log
from earmark.models.catalogue import DEFAULT_MODEL
from earmark.models.registry import check_settings, find_spec
from earmark.models.spec import ModelSpec

Spec = ModelSpec | BackboneSpec
# Far from the neighbouring seeds that a comparison repeats itself with.
_MEMBER_SEED_STEP = 1_000_003


def chosen_specs(train: TrainOptions) -> list[Spec]:
    """Return the models and backbones that were asked for, or else the default.

    Raises:
        UsageError: A name is unknown, or an option would act on none of them.
    """
    specs: list[Spec] = [find_spec(one) for one in _several(train.model)]
    specs += [find_backbone(one, train.fine_tune) for one in _several(train.backbone)]
    if len({spec.name for spec in specs}) < len(specs):
        raise UsageError("Give each model and backbone a name of its own.")
    specs = [spec.at_effort(train.effort) for spec in specs or [find_spec(DEFAULT_MODEL)]]
    check_options_act(specs, train)
    return specs


def backbone_files(train: TrainOptions) -> list[Path]:
    """Return the model files that the backbone may name, directly or as a run folder."""
    names = (os.fspath(one) for one in _several(train.backbone))
    paths = [Path(re.sub(r"(?i)(?<=\.onnx):[^:/]*$", "", name)) for name in names]
    return paths + [path / MODEL_FILE for path in paths]


def _several(given: object) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def estimator_for(spec: Spec, corpus: Corpus, train: TrainOptions) -> Estimator:
    """Return the estimator that fits `spec` to `corpus`."""

    def member_options(number: int) -> TrainOptions:
        return replace(train, seed=(train.seed + number * _MEMBER_SEED_STEP) % 2**32)

    members: list[Estimator]
    if isinstance(spec, BackboneSpec):
        members = [OnEncoder(corpus, train, spec)]
        if not spec.with_network:
            return members[0]
        members.append(FromScratch(corpus, member_options(1), find_spec(DEFAULT_MODEL)))
        # The backbone is the more accurate of the two.
        return Ensemble(corpus, train, members, votes=(2, 1), shares_input=True)
    if not spec.members:
        return FromScratch(corpus, train, spec)
    members = [
        FromScratch(corpus, member_options(number), spec, variant)
        for number, variant in enumerate(spec.members)
    ]
    return Ensemble(corpus, train, members, votes=(1,) * len(members))


def check_options_act(specs: Sequence[Spec], train: TrainOptions) -> None:
    """Raise `UsageError` unless each setting and option is valid, and acts on one of `specs`."""
    changes = train.changes
    # In a comparison, a setting applies to the models that have it.
    check_settings((name for spec in specs for name in spec.setting_names()), changes)
    for spec in specs:
        spec.check_values(changes)
    asked = {*changes, *(["--effort"] if train.effort != "normal" else [])}
    asked |= {"--band"} if train.options and train.options.band_hz else set()
    asked |= {"--device"} if train.device not in (None, "cpu") else set()
    for name in sorted(asked):
        takers = [spec for spec in specs if name not in changes or name in spec.setting_names()]
        reasons = [spec.ignored_options(changes).get(name) for spec in takers]
        if all(reasons):
            raise UsageError(f"{name} would have no effect: {reasons[0]}.")


def training_corpus(data: Data, options: DataOptions | None) -> Corpus:
    """Read and describe the data, and refuse a set from which nothing can be learned."""
    corpus = read_corpus(data, options, for_training=True)
    require_two_classes(corpus)
    hours = sum(clip_stats.duration_s for clip_stats in corpus.stats) / 3600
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
