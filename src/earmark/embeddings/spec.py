"""A backbone as the user names it, and its settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from earmark.embeddings.builtin import builtin_encoder
from earmark.embeddings.step_encoder import StepEncoder
from earmark.embeddings.yamnet import yamnet_encoder
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.models.catalogue import BACKBONES, BASE, HUB_BACKBONES, YAMNET, Effort
from earmark.models.settings import bounded_field, changed, names


@dataclass(frozen=True)
class TransferSettings:
    """How a frozen backbone is used."""

    layers: int = bounded_field(0, 0, 1000)
    """How many of a transformer's blocks are used. 0 leaves it to the architecture."""
    sample_rate: int = bounded_field(0, 0, 2_000_000)
    """For an ONNX model that does not state its own."""
    peak: float = bounded_field(0.0, 0, 32768)
    """An ONNX model gets each window without its mean, and scaled to this peak. 0 is its usual."""
    ridge: float = bounded_field(0.1, 1e-3, 1000)
    """The weight of the head's L2 penalty."""
    fill_to: int = bounded_field(20, 0, 100_000)
    """Each window gets augmented copies, until a typical class has about this many examples."""


@dataclass(frozen=True)
class FineTuningSettings:
    """The schedule of AdamW, and how many of the last blocks it trains."""

    epochs: int = bounded_field(3, 1, 100_000)
    batch_size: int = bounded_field(16, 2, 4096)
    learning_rate: float = bounded_field(1e-4, 0, 10)
    tuned_layers: int = bounded_field(2, 1, 1000)


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone that has been named, and not yet opened."""

    name: str
    source: Path | str
    """An ONNX file, a folder, or a repository on Hugging Face."""
    output: str = ""
    """Which of an ONNX model's outputs is the embedding."""
    fine_tune: bool = False
    defaults: TransferSettings = field(default_factory=TransferSettings)
    ensemble_with_compact: bool = False
    """Whether the default network is trained too, and their logits averaged."""

    def setting_names(self) -> list[str]:
        """Return what `--set` can change."""
        return names(self.defaults) + (names(FineTuningSettings()) if self.fine_tune else [])

    def check_values(self, changes: Mapping[str, object]) -> None:
        """Raise `UsageError` for a value that is out of range."""
        self.settings(changes)

    def settings(
        self, changes: Mapping[str, object]
    ) -> tuple[TransferSettings, FineTuningSettings | None]:
        """Return the settings with `changes` applied."""
        tuning = changed(FineTuningSettings(), changes) if self.fine_tune else None
        return changed(self.defaults, changes), tuning

    def ignored_options(self, changes: Mapping[str, object]) -> dict[str, str]:
        """Return the settings and options that cannot act beside `changes`, with the reasons."""
        reasons = {}
        if not self.ensemble_with_compact:
            reasons["--band"] = "a backbone hears the band that it was trained on"
        if not (self.fine_tune or self.ensemble_with_compact):
            reasons["--device"] = "a frozen backbone runs on the CPU"
        if "fill_to" in changes and not self.ensemble_with_compact:
            reasons["--effort"] = "it only sets fill_to, which was given too"
        if isinstance(self.source, Path) and self.source.is_file():
            reasons["layers"] = "an ONNX model is used whole"
        return reasons

    def at_effort(self, effort: Effort) -> BackboneSpec:
        """Return the backbone without copies for `quick`, and in an ensemble for `high`."""
        defaults = TransferSettings(fill_to=0) if effort == "quick" else TransferSettings()
        return replace(self, defaults=defaults, ensemble_with_compact=effort == "high")


@dataclass(frozen=True)
class HeadSettings:
    """How the built-in encoder and YAMNet are used."""

    ridge: float = bounded_field(0.3, 1e-3, 1000)
    """The weight of the heads' L2 penalty."""
    copies: int = bounded_field(-1, -1, 100)
    """How many augmented copies each window gets. With -1, small sets get more than large ones."""


@dataclass(frozen=True)
class StepEncoderSpec:
    """The built-in encoder or YAMNet, not yet opened. Its methods are those of `BackboneSpec`."""

    name: str
    source: Path | None = None
    """YAMNet's file, if it is not to be downloaded."""
    effort: Effort = "normal"
    is_default: bool = False
    """Whether nobody asked for it, so that the data may call for another model."""

    @property
    def defaults(self) -> HeadSettings:
        """The settings at this effort."""
        return HeadSettings(copies=0 if self.effort == "quick" else -1)

    def open(self) -> StepEncoder:
        """Load the encoder, or raise `EarmarkError`."""
        return builtin_encoder() if self.name == BASE else yamnet_encoder(self.source)

    def setting_names(self) -> list[str]:
        """Return what `--set` can change."""
        return names(HeadSettings())

    def check_values(self, changes: Mapping[str, object]) -> None:
        """Raise `UsageError` for a value that is out of range."""
        self.settings(changes)

    def settings(self, changes: Mapping[str, object]) -> HeadSettings:
        """Return the settings with `changes` applied."""
        return changed(self.defaults, changes)

    def ignored_options(self, changes: Mapping[str, object]) -> dict[str, str]:
        """Return the settings and options that cannot act beside `changes`, with the reasons."""
        if self.effort == "high":
            return {}
        reasons = {
            "--band": f"{self.name} hears the band that it was trained on",
            "--device": f"{self.name} is frozen, and runs on the CPU",
        }
        if "copies" in changes:
            reasons["--effort"] = "it only sets copies, which was given too"
        return reasons

    def at_effort(self, effort: Effort) -> "StepEncoderSpec":
        """Return the encoder without copies for `quick`, and in an ensemble for `high`."""
        return replace(self, effort=effort)


def find_backbone(backbone: PathLike, fine_tune: bool) -> BackboneSpec | StepEncoderSpec:
    """Look up a name, a path or a repository, or raise `UsageError`."""
    given = os.fspath(backbone)
    if (name := given.casefold()) in HUB_BACKBONES:
        return BackboneSpec(name, HUB_BACKBONES[name], fine_tune=fine_tune)
    if name in (BASE, YAMNET) or name.endswith(".tflite"):
        if fine_tune:
            raise UsageError(f"{given} cannot be fine-tuned. Use --effort high instead.")
        if name in (BASE, YAMNET):
            return StepEncoderSpec(name)
        if not Path(given).is_file():
            raise UsageError(f"{given}: no such file. Use --backbone yamnet to download YAMNet.")
        return StepEncoderSpec(YAMNET, Path(given).resolve())
    if (end := name.rfind(".onnx:")) >= 0:
        path, output = Path(given[: end + len(".onnx")]), given[end + len(".onnx:") :]
    else:
        path, output = Path(given), ""
    if is_run := (path / MODEL_FILE).is_file():
        path /= MODEL_FILE
    if path.is_file() and fine_tune:
        raise UsageError(f"{path}: an ONNX model cannot be fine-tuned. Leave out --fine-tune.")
    if path.exists():
        path = path.resolve()
        return BackboneSpec((path.parent if is_run else path).name, path, output, fine_tune)
    # A mistyped path must not be sent to the hub.
    if given.count("/") != 1 or path.parent.exists() or path.suffix.lower() == ".onnx":
        raise UsageError(
            f"There is no backbone '{given}'. Choose from {', '.join(BACKBONES)}, or give "
            "OWNER/NAME on Hugging Face, a folder, a run, or an ONNX file."
        )
    return BackboneSpec(given, given, fine_tune=fine_tune)
