"""Models by name."""

from collections.abc import Iterable, Mapping

from earmark.errors import UsageError
from earmark.models import capsule, compact, kervolution
from earmark.models.custom import Factory, spec_from_factory, spec_from_file
from earmark.models.spec import AudioStats, ModelConfig, ModelSpec, SoundModel

SPECS = {spec.name: spec for family in (compact, capsule, kervolution) for spec in family.SPECS}
Model = str | Factory


def find_spec(model: Model) -> ModelSpec:
    if not isinstance(model, str):
        return spec_from_factory(model)
    if ".py:" in model:
        return spec_from_file(model)
    if model.casefold() not in SPECS:
        raise UsageError(
            f"There is no model '{model}'. Choose from {', '.join(SPECS)}, "
            "or give FILE.py:FUNCTION."
        )
    return SPECS[model.casefold()]


def check_settings(names: Iterable[str], changes: Mapping[str, object]) -> None:
    known = sorted(set(names))
    if unknown := [name for name in changes if name not in known]:
        raise UsageError(f"There is no setting '{unknown[0]}'. Choose from {', '.join(known)}.")


def create_model(
    name: str, num_classes: int, settings: Mapping[str, object] | None = None
) -> SoundModel:
    """An untrained torch module from audio `(batch, channels, samples)` to logits.

    Its `front_end` attribute gives the sample rate, channel count and window that it takes.
    """
    return default_config(name, settings or {}).build(num_classes)


def default_config(name: str, changes: Mapping[str, object]) -> ModelConfig:
    spec = find_spec(name)
    check_settings(spec.setting_names(), changes)
    return spec.config(AudioStats(window_s=10.0), changes)
