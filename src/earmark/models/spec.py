"""What a model consists of: a front end, an architecture and a training recipe."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from earmark.errors import UsageError
from earmark.models.catalogue import Effort
from earmark.models.open_set import OpenSetGate
from earmark.models.settings import changed, names, one_of, parsed, within
from earmark.nn.logmel import LogMel, mel_edges
from earmark.nn.standardize import NATS_PER_DB, Standardize


@dataclass(frozen=True)
class AudioStats:
    """What the data asks of a front end."""

    sample_rate: int = 16000
    window_s: float = 4.0
    channels: int = 2
    band_hz: tuple[float, float] | None = None
    window_is_given: bool = False
    level_separates: bool = False
    """Whether loudness alone tells some two classes apart."""


@dataclass(frozen=True)
class FrontEnd:
    """Lengths are in samples."""

    sample_rate: int = within(16000, 200, 2_000_000)
    window_s: float = within(4.0, 0.1, 60)
    channels: int = within(1, 1, 8)
    frame_length: int = within(512, 16, 4096)
    hop_length: int = within(320, 4, 4096)
    fft_length: int = within(0, 0, 4096)
    """0 means the frame's length."""
    bands: int = within(64, 4, 512)
    low_hz: float = within(0.0, 0, 1e6)
    high_hz: float = within(0.0, 0, 1e6)
    """0 means half the sample rate."""
    knee_hz: float = within(1000.0, 1, 1e6)
    taper: str = one_of("hann", "hamming")
    power: float = within(2.0, 1, 2)
    range_db: float = within(90.0, 10, 200)
    unit_db: float = within(0.0, 0, 100)
    """The network sees levels in these units. 0 gives each band unit variance instead."""

    def __post_init__(self) -> None:
        if not self.low_hz < self.top_hz <= self.sample_rate / 2:
            raise UsageError(
                f"The band {self.low_hz:g} to {self.top_hz:g} Hz does not fit a sample rate of "
                f"{self.sample_rate} Hz."
            )
        if max(self.frame_length, self.hop_length) > (self.fft_length or self.frame_length):
            raise UsageError("frame_length and hop_length cannot exceed fft_length.")

    @property
    def top_hz(self) -> float:
        return self.high_hz or self.sample_rate / 2

    @property
    def window(self) -> int:
        return round(self.window_s * self.sample_rate)

    @property
    def window_frames(self) -> int:
        return self.window // self.hop_length + 1

    @property
    def nats_per_db(self) -> float:
        return NATS_PER_DB * self.power / 2

    def band_centres_hz(self) -> Tensor:
        return mel_edges(self.bands, self.low_hz, self.top_hz, self.knee_hz)[1:-1].float()

    def log_mel(self) -> LogMel:
        return LogMel(
            self.sample_rate,
            self.frame_length,
            self.hop_length,
            self.bands,
            fft_length=self.fft_length,
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            knee_hz=self.knee_hz,
            taper=self.taper,
            power=self.power,
        )


@dataclass(frozen=True)
class Recipe:
    """The defaults are plain Adam on whole windows, with no augmentation."""

    epochs: int = within(50, 1, 100_000)
    min_steps: int = within(0, 0, 10_000_000)
    """Small sets get more epochs, unless the number of epochs is given."""
    batch_size: int = within(32, 2, 4096)
    learning_rate: float = within(1e-3, 0, 10)
    muon_rate: float = within(0.0, 0, 10)
    """Above 0, Muon trains the convolution weights."""
    weight_decay: float = within(0.0, 0, 1)
    schedule: str = one_of("constant", "linear")
    precision: str = one_of("auto", "float32", "bfloat16")
    balance_classes: bool = False
    label_smoothing: float = within(0.0, 0, 0.9)
    crop_frames: int = within(0, 0, 100_000)
    """0 means the whole window."""
    finish: float = within(0.0, 0, 1)
    """The last share of the steps, which sees crops of `finish_frames`."""
    finish_frames: int = within(0, 0, 100_000)
    spared: float = within(0.0, 0, 1)
    """The share of clips that escapes each change of rate, pitch or level. Where classes differ in
    just that, these clips keep the difference learnable."""
    stretch: float = within(0.0, 0, 1)
    shift_bands: float = within(0.0, 0, 64)
    gain_db: float = within(0.0, 0, 60)
    tilt_db: float = within(0.0, 0, 60)
    ripple_db: float = within(0.0, 0, 60)
    contrast: float = within(0.0, 0, 1)
    mixup: float = within(0.0, 0, 10)
    mask_bands: int = within(0, 0, 256)
    backdrop: float = within(0.0, 0, 1)
    """The share of clips that is laid over a background."""
    noises: float = within(0.0, 0, 0.4)
    chimeras: float = within(0.0, 0, 0.4)
    """The shares of a batch that are replaced by made-up sounds of no class."""


@dataclass(frozen=True)
class InputShape:
    """A network takes scaled log-mel features `(batch, channels, bands, frames)`."""

    channels: int
    bands: int
    frames: int
    classes: int


class Network(nn.Module):
    """Gives `logits` and `embedding`. `band_logits` and `step_logits`, if given, add losses."""

    stride_frames = 0
    """Above 0, `describe` takes any length and gives `window_logits` this far apart, with
    their `window_embedding`."""
    context_frames = 0
    is_built_in = True
    """Only then is it known to work with the fast paths: channels-last, and export by tracing."""

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def describe(self, features: Tensor) -> dict[str, Tensor]:
        """Everything that the model file gives."""
        return self.forward(features)


