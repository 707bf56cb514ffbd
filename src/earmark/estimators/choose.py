"""From the options of `train` or `crossval` to its data and estimators."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from earmark import distributed
from earmark.datasets.audit import audit, require_two_classes
from earmark.datasets.corpus import Corpus, read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.detectors.spec import SPEC as DETECTOR_SPEC
from earmark.detectors.spec import DetectorSpec
from earmark.embeddings.spec import BackboneSpec, StepEncoderSpec, find_backbone
from earmark.errors import UsageError
from earmark.estimators.auto import AutoEstimator
from earmark.estimators.ensemble import Ensemble, member_options, networks_for
from earmark.estimators.estimator import Estimator
from earmark.estimators.event_detector import EventDetector, needs_detector
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.linear_probe import LinearProbe
from earmark.estimators.options import TrainOptions
from earmark.inference.classifier import MODEL_FILE
from earmark.messages import count, duration, log
from earmark.models.catalogue import BACKBONES, BASE, COMPACT, DETECTOR
from earmark.models.registry import check_settings, find_spec
from earmark.models.spec import AudioStats, ModelSpec

Spec = ModelSpec | BackboneSpec | StepEncoderSpec
_PRETRAINED: dict[str, Spec] = {BASE: StepEncoderSpec(BASE), DETECTOR: DETECTOR_SPEC}


def chosen_specs(train: TrainOptions) -> list[Spec]:
    """Return the models and backbones that were asked for, or else the default.

    Raises:
        UsageError: A name is unknown, or an option would act on none of them.
    """
    specs: list[Spec] = [
        _PRETRAINED.get(str(one).casefold()) or find_spec(one) for one in _several(train.model)
    ]
    specs += [find_backbone(one, train.fine_tune) for one in _several(train.backbone)]
    if len({spec.name for spec in specs}) < len(specs):
        raise UsageError("Give each model and backbone a name of its own.")
    specs = [spec.at_effort(train.effort) for spec in specs or [_default_spec(train)]]
    check_options_apply(specs, train)
    return specs


def _default_spec(train: TrainOptions) -> Spec:
    """Return the built-in encoder, unless an option is one that only a network has."""
    encoder = StepEncoderSpec(BASE, effort=train.effort, is_default=True)
    if train.changes.keys() & encoder.setting_names():
        return replace(encoder, is_default=False)
    return find_spec(COMPACT) if _network_options(train) else encoder


def _network_options(train: TrainOptions) -> list[str]:
    ignored = StepEncoderSpec(BASE, effort=train.effort).ignored_options({})
    asked = [*train.changes, *sorted(_given_options(train) & ignored.keys())]
    return asked + ["torchrun"] * (distributed.size() > 1)


def resolve_default(specs: list[Spec], corpus: Corpus, train: TrainOptions) -> list[Spec]:
    """Return the `specs` of `chosen_specs`, or the detector if `corpus` calls for that default."""
    if train.model or train.backbone:
        return specs
    takes_options = train.changes.keys() <= set(DETECTOR_SPEC.setting_names())
    if needs_detector(corpus) and takes_options and distributed.size() == 1:
        log.info(f"The labels describe recordings with events in them, so this trains {DETECTOR}.")
        return [DETECTOR_SPEC.at_effort(train.effort)]
    if specs[0].name == COMPACT:
        option = _network_options(train)[0]
        log.info(f"Training {COMPACT} from scratch, as {option} does not apply to {BASE}.")
    return specs


def _given_options(train: TrainOptions) -> set[str]:
    given = {
        "--effort": train.effort != "normal",
        "--band": train.options and train.options.band_hz,
        "--device": train.device not in (None, "cpu"),
    }
    return {name for name, is_given in given.items() if is_given}


def default_settings(name: str) -> list[tuple[str, object, str]]:
    """Return each setting of the model or backbone `name`, its default, and what it is part of."""
    is_backbone = name.casefold() in BACKBONES
    (spec,) = chosen_specs(TrainOptions(backbone=name) if is_backbone else TrainOptions(model=name))
    if isinstance(spec, ModelSpec):
        parts = spec.config(AudioStats(window_s=10.0), {}).as_dict()
        del parts["name"]
    else:
        parts = {"head": vars(spec.defaults)}
    return [
        (key, value, part.replace("_", " "))
        for part, settings in parts.items()
        for key, value in settings.items()
        if key in spec.setting_names()
    ]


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
    if isinstance(spec, DetectorSpec):
        if not corpus.multi_label:
            raise UsageError(
                f"{DETECTOR} needs annotated recordings, lists of labels, or a class 'background'."
            )
        if distributed.size() > 1:
            raise UsageError(f"{DETECTOR} trains in one process. Leave out torchrun.")
        return EventDetector(corpus, train, spec)
    require_two_classes(corpus, by_steps=False)
    if isinstance(spec, StepEncoderSpec):
        return AutoEstimator(corpus, train, spec)
    if isinstance(spec, ModelSpec):
        return networks_for(spec, corpus, train)
    backbone = LinearProbe(corpus, train, spec)
    if not spec.ensemble_with_compact:
        return backbone
    network = FromScratch(corpus, member_options(train, 1), find_spec(COMPACT))
    # The backbone is the more accurate of the two.
    return Ensemble(corpus, train, [backbone, network], votes=(2, 1), shares_input=True)


def check_options_apply(specs: Sequence[Spec], train: TrainOptions) -> None:
    """Raise `UsageError` unless each setting and option is valid, and acts on one of `specs`."""
    changes = train.changes
    # In a comparison, a setting applies to the models that have it.
    check_settings((name for spec in specs for name in spec.setting_names()), changes)
    for spec in specs:
        spec.check_values(changes)
    for name in sorted({*changes, *_given_options(train)}):
        takers = [spec for spec in specs if name not in changes or name in spec.setting_names()]
        reasons = [spec.ignored_options(changes).get(name) for spec in takers]
        if all(reasons):
            raise UsageError(f"{name} would have no effect: {reasons[0]}.")


def training_corpus(data: Data, options: DataOptions | None) -> Corpus:
    """Read and describe the data, and refuse a set from which nothing can be learned."""
    corpus = read_corpus(data, options, for_training=True)
    require_two_classes(corpus)
    hours = sum(clip_stats.duration_s for clip_stats in corpus.stats) / 3600
    length = duration(hours)
    kind = ", each judged on its own" if corpus.multi_label else ""
    log.info(
        f"{count(len(corpus.clips), 'clip')}, {length}, {count(len(corpus.labels), 'class')}{kind}."
    )
    log.info(f"Sources: {corpus.groups.description}.")
    for finding in audit(corpus):
        if finding.serious:
            log.warning(str(finding))
    return corpus
