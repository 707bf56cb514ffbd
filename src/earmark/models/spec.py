"""What a model consists of: a front end, an architecture and a training recipe."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from earmark.errors import UsageError
from earmark.models.catalogue import Effort
from earmark.models.open_set import OpenSetGate
from earmark.models.settings import bounded_field, changed, names, one_of, parsed
from earmark.nn.logmel import LogMel, mel_edges
from earmark.nn.standardize import NATS_PER_DB, Standardize


@dataclass(frozen=True)
class AudioStats:
    """The properties of a data set that a front end is chosen from."""

    sample_rate: int = 16000
    """A rate that covers the sounds' frequencies, in Hz."""
    window_s: float = 4.0
    channels: int = 2
    band_hz: tuple[float, float] | None = None
    """The lowest and highest frequency of interest, if known."""
    window_is_given: bool = False
    """Whether `window_s` was given, and not estimated from the clips' lengths."""
    classes_differ_in_level: bool = False
    """Whether loudness alone tells some two classes apart."""


@dataclass(frozen=True)
class FrontEnd:
    """The settings of the log-mel spectrogram.

    Raises:
        UsageError: The band does not fit the sample rate, or a frame or hop exceeds the FFT.
    """

    sample_rate: int = bounded_field(16000, 200, 2_000_000)
    """Audio is resampled to this rate, in Hz."""
    window_s: float = bounded_field(4.0, 0.1, 60)
    """The length of audio that gets one prediction, in seconds."""
    channels: int = bounded_field(1, 1, 8)
    """Audio is mixed to this number of channels."""
    frame_length: int = bounded_field(512, 16, 4096)
    """The length of an STFT frame, in samples."""
    hop_length: int = bounded_field(320, 4, 4096)
    """The distance between frames, in samples."""
    fft_length: int = bounded_field(0, 0, 4096)
    """The length of the FFT, in samples. 0 means `frame_length`."""
    bands: int = bounded_field(64, 4, 512)
    """The number of mel bands."""
    low_hz: float = bounded_field(0.0, 0, 1e6)
    """The lower edge of the lowest band."""
    high_hz: float = bounded_field(0.0, 0, 1e6)
    """The upper edge of the highest band. 0 means half the sample rate."""
    knee_hz: float = bounded_field(1000.0, 1, 1e6)
    """The mel scale is linear below this frequency, and logarithmic above it."""
    htk: bool = False
    """Whether to use HTK's mel scale and filters of equal height, in place of Slaney's."""
    taper: str = one_of("hann", "hamming")
    """The window function of the STFT."""
    power: float = bounded_field(2.0, 1, 2)
    """The exponent of the magnitudes: 2 for energy, or 1 for magnitude."""
    range_db: float = bounded_field(90.0, 10, 200)
    """Levels are floored this far under a typical training clip's peak."""
    unit_db: float = bounded_field(0.0, 0, 100)
    """Levels in dB are divided by this. 0 standardises each band to unit variance instead."""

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
        """`high_hz`, or half the sample rate if that is 0."""
        return self.high_hz or self.sample_rate / 2

    @property
    def window(self) -> int:
        """The length of a window, in samples."""
        return round(self.window_s * self.sample_rate)

    @property
    def window_frames(self) -> int:
        """The number of frames in a window."""
        return self.window // self.hop_length + 1

    @property
    def nats_per_db(self) -> float:
        """The change in a log-mel value for a gain of 1 dB."""
        return NATS_PER_DB * self.power / 2

    def band_centres_hz(self) -> Tensor:
        """Return the frequency at which each mel band peaks, `(bands,)`."""
        return mel_edges(self.bands, self.low_hz, self.top_hz, self.knee_hz, self.htk)[1:-1].float()

    def log_mel(self) -> LogMel:
        """Build the layer that computes this spectrogram."""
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
            htk=self.htk,
        )


