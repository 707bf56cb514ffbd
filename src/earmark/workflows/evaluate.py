"""`evaluate`: score a saved model on labelled data."""

from dataclasses import replace
from typing import Any

import numpy as np

from earmark.data.clips import targets_of
from earmark.data.corpus import Corpus, read_corpus
from earmark.data.load import Data
from earmark.data.options import MAX_WINDOW_S, DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE, Classifier, load
from earmark.messages import count, log, some
from earmark.metrics.clips import Outcomes, score_clips
from earmark.workflows import run_folder
from earmark.workflows.run_folder import Run, RunFolder, csv_bytes
from earmark.workflows.scoring import PREDICTION_COLUMNS, answer_clips, prediction_rows


def evaluate(
    model: PathLike | Classifier,
    data: Data,
    out: PathLike | None = None,
    *,
    options: DataOptions | None = None,
    overwrite: bool = False,
) -> Run:
    """Score `model` on `data`, or on its test split if it has one; `out` saves the result.

    Clips that the model was fitted on, and others of their source, are left out.
    """
    folder = None if out is None else RunFolder(out, overwrite)
    if folder is not None and (folder.path / MODEL_FILE).exists():
        raise UsageError(f"{out} holds a model. Give the evaluation a folder of its own.")
    classifier = model if isinstance(model, Classifier) else load(model)
    info, options = classifier.info, options or DataOptions()
    window_s = options.window_s or min(info.window / info.sample_rate, MAX_WINDOW_S)
    corpus = read_corpus(data, replace(options, window_s=window_s), known=info.labels)
    chosen, left_out, failures = _choose(corpus, classifier)
    clips = [corpus.clips[index] for index in chosen]
    scores, answers = answer_clips(classifier.engine, clips).decided(
        info.calibration, info.multi_label
    )
    targets, groups = targets_of(clips, info.labels), corpus.groups.index[chosen]
    outcomes = Outcomes(targets, scores, answers, groups, np.zeros_like(groups))
    metrics: dict[str, Any] = {
        "model": info.name,
        **score_clips(outcomes, info.labels, info.multi_label, by_fold=False),
        "test_clips": len(clips),
        "multi_label": info.multi_label,
        "left_out": left_out,
        "failures": failures,
    }
    if folder is None:
        return Run(None, metrics)
    rows = prediction_rows(clips, [clip.fold or "" for clip in clips], outcomes, info.labels)
    return folder.write(metrics, {run_folder.PREDICTIONS: csv_bytes(rows, PREDICTION_COLUMNS)})


def _choose(corpus: Corpus, classifier: Classifier) -> tuple[np.ndarray, dict[str, int], list[str]]:
    """The clips that can be scored, how many cannot for each reason, and the files that failed."""
    info, digests, groups = classifier.info, classifier.engine.seen_digests, corpus.groups.index
    failures = list(corpus.failures)
    narrow = np.zeros(len(groups), bool)
    for index, (clip, fact) in enumerate(zip(corpus.clips, corpus.facts, strict=True)):
        try:
            classifier.check_band(str(clip.path), fact.sample_rate)
        except EarmarkError as error:
            narrow[index] = True
            failures.append(str(error))
    for failure in dict.fromkeys(failures):
        log.error(failure)
    seen = [not digests.isdisjoint((fact.digest, fact.file_digest)) for fact in corpus.facts]
    tested = np.array([clip.split == "test" for clip in corpus.clips])
    foreign = sorted(set(corpus.labels) - set(info.labels))
    if corpus.labels and len(foreign) == len(corpus.labels):
        raise EarmarkError(
            f"The data's classes ({some(foreign)}) are not the model's ({some(info.labels)}). "
            "Rename them with --classes model_name=data_name."
        )
    known = set(info.labels)
    reasons = {
        "outside the test split": ~tested & tested.any(),
        "the model was fitted on them or on their source": np.isin(groups, groups[seen]),
        # For a multi-label model these are fair tests: it should answer none of its classes.
        "not of the model's classes": np.array(
            [not info.multi_label and known.isdisjoint(clip.labels) for clip in corpus.clips]
        ),
        "too low a sample rate": narrow,
    }
    kept, left_out = np.ones(len(groups), bool), {}
    for reason, applies in reasons.items():
        if number := int((kept & applies).sum()):
            left_out[reason] = number
        kept &= ~applies
    if not kept.any():
        causes = "; ".join(f"{count(n, 'clip')}: {reason}" for reason, n in left_out.items())
        raise EarmarkError(
            f"No clip is left to score ({causes}). The held-out score of a training run is in "
            "its metrics.json."
        )
    return np.flatnonzero(kept), left_out, list(dict.fromkeys(failures))
