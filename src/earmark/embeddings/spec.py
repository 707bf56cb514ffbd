"""A backbone as the user names it, and its settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.models.catalogue import BACKBONES, Effort
from earmark.models.settings import changed, names, within


@dataclass(frozen=True)
class TransferSettings:
    """How a frozen backbone is used."""

    layers: int = within(0, 0, 1000)
    """How many of a transformer's blocks are used. 0 leaves it to the architecture."""
    sample_rate: int = within(0, 0, 2_000_000)
    """For an ONNX model that does not state its own."""
    peak: float = within(0.0, 0, 32768)
    """An ONNX model gets each window without its mean, and scaled to this peak. 0 is its usual."""
    ridge: float = within(0.1, 1e-3, 1000)
    """The weight of the head's L2 penalty."""
    fill_to: int = within(20, 0, 100_000)
    """Each window gets augmented copies, until a typical class has about this many examples."""


@dataclass(frozen=True)
class FineTuningSettings:
    """The schedule of AdamW, and how many of the last blocks it trains."""

    epochs: int = within(3, 1, 100_000)
    batch_size: int = within(16, 2, 4096)
    learning_rate: float = within(1e-4, 0, 10)
    tuned_layers: int = within(2, 1, 1000)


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
    with_network: bool = False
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
        if not self.with_network:
            reasons["--band"] = "a backbone hears the band that it was trained on"
        if not (self.fine_tune or self.with_network):
            reasons["--device"] = "a frozen backbone runs on the CPU"
        if "fill_to" in changes and not self.with_network:
            reasons["--effort"] = "it only sets fill_to, which was given too"
        if isinstance(self.source, Path) and self.source.is_file():
            reasons["layers"] = "an ONNX model is used whole"
        return reasons

    def at_effort(self, effort: Effort) -> BackboneSpec:
        """Return the backbone without copies for `quick`, and in an ensemble for `high`."""
        defaults = TransferSettings(fill_to=0) if effort == "quick" else TransferSettings()
        return replace(self, defaults=defaults, with_network=effort == "high")


def find_backbone(backbone: PathLike, fine_tune: bool) -> BackboneSpec:
    """Look up a name, a path or a repository, or raise `UsageError`."""
    given = os.fspath(backbone)
    if (name := given.casefold()) in BACKBONES:
        return BackboneSpec(name, BACKBONES[name], fine_tune=fine_tune)
    if (end := name.rfind(".onnx:")) >= 0:
        path, output = Path(given[: end + len(".onnx")]), given[end + len(".onnx:") :]
    else:
        path, output = Path(given), ""
    if path.is_file() and fine_tune:
        raise UsageError(f"{path}: an ONNX model cannot be fine-tuned. Leave out --fine-tune.")
    if path.exists():
        return BackboneSpec(path.resolve().name, path.resolve(), output, fine_tune)
    # A mistyped path must not be sent to the hub.
    if given.count("/") != 1 or path.parent.exists() or path.suffix.lower() == ".onnx":
        raise UsageError(
            f"There is no backbone '{given}'. Choose from {', '.join(BACKBONES)}, or give "
            "OWNER/NAME on Hugging Face, a folder, or an ONNX file."
        )
    return BackboneSpec(given, given, fine_tune=fine_tune)
