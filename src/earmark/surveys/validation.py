"""Each class's threshold, from reviewed detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from earmark.errors import UsageError
from earmark.inference.model_info import UNKNOWN
from earmark.messages import count, some
from earmark.report.text import table
from earmark.surveys.detections import Mask
from earmark.surveys.logistic import MAX_SCORE, Floats, fit_logistic
from earmark.surveys.sampling import STRATA, strata_of
from earmark.surveys.thresholds import UNREACHED, Thresholds
from earmark.surveys.verdicts import Verdicts

MIN_DECISIONS = 10
COLUMNS = (
    *("label", "threshold", "threshold_low", "threshold_high"),
    *("precision", "precision_low", "precision_high", "detections", "kept", "reviewed", "correct"),
    *("intercept", "slope", "target", "model", "note"),
)
Estimate = tuple[float, float, float]


@dataclass(frozen=True)
class Target:
    """What a threshold must achieve.

    Attributes:
        value: From 0 to 1.
        is_probability: Whether each detection that is kept must be correct with this probability.
            Otherwise this share of them all must be, which is their precision.
    """

    value: float = 0.9
    is_probability: bool = False

    @classmethod
    def of(cls, precision: float | None, probability: float | None) -> Target:
        """Return the one that is given, or the default. Raises `UsageError` for wrong values."""
        if precision is not None and probability is not None:
            raise UsageError("Give a precision or a probability, not both.")
        value = probability if precision is None else precision
        if value is not None and not 0 < value < 1:
            raise UsageError(f"A target lies between 0 and 1, such as 0.9, not {value:g}.")
        return cls() if value is None else cls(value, precision is None)

    def __str__(self) -> str:
        return f"{'probability' if self.is_probability else 'precision'} {self.value:g}"


@dataclass(frozen=True)
class Curves:
    """A class's fitted curve, at each score that could be its threshold.

    Attributes:
        intercept: Of the logistic regression on the logit of the score.
        slope: Of the same.
        scores: `(scores,)`, rising.
        probability: `(3, scores)`: the chance that a detection with the score is correct, and the
            two ends of its 95% interval.
        precision: The same for the mean chance of the detections with at least the score.
    """

    intercept: float
    slope: float
    scores: Floats
    probability: Floats
    precision: Floats


@dataclass(frozen=True)
class ClassValidation:
    """The validation of one class.

    Attributes:
        label: The class.
        detections: How many it has.
        scores: The confidence of each that was reviewed.
        correct: Whether each of those was correct.
        note: Why it has no threshold, if so.
        curves: The fit, or `None` if the decisions do not suffice for one.
        threshold: The estimate, and the two ends of its 95% interval. A value of 1 means that no
            score reaches the target.
        precision: The same for the precision of the detections that the threshold keeps.
        kept: How many those are.
    """

    label: str
    detections: int
    scores: Floats = field(repr=False)
    correct: Mask = field(repr=False)
    note: str = ""
    curves: Curves | None = field(default=None, repr=False)
    threshold: Estimate | None = None
    precision: Estimate | None = None
    kept: int | None = None


@dataclass(frozen=True)
class Validation:
    """The result of `earmark.validate`. Printing it gives a table.

    It can be passed as `thresholds` to `earmark.detect` and `earmark.summarize`.

    Attributes:
        classes: The result for each class that has detections, by its name.
        target: What the thresholds achieve.
        model: Identifies the model that they hold for, if that is known.
        notes: What a reader of the result should know.
    """

    classes: dict[str, ClassValidation]
    target: Target
    model: str
    notes: Sequence[str]

    @property
    def thresholds(self) -> Thresholds:
        """The threshold of each class that has one."""
        found = {name: one.threshold[0] for name, one in self.classes.items() if one.threshold}
        return Thresholds(found, self.model)

    def rows(self) -> list[dict[str, object]]:
        """Return the rows of `thresholds.csv`, with `None` for what is not known."""
        rows = []
        for one in self.classes.values():
            curve = (one.curves.intercept, one.curves.slope) if one.curves else (None, None)
            cells = (
                *(one.label, *(one.threshold or [None] * 3), *(one.precision or [None] * 3)),
                *(one.detections, one.kept, len(one.correct), int(one.correct.sum())),
                *(*curve, str(self.target), self.model, one.note),
            )
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
        return rows

    def shown_rows(self) -> list[list[str]]:
        """Return a header and a row for each class, as text for people to read."""
        rows = [["class", "threshold (95%)", "precision (95%)", "kept", "correct"]]
        for one in self.classes.values():
            kept = "" if one.kept is None else f"{one.kept} of {one.detections}"
            correct = f"{one.correct.sum()} of {len(one.correct)}"
            threshold = _shown(one.threshold, _score) or one.note
            rows.append([one.label, threshold, _shown(one.precision, _percent), kept, correct])
        return rows

    def __str__(self) -> str:
        return table(self.shown_rows(), left=3)


def validate_classes(verdicts: Verdicts, target: Target) -> Validation:
    """Fit a curve and find a threshold for each class.

    Decisions that the model was trained on are left out, since it would be right on them too often.
    """
    detections = verdicts.detections
    events, classes = detections.events, {}
    is_usable = verdicts.decided & ~verdicts.trained_on
    for number in np.flatnonzero(np.bincount(events["label"])).tolist():
        if (label := detections.labels[number]) != UNKNOWN:
            own = np.flatnonzero(events["label"] == number)
            scores, correct = events["confidence"][own], verdicts.correct[own]
            classes[label] = _validate(label, scores, is_usable[own], correct, target)
    notes = []
    if left_out := int(verdicts.trained_on.sum()):
        notes.append(
            f"Left out {count(left_out, 'reviewed detection')}, as the model was trained on those "
            "decisions."
        )
    if waiting := [
        name
        for name, one in classes.items()
        if not one.curves and len(one.correct) < one.detections
    ]:
        notes.append(f"Review more detections of {some(waiting)} to get a threshold.")
    if failed := [name for name, one in classes.items() if one.kept == 0]:
        notes.append(f"No threshold reaches {target} for {some(failed)}.")
    return Validation(classes, target, detections.source.model, notes)


def _validate(
    label: str, scores: Floats, is_reviewed: Mask, is_correct: Mask, target: Target
) -> ClassValidation:
    strata, correct = strata_of(scores), is_correct[is_reviewed]
    known = (label, len(scores), scores[is_reviewed], correct)
    if len(correct) < MIN_DECISIONS:
        lacking = "reviewed" if len(scores) >= MIN_DECISIONS else "detections"
        return ClassValidation(*known, f"under {MIN_DECISIONS} {lacking}")
    if strata[is_reviewed].max() < min(STRATA // 2, int(strata.max())):
        return ClassValidation(*known, "no high scores reviewed")
    fit = fit_logistic(scores[is_reviewed], correct)
    # The curve is not trusted below the strata that were reviewed.
    trusted = scores[strata >= strata[is_reviewed].min()].clip(1 - MAX_SCORE, MAX_SCORE)
    candidates, sizes = np.unique(np.floor(trusted * 1e4 + 1e-6) / 1e4, return_counts=True)
    chance, kept = fit.probabilities(candidates)[:, ::-1], sizes[::-1].cumsum()[::-1]
    precision = (chance * sizes[::-1]).cumsum(1)[:, ::-1] / kept
    achieved = np.minimum.accumulate(chance, 1)[:, ::-1] if target.is_probability else precision
    reaches = achieved >= target.value
    threshold = _estimate(np.where(reaches.any(1), candidates[reaches.argmax(1)], UNREACHED))
    intercept, slope = fit.coefficients[0].round(4).tolist()
    curves = Curves(intercept, slope, candidates, _band(chance[:, ::-1]), _band(precision))
    if not reaches[0].any():
        return ClassValidation(*known, "target not reached", curves, threshold, None, 0)
    first = reaches[0].argmax()
    return ClassValidation(
        *known, "", curves, threshold, _estimate(precision[:, first]), int(kept[first])
    )


def _band(by_curve: Floats) -> Floats:
    """The estimate and its interval, from a quantity's value under each curve of a fit."""
    return np.array([by_curve[0], by_curve.min(0), by_curve.max(0)])


def _estimate(by_curve: Floats) -> Estimate:
    value, low, high = _band(by_curve).round(4).tolist()
    return value, low, high


def _shown(estimate: Estimate | None, form: Callable[[float], str]) -> str:
    return "{} ({} to {})".format(*map(form, estimate)) if estimate else ""


def _score(value: float) -> str:
    return "none" if value == UNREACHED else f"{value:.4f}"


def _percent(share: float) -> str:
    return f"{share:.0%}"
