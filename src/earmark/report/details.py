"""What `report.html` shows about a model's held-out answers."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from earmark.audio.convert import Mixer
from earmark.audio.decode import Recording, Samples
from earmark.datasets.audit import audit
from earmark.datasets.clips import MASKED, PRESENT, Clip, strata_of
from earmark.datasets.corpus import Corpus
from earmark.datasets.reading import visit_clips
from earmark.datasets.spectrum import class_band
from earmark.evaluation.clip_metrics import ClipPredictions, reliability
from earmark.evaluation.cross_validation import Evaluation
from earmark.evaluation.held_out import HeldOutScores
from earmark.report import media
from earmark.report.page import MAX_MATRIX_CLASSES, Example, Matrix, ReportDetails, render

_NONE = "(none)"
_EXAMPLES, _EXAMPLES_PER_CONFUSION = 9, 2  # The most clips in a list, and for one pair of classes.
_CONFIDENT = 0.9  # A mistake with this confidence suggests a wrong label.
_LONGEST_S, _LONGEST_SLOWED_S = 10.0, 1.5  # An excerpt's length, for audible sound and ultrasound.
_MARGIN_S = 0.5  # The most audio that is shown on either side of a false alarm.
_COLUMNS = 320  # The width of a spectrogram, in pixels.
_MAX_ROWS, _HARDEST_SOURCES = 500, 12  # The most rows in a breakdown, and in that by source.
_SMALLEST_GROUP = 5  # A source with fewer clips gets no row.


def render_report(
    metrics: Mapping[str, Any],
    corpus: Corpus,
    scored: Evaluation,
    partitions: Iterable[HeldOutScores],
    with_audio: bool,
) -> bytes:
    """Return the content of `report.html` for one model.

    Args:
        metrics: What `metrics.json` holds.
        corpus: The clips, for the audit and the examples.
        scored: The held-out predictions.
        partitions: The source of the loss curves.
        with_audio: Whether to embed the audio of the examples.
    """
    losses = {
        f"Partition {number}": held.losses
        for number, held in enumerate(partitions, 1)
        if held.losses
    }
    findings = audit(corpus, without_folders=True)
    band = class_band(np.stack([stats.spectrum for stats in corpus.stats]))
    slowed = media.is_ultrasound(band.core_hz)
    top_hz = corpus.dataset.band_hz[1] if corpus.dataset.band_hz else max(band.top_hz, 4000)
    shown = functools.partial(_examples, top_hz=top_hz, slowed=slowed, with_audio=with_audio)
    examples = {"Worst false alarms": shown(*_false_alarms(metrics, corpus, scored))}
    if (outcomes := scored.outcomes) is None:
        details = ReportDetails(
            losses=losses, findings=findings, examples=examples, is_slowed=slowed
        )
        return render(metrics, details)
    labels, clips = [*metrics["classes"], _NONE], [corpus.clips[index] for index in scored.clips]
    best, confidences = outcomes.best, _confidences(outcomes).tolist()
    for title, rows in _mistakes(outcomes, scored.clips).items():
        answers = [(labels[best[row]], confidences[row]) for row in rows]
        examples[title] = shown([clips[row] for row in rows], answers)
    details = ReportDetails(
        # A clip with several labels or answers has no one cell.
        None if metrics["multi_label"] else _confusion_matrix(outcomes, labels),
        losses,
        _reliability(outcomes, metrics["multi_label"]),
        _breakdowns(clips, [str(row["fold"]) for row in scored.rows], outcomes),
        findings,
        examples,
        is_slowed=slowed,
    )
    return render(metrics, details)


def _confusion_matrix(outcomes: ClipPredictions, labels: Sequence[str]) -> Matrix:
    size = len(labels)
    answers, truth = outcomes.best % size, strata_of(outcomes.targets)
    involved = np.concatenate([truth, answers])
    errors = np.bincount(involved, np.tile(truth != answers, 2), size)
    used = np.unique(involved)
    shown = np.sort(used[np.argsort(-errors[used], kind="stable")[:MAX_MATRIX_CLASSES]])
    counts = (truth == shown[:, None]).astype(float) @ (answers[:, None] == shown)
    totals = np.bincount(truth, minlength=size)[shown]
    return Matrix([labels[n] for n in shown], counts.astype(int), totals, len(shown) == len(used))


def _reliability(outcomes: ClipPredictions, multi_label: bool) -> list[list[float]]:
    confidences, hits = outcomes.scores.max(1), outcomes.hits
    if multi_label:
        best = outcomes.targets[np.arange(len(hits)), outcomes.scores.argmax(1)]
        confidences, hits = confidences[best != MASKED], 1.0 * (best[best != MASKED] == PRESENT)
    return reliability(confidences, hits).tolist() if len(hits) else []


def _breakdowns(
    clips: Sequence[Clip], folds: Sequence[str], outcomes: ClipPredictions
) -> dict[str, list[tuple[str, int, float]]]:
    names: dict[int, str] = {}
    sources = [
        names.setdefault(group, PureWindowsPath(clip.group or clip.path).name)
        for clip, group in zip(clips, outcomes.groups, strict=True)
    ]
    keys = {"Device or site": [c.device for c in clips], "Fold": folds, "Source": sources}
    tables = {}
    for title, values in keys.items():
        hits = defaultdict(list)
        for value, hit in zip(values, outcomes.hits, strict=True):
            hits[value].append(hit)
        least = _SMALLEST_GROUP if values is sources else 1
        rows = [
            (key, len(own), float(np.mean(own)))
            for key, own in hits.items()
            if key and len(own) >= least
        ]
        rows = rows if values is folds else sorted(rows, key=lambda row: row[2])
        if len(rows) > (most := _HARDEST_SOURCES if values is sources else _MAX_ROWS):
            tables[f"{title} (the worst {most} of {len(rows)})"] = rows[:most]
        elif len(rows) > 1:
            tables[title] = rows
    return tables


def _mistakes(outcomes: ClipPredictions, clips: np.ndarray) -> dict[str, list[int]]:
    """Pick the most confident errors, with only a few for each pair of confused classes."""
    truth, best = strata_of(outcomes.targets), outcomes.best
    wrong = np.flatnonzero(outcomes.hits == 0)
    wrong = wrong[np.unique(clips[wrong], return_index=True)[1]]
    confidence = _confidences(outcomes)
    lists: dict[str, list[int]] = {"Likely wrong labels": [], "Worst mistakes": []}
    confusions: Counter[tuple[int, int]] = Counter()
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")].tolist():
        likely_mislabelled, worst = lists.values()
        chosen = (
            likely_mislabelled
            if confidence[row] >= _CONFIDENT and len(likely_mislabelled) < _EXAMPLES
            else worst
        )
        confusions[truth[row], best[row]] += 1
        few_classes = outcomes.targets.shape[1] ** 2 < _EXAMPLES
        if len(chosen) < _EXAMPLES and (
            few_classes or confusions[truth[row], best[row]] <= _EXAMPLES_PER_CONFUSION
        ):
            chosen.append(row)
    return lists


def _confidences(outcomes: ClipPredictions) -> np.ndarray:
    return np.where(outcomes.best >= 0, outcomes.scores.max(1), 1 - outcomes.scores.max(1))


def _false_alarms(
    metrics: Mapping[str, Any], corpus: Corpus, scored: Evaluation
) -> tuple[list[Clip], list[tuple[str, float]]]:
    """Return each as a clip with the labels that are really there, and its class and confidence."""
    recordings, clips, answers = list(corpus.dataset.annotated.items()), [], []
    for number, start_s, end_s, column, confidence in scored.false_alarms[:_EXAMPLES].tolist():
        path, boxes = recordings[int(number)]
        there = (box for box in boxes if box.start_s < end_s and (box.end_s or 0) > start_s)
        labels = tuple(sorted({label for box in there for label in box.labels}))
        margin_s = min(4 * (end_s - start_s), _MARGIN_S)
        clips.append(Clip(path, labels, None, max(start_s - margin_s, 0), end_s + margin_s))
        answers.append((list(metrics["events"]["classes"])[int(column)], confidence))
    return clips, answers


def _examples(
    clips: Sequence[Clip],
    answers: Sequence[tuple[str, float]],
    top_hz: float,
    slowed: bool,
    with_audio: bool,
) -> list[Example]:
    def example(index: int, recording: Recording, blocks: Iterator[Samples]) -> Example:
        clip, rate = clips[index], recording.sample_rate
        mono = _loudest_excerpt(blocks, round(rate * (_LONGEST_SLOWED_S if slowed else _LONGEST_S)))
        # Without its folders, which may say more about the user than a colleague should read.
        name = clip.path.name + ("" if clip.is_whole_file else f" at {clip.start_s:.1f} s")
        return Example(
            name,
            ", ".join(clip.labels) or _NONE,
            *answers[index],
            media.png(media.spectrogram_db(mono, rate, top_hz, _COLUMNS)),
            media.playable(mono, rate, slowed, "MP3") if with_audio else None,
        )

    return [one for one in visit_clips(clips, example, "Reporting") if isinstance(one, Example)]


def _loudest_excerpt(blocks: Iterable[Samples], samples: int) -> Samples:
    loudest = recent = np.zeros(0, np.float32)
    mixer = Mixer()
    for block in blocks:
        recent = np.concatenate([recent[-samples:], mixer.push(block)[:, 0]])
        start = np.clip(np.abs(recent).argmax() - samples // 2, 0, max(len(recent) - samples, 0))
        if np.abs(recent).max() >= np.abs(loudest).max(initial=0):
            loudest = recent[start : start + samples]
    return loudest