@dataclass(frozen=True)
class Architecture:
    """Each family adds its settings as fields."""

    def build(self, shape: InputShape) -> Network:
        raise NotImplementedError

    def ignored_settings(self) -> dict[str, str]:
        """Return the settings that the others make idle, each with the reason."""
        return {}


class SoundModel(nn.Module):
    """Audio `(batch, channels, samples)` to logits `(batch, classes)`."""

    def __init__(self, front_end: FrontEnd, network: Network) -> None:
        super().__init__()
        self.front_end = front_end
        self.log_mel = front_end.log_mel()
        nats = front_end.nats_per_db
        self.standardize = Standardize(
            front_end.bands, front_end.range_db * nats, front_end.unit_db * nats or None
        )
        self.network, self.familiarity = network, OpenSetGate()

    def forward(self, audio: Tensor) -> Tensor:
        outputs = self.network.forward(self.standardize(self.log_mel(audio)))
        return self.familiarity.forward(outputs["logits"], outputs["embedding"])

    def describe(self, audio: Tensor) -> dict[str, Tensor]:
        outputs = self.network.describe(self.standardize(self.log_mel(audio)))
        outputs["logits"] = self.familiarity(outputs["logits"], outputs["embedding"])
        if "window_logits" in outputs:
            embeddings = outputs.pop("window_embedding")
            outputs["window_logits"] = self.familiarity(outputs["window_logits"], embeddings)
            # Each step goes by the window around it.
            before = self.front_end.window_frames // self.network.stride_frames // 2
            after = -(-self.front_end.window_frames // self.network.stride_frames) - 1 - before
            penalty = self.familiarity.penalty(embeddings).transpose(1, 2)
            by_step = functional.pad(penalty, (before, after), "replicate").transpose(1, 2)
            outputs["step_logits"] = outputs["step_logits"] - by_step
        return outputs


@dataclass(frozen=True)
class ModelConfig:
    """A model with every setting resolved."""

    name: str
    front_end: FrontEnd
    architecture: Architecture
    recipe: Recipe

    def build(self, classes: int) -> SoundModel:
        front = self.front_end
        shape = InputShape(front.channels, front.bands, front.window_frames, classes)
        return SoundModel(front, self.architecture.build(shape))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


Variant = Callable[[ModelConfig], ModelConfig]


@dataclass(frozen=True)
class EffortPreset:
    """What an effort means for a model."""

    length: float
    """Of the schedule, as a multiple of the usual one."""
    members: tuple[Variant, ...] = ()
    """If there are any, these variants of the design are trained, and their logits averaged."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    front_end: Callable[[AudioStats], FrontEnd]
    architecture: Architecture
    recipe: Recipe
    where_level_separates: Mapping[str, object] = field(default_factory=dict)
    """Other defaults, for data whose classes differ in level."""
    revision: str = ""
    """Changes whenever code outside earmark that the model depends on does."""
    high: EffortPreset = EffortPreset(3.0)
    members: tuple[Variant, ...] = ()

    def at_effort(self, effort: Effort) -> "ModelSpec":
        chosen = {"quick": EffortPreset(0.3), "normal": EffortPreset(1.0), "high": self.high}[
            effort
        ]
        epochs, min_steps = (
            round(chosen.length * number) for number in (self.recipe.epochs, self.recipe.min_steps)
        )
        recipe = replace(self.recipe, epochs=max(epochs, 1), min_steps=min_steps)
        return replace(self, recipe=recipe, members=chosen.members)

    def setting_names(self) -> list[str]:
        return [*names(FrontEnd()), *names(self.architecture), *names(self.recipe)]

    def check_values(self, changes: Mapping[str, object]) -> None:
        for settings in (FrontEnd(), self.architecture, self.recipe):
            parsed(settings, changes)

    def ignored_options(self, changes: Mapping[str, object]) -> dict[str, str]:
        """Return the settings and options that cannot act beside `changes`, with the reasons."""
        reasons = changed(self.architecture, changes).ignored_settings()
        if self.front_end(AudioStats(band_hz=(100, 1000))) == self.front_end(AudioStats()):
            reasons["--band"] = f"{self.name} keeps its paper's band; use --set low_hz and high_hz"
        if "epochs" in changes and not self.members:
            reasons["--effort"] = "it only sets the number of epochs, which was given too"
        return reasons

    def config(self, sounds: AudioStats, changes: Mapping[str, object]) -> ModelConfig:
        # A new rate or window also moves the frame and hop that follow from them.
        leading = {key: changes[key] for key in ("sample_rate", "window_s") if key in changes}
        asked = changed(FrontEnd(sounds.sample_rate, sounds.window_s), leading)
        sounds = replace(sounds, sample_rate=asked.sample_rate, window_s=asked.window_s)
        if sounds.level_separates:
            changes = {**self.where_level_separates, **changes}
        fixed_length = {"min_steps": 0} if "epochs" in changes else {}
        return ModelConfig(
            self.name,
            changed(self.front_end(sounds), changes),
            changed(self.architecture, changes),
            changed(self.recipe, {**fixed_length, **changes}),
        )
