"""The detector's settings, and how they follow from the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from earmark.detectors.network import UNIT_DB, EventArchitecture
from earmark.detectors.resolution import TimeResolution
from earmark.models.builtin_constants import BANDS, KNEE_HZ, LOW_HZ, RATE, TOP_HZ
from earmark.models.catalogue import DETECTOR
from earmark.models.settings import names
from earmark.models.spec import AudioStats, FrontEnd, ModelConfig, ModelSpec, Recipe

_MAX_FRAME = 4096
_FRAME_IN_HOPS = 1.6  # As in the encoder's own spectrogram.
_RESOLVED_BANDS = 16  # A frame is long enough to tell so many frequencies in the band apart.
_WINDOW_S = 1.0  # The window only sets the length of `embed`'s rows and `explain`'s picture.
_CROP_FRAMES, _LONGEST_CROP_FRAMES = 160, 640
_RECIPE = Recipe(
    epochs=10,
    min_steps=400,
    batch_size=16,
    learning_rate=6e-3,
    muon_rate=0.015,
    weight_decay=0.03,
    schedule="linear",
    stretch=0.1,
    shift_bands=1,
    tilt_db=3,
    ripple_db=2,
    backdrop=0.6,
    reestimate_batch_norm=False,
    open_set_gate=False,
)
_FIXED = ("channels", "power", "unit_db", "bands")
_RECIPE_SETTINGS = (
    *("epochs", "min_steps", "batch_size", "learning_rate", "muon_rate", "weight_decay"),
    *("precision", "crop_frames", "spared", "stretch", "shift_bands", "tilt_db", "ripple_db"),
    *("contrast", "mask_bands", "backdrop"),
)


def _front_end(stats: AudioStats, resolution: TimeResolution | None = None) -> FrontEnd:
    """Return the encoder's spectrogram, sped up or slowed down to suit the sounds."""
    rate, resolution = stats.sample_rate, resolution or TimeResolution()
    scale = rate / RATE
    low_hz, high_hz = stats.band_hz or (min(LOW_HZ * scale, 250), TOP_HZ * scale)
    high_hz = min(high_hz, rate / 2)
    width_hz = max(high_hz - low_hz, 1)
    frame_s = max(_FRAME_IN_HOPS * resolution.frame_s, _RESOLVED_BANDS / width_hz)
    # Padding the transform leaves no mel band without a frequency bin.
    frame, padded = (
        min(16 * max(round(seconds * rate / 16), 1), _MAX_FRAME)
        for seconds in (frame_s, max(frame_s, BANDS / width_hz))
    )
    hop_s = max(resolution.frame_s, frame / rate / 4)
    return FrontEnd(
        rate,
        stats.window_s if stats.window_is_given else _WINDOW_S,
        frame_length=frame,
        hop_length=int(np.clip(round(hop_s * rate / resolution.steps_per_frame), 4, frame)),
        fft_length=padded,
        bands=BANDS,
        low_hz=low_hz,
        high_hz=high_hz,
        knee_hz=high_hz * KNEE_HZ / TOP_HZ,
        htk=True,
        power=1,
        unit_db=UNIT_DB,
    )


@dataclass(frozen=True)
class DetectorSpec(ModelSpec):
    """The model `detector`."""

    def setting_names(self) -> list[str]:
        """List the names that `--set` takes."""
        front = [name for name in names(FrontEnd()) if name not in _FIXED]
        return [*front, *names(self.architecture), *_RECIPE_SETTINGS]

    def config_for_events(
        self,
        stats: AudioStats,
        resolution: TimeResolution,
        weak_s: float,
        changes: Mapping[str, object],
    ) -> ModelConfig:
        """Resolve every setting.

        Args:
            stats: The data's sample rate and band.
            resolution: That of its annotated events.
            weak_s: The usual length of its weakly labelled clips, which a crop should cover, or 0.
            changes: The user's settings.
        """
        spec = replace(self, front_end=lambda own: _front_end(own, resolution))
        has_boxes = resolution.merge_gap_s is not None
        derived = {"steps_per_frame": resolution.steps_per_frame, "finds_boundaries": has_boxes}
        frames = int(np.clip(weak_s / resolution.frame_s, _CROP_FRAMES, _LONGEST_CROP_FRAMES))
        derived["crop_frames"] = frames * resolution.steps_per_frame
        derived["batch_size"] = round(self.recipe.batch_size * _CROP_FRAMES / frames)
        return spec.config(stats, {**derived, **changes})


SPEC = DetectorSpec(DETECTOR, _front_end, EventArchitecture(), _RECIPE)