@dataclass(frozen=True)
class Recipe:
    """The settings of training. The defaults are Adam on whole windows, with no augmentation."""

    epochs: int = bounded_field(50, 1, 100_000)
    """The number of passes over the training clips."""
    min_steps: int = bounded_field(0, 0, 10_000_000)
    """Small sets get more epochs, to reach this many steps, unless `epochs` is given."""
    batch_size: int = bounded_field(32, 2, 4096)
    """The number of crops in a step, over all processes."""
    learning_rate: float = bounded_field(1e-3, 0, 10)
    """The peak learning rate of AdamW."""
    muon_rate: float = bounded_field(0.0, 0, 10)
    """Above 0, Muon trains the convolution weights, with this peak learning rate."""
    weight_decay: float = bounded_field(0.0, 0, 1)
    """The decoupled weight decay of both optimisers."""
    schedule: str = one_of("constant", "linear")
    """`linear` warms the learning rate up over a tenth of the steps, then decays it to 0."""
    precision: str = one_of("auto", "float32", "bfloat16")
    """`auto` uses bfloat16 mixed precision on hardware where that is faster."""
    balance_classes: bool = False
    """Whether to oversample rare classes and, for single labels, apply logit adjustment."""
    label_smoothing: float = bounded_field(0.0, 0, 0.9)
    """The share of a single-label target that is spread over all classes."""
    crop_frames: int = bounded_field(0, 0, 100_000)
    """The length of a training crop. 0 means the whole window."""
    finish: float = bounded_field(0.0, 0, 1)
    """The share of the steps, at the end, that uses crops of `finish_frames`."""
    finish_frames: int = bounded_field(0, 0, 100_000)
    """The length of those last crops. 0 means the whole window."""
    spared: float = bounded_field(0.0, 0, 1)
    """The share of clips exempt from each kind of augmentation: of speed, pitch or level.

    These clips keep classes learnable that differ only in that respect.
    """
    stretch: float = bounded_field(0.0, 0, 1)
    """Time stretching: the largest natural log of the speed factor, either way."""
    shift_bands: float = bounded_field(0.0, 0, 64)
    """Pitch shifting: the largest shift up or down, in mel bands."""
    gain_db: float = bounded_field(0.0, 0, 60)
    """The largest random gain, up or down."""
    tilt_db: float = bounded_field(0.0, 0, 60)
    """The largest random spectral tilt, as the gain at either end of the spectrum."""
    ripple_db: float = bounded_field(0.0, 0, 60)
    """Random equalisation: the largest gain at each of eight points along the spectrum."""
    contrast: float = bounded_field(0.0, 0, 1)
    """The largest natural log of a random factor on the dynamic range, either way."""
    mixup: float = bounded_field(0.0, 0, 10)
    """The alpha of mixup's beta distribution. 0 turns mixup off."""
    mask_bands: int = bounded_field(0, 0, 256)
    """SpecAugment's frequency masking: the widest mask, in mel bands."""
    backdrop: float = bounded_field(0.0, 0, 1)
    """The share of a batch that is mixed with a background."""
    noises: float = bounded_field(0.0, 0, 0.4)
    """The share of a batch that is replaced by synthetic noise, as negative examples."""
    chimeras: float = bounded_field(0.0, 0, 0.4)
    """The share replaced by negatives with one clip's modulation and another's mean spectrum."""
    reestimate_batch_norm: bool = True
    """Whether the batch norms' statistics are measured anew after the last step."""
    open_set_gate: bool = True
    """Whether to lower the logits of sounds that are unlike the training clips."""


def plain_recipe(epochs: int, batch_size: int, learning_rate: float) -> dict[str, object]:
    """Return every setting of Adam at a constant `learning_rate`, with nothing added to it."""
    additions = {"reestimate_batch_norm": False, "open_set_gate": False}
    return asdict(Recipe(epochs, 0, batch_size, learning_rate)) | additions


@dataclass(frozen=True)
class InputShape:
    """The size of a network's log-mel input `(batch, channels, bands, frames)` and its output."""

    channels: int
    bands: int
    frames: int
    classes: int


class Network(nn.Module):
    """The part of a model that follows the front end."""

    stride_frames = 0
    """Above 0, `all_outputs` takes any length and scores sliding windows this far apart."""
    steps_per_hop = 1
    """How many `step_logits` it gives for each such distance."""
    context_frames = 0
    """How far outside a window the input can still change that window's scores."""
    is_built_in = True
    """Whether it is known to work with channels-last memory and with export by tracing."""

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """Classify scaled log-mel `features` `(batch, channels, bands, frames)`.

        Returns:
            `logits` `(batch, classes)` and `embedding` `(batch, width)`. Optional `band_logits` and
            `step_logits`, each `(batch, n, classes)`, get auxiliary losses.
        """
        raise NotImplementedError

    def all_outputs(self, features: Tensor) -> dict[str, Tensor]:
        """Return the model file's outputs for `features`.

        With a `stride_frames`, they include `window_logits` and `step_logits`, and for the open-set
        gate `window_embedding`.
        """
        return self.forward(features)


@dataclass(frozen=True)
class Architecture:
    """The settings of a network. Each family adds its own as fields."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        raise NotImplementedError

    def ignored_settings(self) -> dict[str, str]:
        """Return the settings that have no effect beside the others, each with the reason."""
        return {}

    def pair_weight_and_vote_counts(self, shape: InputShape) -> tuple[int, int]:
        """Return the number of per-pair capsule weights for `shape`, and of one clip's votes."""
        return 0, 0


