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


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    thresholds: tuple[float, ...] = ()
    """The confidence that each class needs. Empty means the default for all."""
    event_thresholds: tuple[float, ...] = ()
    """The same for opening an event, on the scores of `ScoreTrack`."""
    exponent: float = 1.0
    """For one label, the lead of the best logit over their mean is first raised to this power."""

    def probabilities(self, logits: Floats, multi_label: bool) -> Floats:
        scaled = logits.astype(np.float64) / self.temperature
        if multi_label:
            total = np.logaddexp(scaled, 0)
        else:
            lead = logits.max(-1, keepdims=True) - logits.mean(-1, keepdims=True)
            scaled *= np.maximum(lead, 1e-6) ** (self.exponent - 1)
            total = np.logaddexp.reduce(scaled, axis=-1, keepdims=True)
        probabilities: Floats = np.exp(scaled - total)
        return probabilities

    def passes(self, probabilities: Floats, multi_label: bool) -> NDArray[np.bool_]:
        return probabilities >= np.array(self.thresholds or (0.5 if multi_label else 0.0))


@dataclass(frozen=True)
class ModelInfo:
    """Lengths are in samples at `sample_rate`."""

    name: str
    labels: tuple[str, ...]
    multi_label: bool
    sample_rate: int
    channels: int
    window: int
    hop: int
    """The step between `window_logits`, where the model has that output."""
    context: int
    """How far beyond a window the `window_logits` listen, on each side."""
    needed_hz: float
    """Audio whose band ends below this misses the main sound of some class."""
    silence_peak: float
    """A window with a lower peak is far quieter than any clip that the model learned from."""
    scenes: bool = False
    """Whether its classes are places or states, of which one holds at any time."""
    favours_prominent: bool = False
    """Whether it was shown no background, so that events should stand out from the recent past."""
    calibration: Calibration = Calibration()
    credit: str = ""
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str, source: str) -> "ModelInfo":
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
                calibration.temperature,
                calibration.exponent,
            )
            if not all(0 < size < math.inf for size in sizes) or info.context < 0:
                raise ValueError("a size is not positive")
            if any(len(thresholds) not in (0, len(info.labels)) for thresholds in lists.values()):
                raise ValueError("the thresholds do not match the labels")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise EarmarkError(f"{source}: its earmark metadata is damaged ({error}).") from error
        return info
