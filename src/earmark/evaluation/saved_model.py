"""Scoring a saved model on labelled clips, and telling which of them it has seen."""

from dataclasses import replace

import numpy as np

from earmark.datasets.clips import Indices, targets_of
from earmark.datasets.corpus import Corpus, read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import MAX_WINDOW_S, DataOptions
from earmark.datasets.seen import find_seen
from earmark.errors import EarmarkError, UsageError
from earmark.evaluation.clip_metrics import ClipPredictions, score_clips
from earmark.evaluation.clip_scoring import logits_of_clips, prediction_rows
from earmark.evaluation.cross_validation import NO_SCORE, Evaluation
from earmark.inference.classifier import Classifier
from earmark.messages import some


def corpus_for(classifier: Classifier, data: Data, options: DataOptions | None) -> Corpus:
    """Read labelled data with the model's window and the spelling of its classes."""
    info, options = classifier.info, options or DataOptions()
    if options.band_hz is not None:
        raise UsageError("A saved model keeps the band that it was trained on. Leave out --band.")
    window_s = options.window_s or min(info.window / info.sample_rate, MAX_WINDOW_S)
    corpus = read_corpus(data, replace(options, window_s=window_s), known=info.labels)
    if corpus.labels and set(corpus.labels).isdisjoint(info.labels):
        raise EarmarkError(
            f"The data's classes ({some(corpus.labels)}) are not the model's "
            f"({some(info.labels)}). Rename them with --classes model_name=data_name."
        )
    return corpus


def score_model(classifier: Classifier, corpus: Corpus, chosen: Indices) -> Evaluation:
    """Score the `chosen` clips."""
    if not len(chosen):
        return Evaluation(dict(NO_SCORE), [], None)
    info, clips = classifier.info, [corpus.clips[index] for index in chosen]
    answers = logits_of_clips(classifier.session, clips).decided(info.calibration, info.multi_label)
    targets, groups = targets_of(clips, info.labels), corpus.groups.index[chosen]
    outcomes = ClipPredictions(targets, *answers, groups, np.zeros_like(groups))
    metrics = score_clips(outcomes, info.labels, info.multi_label, by_fold=False)
    rows = prediction_rows(clips, [clip.fold or "" for clip in clips], outcomes, info.labels)
    return Evaluation({**metrics, "test_clips": len(clips)}, rows, outcomes, chosen)


def has_model_class(classifier: Classifier, corpus: Corpus) -> np.ndarray:
    """Mark the clips that can be scored: all for a multi-label model, which may answer none."""
    known, any_will_do = set(classifier.labels), classifier.info.multi_label
    return np.array([any_will_do or not known.isdisjoint(clip.labels) for clip in corpus.clips])


def seen_clips(classifier: Classifier, corpus: Corpus) -> np.ndarray:
    """Mark the clips whose audio, or whose group, the model was fitted or calibrated on."""
    groups = corpus.groups.index
    return np.isin(groups, groups[find_seen(classifier.session.metadata, corpus.stats)])