class SoundModel(nn.Module):
    """A whole model: the log-mel `front_end`, input scaling, the `network` and an open-set gate."""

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
        """Map `audio` `(batch, channels, samples)` to logits `(batch, classes)`."""
        outputs = self.network.forward(self.standardize(self.log_mel(audio)))
        return self.familiarity.forward(outputs["logits"], outputs["embedding"])

    def all_outputs(self, audio: Tensor) -> dict[str, Tensor]:
        """Return the model file's outputs for `audio` `(batch, channels, samples)`, by name."""
        outputs = self.network.all_outputs(self.standardize(self.log_mel(audio)))
        outputs["logits"] = self.familiarity(outputs["logits"], outputs["embedding"])
        embeddings = outputs.pop("window_embedding", None)
        if embeddings is not None:
            outputs["window_logits"] = self.familiarity(outputs["window_logits"], embeddings)
            # Each step gets the noise penalty of the window that is centred on it.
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
        """Make an untrained model with `classes` outputs."""
        return SoundModel(self.front_end, self.architecture.build(self.input_shape(classes)))

    def input_shape(self, classes: int) -> InputShape:
        """Return the size of the network's input, and of its output of so many `classes`."""
        front = self.front_end
        return InputShape(front.channels, front.bands, front.window_frames, classes)

    def as_dict(self) -> dict[str, Any]:
        """Return all settings as JSON values."""
        return asdict(self)


Variant = Callable[[ModelConfig], ModelConfig]


@dataclass(frozen=True)
class EffortPreset:
    """What a level of `--effort` changes about a model."""

    length: float
    """The number of epochs, as a multiple of the usual one."""
    members: tuple[Variant, ...] = ()
    """If there are any, these variants are trained as an ensemble, which averages their logits."""


@dataclass(frozen=True)
class ModelSpec:
    """A named model with its default settings, before the data is known."""

    name: str
    front_end: Callable[[AudioStats], FrontEnd]
    architecture: Architecture
    recipe: Recipe
    level_sensitive_defaults: Mapping[str, object] = field(default_factory=dict)
    """Other defaults, for data whose classes differ in level."""
    revision: str = ""
    """Changes whenever code outside earmark that the model depends on does."""
    high: EffortPreset = EffortPreset(3.0)
    """The preset for `--effort high`."""
    presets: Mapping[tuple[str, object], Mapping[str, object]] = field(default_factory=dict)
    """The other defaults that a value of a setting brings, such as `("as_printed", True)`."""
    members: tuple[Variant, ...] = ()
    """The ensemble members at the chosen effort, if any."""

    def at_effort(self, effort: Effort) -> ModelSpec:
        """Return a copy with the training length and the ensemble members of `effort`."""
        chosen = {"quick": EffortPreset(0.3), "normal": EffortPreset(1.0), "high": self.high}[
            effort
        ]
        epochs, min_steps = (
            round(chosen.length * number) for number in (self.recipe.epochs, self.recipe.min_steps)
        )
        recipe = replace(self.recipe, epochs=max(epochs, 1), min_steps=min_steps)
        return replace(self, recipe=recipe, members=chosen.members)

    def setting_names(self) -> list[str]:
        """List the names that `--set` takes for this model."""
        return [*names(FrontEnd()), *names(self.architecture), *names(self.recipe)]

    def check_values(self, changes: Mapping[str, object]) -> None:
        """Raise `UsageError` if a value in `changes` is outside its setting's limits."""
        for settings in (FrontEnd(), self.architecture, self.recipe):
            parsed(settings, changes)

    def ignored_options(self, changes: Mapping[str, object]) -> dict[str, str]:
        """Return the settings and options that cannot act beside `changes`, with the reasons."""
        reasons = changed(self.architecture, self._with_presets(changes)).ignored_settings()
        if parsed(self.architecture, changes).get("as_printed"):
            reasons["--effort"] = "as_printed keeps the paper's number of epochs"
        if self.front_end(AudioStats(band_hz=(100, 1000))) == self.front_end(AudioStats()):
            reasons["--band"] = f"{self.name} keeps its paper's band; use --set low_hz and high_hz"
        if "epochs" in changes and not self.members:
            reasons["--effort"] = "it only sets the number of epochs, which was given too"
        return reasons

    def config(self, stats: AudioStats, changes: Mapping[str, object]) -> ModelConfig:
        """Resolve every setting from the defaults, the data's `stats` and the user's `changes`.

        Raises:
            UsageError: A value is out of range, or the front end's settings do not fit together.
        """
        # A new rate or window also moves the frame and hop that follow from them.
        leading = {key: changes[key] for key in ("sample_rate", "window_s") if key in changes}
        asked = changed(FrontEnd(stats.sample_rate, stats.window_s), leading)
        stats = replace(stats, sample_rate=asked.sample_rate, window_s=asked.window_s)
        if stats.classes_differ_in_level:
            changes = {**self.level_sensitive_defaults, **changes}
        changes = self._with_presets(changes)
        fixed_length = {"min_steps": 0} if "epochs" in changes else {}
        return ModelConfig(
            self.name,
            changed(self.front_end(stats), changes),
            changed(self.architecture, changes),
            changed(self.recipe, {**fixed_length, **changes}),
        )

    def _with_presets(self, changes: Mapping[str, object]) -> Mapping[str, object]:
        given = parsed(self.architecture, changes).items()
        return ChainMap(dict(changes), *(dict(self.presets.get(one, {})) for one in given))
