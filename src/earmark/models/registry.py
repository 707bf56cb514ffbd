"""Models by name."""

from collections.abc import Iterable, Mapping

from earmark.errors import UsageError
from earmark.models import capsule, compact, kervolution
from earmark.models.catalogue import BACKBONES, BASE, DETECTOR, SUMMARIES
from earmark.models.custom import Factory, spec_from_factory, spec_from_file
from earmark.models.spec import AudioStats, ModelConfig, ModelSpec, SoundModel

SPECS = {spec.name: spec for family in (compact, capsule, kervolution) for spec in family.SPECS}
Model = str | Factory


def find_spec(model: Model) -> ModelSpec:
    """Look up `model`: a built-in name, `FILE.py:FUNCTION`, or a function that builds a network.

    Raises:
        UsageError: There is no such model.
    """
    if not isinstance(model, str):
        return spec_from_factory(model)
    if ".py:" in model:
        return spec_from_file(model)
    if model.casefold() in (BASE, DETECTOR, *BACKBONES):
        remedy = "earmark.train" if model.casefold() in SUMMARIES else "--backbone"
        raise UsageError(f"{model} is pretrained. Use it with {remedy}.")
    if model.casefold() not in SPECS:
        raise UsageError(
            f"There is no model '{model}'. Choose from {', '.join(SUMMARIES)}, "
            "or give FILE.py:FUNCTION."
        )
    return SPECS[model.casefold()]


def check_settings(names: Iterable[str], changes: Mapping[str, object]) -> None:
    """Raise `UsageError` if a key of `changes` is not among the setting `names`."""
    known = sorted(set(names))
    if unknown := [name for name in changes if name not in known]:
        raise UsageError(f"There is no setting '{unknown[0]}'. Choose from {', '.join(known)}.")


def create_model(
    name: str, num_classes: int, settings: Mapping[str, object] | None = None
) -> SoundModel:
    """Build an untrained torch module from audio `(batch, channels, samples)` to logits.

    Args:
        name: A built-in model's name, or `FILE.py:FUNCTION`.
        num_classes: The number of logits.
        settings: Changes to the model's settings, under the names that `--set` takes.

    Returns:
        The module. Its `front_end` gives the sample rate, channel count and window that it takes.

    Raises:
        UsageError: The model or a setting is unknown, or a value is out of range.

    Examples:
        >>> import torch
        >>> model = create_model("compact", 5, {"window_s": 1}).eval()
        >>> model(torch.randn(2, 1, model.front_end.window)).shape
        torch.Size([2, 5])
    """
    return default_config(name, settings or {}).build(num_classes)


def default_config(name: str, changes: Mapping[str, object]) -> ModelConfig:
    """Resolve the settings of the model `name` without data: 10 s windows, and `changes`."""
    spec = find_spec(name)
    check_settings(spec.setting_names(), changes)
    return spec.config(AudioStats(window_s=10.0), changes)
