"""What a `model.onnx` says about itself. Inference reads this, and never a model's name."""

import json
import math
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.errors import EarmarkError

FORMAT_VERSION = 2
INFO_KEY = "earmark"
AUDIO, LOGITS, EMBEDDING = "audio", "logits", "embedding"
WINDOW_LOGITS, STEP_LOGITS = "window_logits", "step_logits"
BAND_LOGITS, ROUTING, ACTIVATIONS = "band_logits", "routing", "activations"
UNKNOWN = "unknown"

Floats = NDArray[np.floating]


def sigmoid(logits: Floats) -> Floats:
    """Return the probabilities of `logits`, in float64."""
    return 1 / (1 + np.exp(-logits.clip(-700), dtype=np.float64))


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling of logits, and the thresholds that go with it.

    Attributes:
        temperature: The logits are divided by it.
        thresholds: The probability that each class needs. Empty means the default for all.
        event_thresholds: The same for opening an event, on the scores of `ScoreTrack`.
        exponent: For a single-label model, the margin of the best logit over their mean is first
            raised to this power, which makes the temperature depend on the input.
    """

    temperature: float = 1.0
    thresholds: tuple[float, ...] = ()
    event_thresholds: tuple[float, ...] = ()
    exponent: float = 1.0
    MIN_MARGIN = 1e-6

    def probabilities(self, logits: Floats, multi_label: bool) -> Floats:
        """Return the sigmoid or softmax of scaled logits `(..., classes)`."""
        scaled = logits.astype(np.float64) / self.temperature
        if multi_label:
            return sigmoid(scaled)
        margin = logits.max(-1, keepdims=True) - logits.mean(-1, keepdims=True)
        scaled *= np.maximum(margin, self.MIN_MARGIN) ** (self.exponent - 1)
        total = np.logaddexp.reduce(scaled, axis=-1, keepdims=True)
        probabilities: Floats = np.exp(scaled - total)
        return probabilities

    def passes(self, probabilities: Floats, multi_label: bool) -> NDArray[np.bool_]:
        """Return where probabilities `(..., classes)` reach their thresholds."""
        return probabilities >= self.clip_thresholds(multi_label)

    def clip_thresholds(self, multi_label: bool) -> Floats:
        """Return each class's threshold, or the one default for all."""
        return np.array(self.thresholds or (0.5 if multi_label else 0.0,))


@dataclass(frozen=True)
class ModelInfo:
    """The metadata of a model file. Lengths are in samples at `sample_rate`."""

    name: str
    labels: tuple[str, ...]
    multi_label: bool
    sample_rate: int
    channels: int
    window: int
    hop: int
    """The step between `window_logits`, where the model has that output."""
    context: int
    """How far beyond a window the `window_logits` reach, on each side."""
    needed_hz: float
    """Audio whose band ends below this misses the main sound of some class."""
    silence_peak: float
    """A window with a lower peak is far quieter than any clip that the model learned from."""
    scenes: bool = False
    """Whether its classes are places or states, of which one holds at any time."""
    favours_prominent: bool = False
    """Whether it was shown no background, so that events should stand out from the recent past."""
    lookahead: int = 0
    """How far the `window_logits` reach after a window, if less than `context`. Otherwise 0."""
    padding: int = 0
    """How much silence a short clip needs after it, if the model takes less than a window."""
    steps_per_hop: int = 1
    """How many `step_logits` there are for each hop."""
    merge_gap_s: float | None = None
    """Events of a class that are closer than this are one. By default, three steps."""
    calibration: Calibration = Calibration()
    credit: str = ""
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        """Return the text that the file stores."""
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str, source: str) -> ModelInfo:
        """Parse the metadata of the file `source`. Damaged or newer text raises `EarmarkError`."""
        try:
            fields = json.loads(text)
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise EarmarkError(
                    f"{source}: has format version {version}, newer than this earmark's "
                    f"{FORMAT_VERSION}. Upgrade earmark."
                )
            stored = fields.pop("calibration")
            lists = {
                key: tuple(map(float, stored[key])) for key in ("thresholds", "event_thresholds")
            }
            calibration = Calibration(**stored | lists)
            info = cls(**{**fields, "labels": tuple(fields["labels"])}, calibration=calibration)
            sizes = (
                info.sample_rate,
                info.channels,
                info.window,
                info.hop,
                info.steps_per_hop,
                calibration.temperature,
                calibration.exponent,
            )
            if (
                not all(0 < size < math.inf for size in sizes)
                or min(info.context, info.lookahead, info.padding) < 0
            ):
                raise ValueError("a size is not positive")
            if any(len(thresholds) not in (0, len(info.labels)) for thresholds in lists.values()):
                raise ValueError("the thresholds do not match the labels")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise EarmarkError(f"{source}: its earmark metadata is damaged ({error}).") from error
        return info
