"""The steps that `train` and `crossval` share before any model is fitted."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from earmark.datasets.audit import audit
from earmark.datasets.clips import ABSENT
from earmark.datasets.corpus import Corpus, read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.embeddings.spec import BackboneSpec, find_backbone
from earmark.errors import EarmarkError, UsageError
from earmark.estimators.base import Estimator
from earmark.estimators.ensemble import Ensemble
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.on_encoder import OnEncoder
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.messages import count, log
from earmark.models.catalogue import DEFAULT_MODEL, Effort
from earmark.models.registry import Model, check_settings, find_spec
from earmark.models.spec import ModelSpec

MAX_SEED = 2**32 - 1
Spec = ModelSpec | BackboneSpec


def chosen_specs(
    model: Model | Sequence[Model] | None,
    backbone: PathLike | Sequence[PathLike] | None,
    fine_tune: bool,
    effort: Effort,
) -> list[Spec]:
    """The default model if neither is given."""
    if effort not in get_args(Effort):
        raise UsageError(f"The effort is one of {', '.join(get_args(Effort))}, not '{effort}'.")
    if fine_tune and not backbone:
        raise UsageError("--fine-tune needs a --backbone.")
    specs: list[Spec] = [find_spec(one) for one in _several(model)]
    specs += [find_backbone(one, fine_tune) for one in _several(backbone)]
    if len({spec.name for spec in specs}) < len(specs):
        raise UsageError("Give each model and backbone a name of its own.")
    return [spec.at_effort(effort) for spec in specs or [find_spec(DEFAULT_MODEL)]]


def backbone_files(backbone: PathLike | None) -> list[Path]:
    """The model file that a backbone may name, directly or as a run folder."""
    path = Path(re.sub(r"(?i)(?<=\.onnx):[^:/]*$", "", os.fspath(backbone or "")))
    return [path, path / MODEL_FILE] if backbone else []


def _several(given: object) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def estimator_for(spec: Spec, **fields: Any) -> Estimator:
    if spec.with_network if isinstance(spec, BackboneSpec) else spec.members:
        return Ensemble(spec=spec, **fields)
    if isinstance(spec, BackboneSpec):
        return OnEncoder(spec=spec, **fields)
    return FromScratch(spec=spec, **fields)


def checked_changes(
    specs: Sequence[Spec],
    settings: Mapping[str, object] | None,
    epochs: int | None,
    seed: int,
    effort: Effort,
    options: DataOptions | None,
    device: str | None,
) -> dict[str, object]:
    """Return the changed settings, once each option is known to act on some model."""
    if not 0 <= seed <= MAX_SEED:
        raise UsageError(f"The seed must be from 0 to {MAX_SEED}.")
    if epochs is not None and "epochs" in (settings or {}):
        raise UsageError("Give the number of epochs once: with --epochs or with --set.")
    changes = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    # In a comparison, a setting applies to the models that have it.
    check_settings((name for spec in specs for name in spec.setting_names()), changes)
    for spec in specs:
        spec.check_values(changes)
    asked = {*changes, *(["--effort"] if effort != "normal" else [])}
    asked |= {"--band"} if options and options.band_hz else set()
    asked |= {"--device"} if device not in (None, "cpu") else set()
    for name in sorted(asked):
        takers = [spec for spec in specs if name not in changes or name in spec.setting_names()]
        reasons = [spec.ignored_options(changes).get(name) for spec in takers]
        if all(reasons):
            raise UsageError(f"{name} would have no effect: {reasons[0]}.")
    return changes


def training_corpus(data: Data, options: DataOptions | None) -> Corpus:
    corpus = read_corpus(data, options, for_training=True)
    if not corpus.labels or not (corpus.targets == ABSENT).any():
        found = f"only '{corpus.labels[0]}'" if corpus.labels else "no class"
        raise EarmarkError(
            f"The data holds {found}. Add another class, or a folder 'background' of other sounds."
        )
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
