"""A researcher's own network, trained and scored like the named ones."""

import inspect
import runpy
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor, nn

from earmark.errors import EarmarkError, UsageError
from earmark.files import file_digest
from earmark.models import compact
from earmark.models.spec import Architecture, AudioStats, FrontEnd, InputShape, ModelSpec, Network

Factory = Callable[..., nn.Module]
"""Takes the number of classes and, if it names them, `channels`, `bands` and `frames`."""

# Whole windows throughout, since the network may take only one length.
_RECIPE = replace(compact.RECIPE, crop_frames=0, finish_frames=0)


def spec_from_file(reference: str) -> ModelSpec:
    """Load a user's network from a `reference` such as `my_net.py:build`.

    Raises:
        UsageError: The file or the function does not exist.
        EarmarkError: Running the file fails.
    """
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise UsageError(f"{file}: no such file.")
    try:
        factory = runpy.run_path(file).get(name)
    except Exception as error:  # The user's code can fail in any way.
        raise EarmarkError(f"{file} failed to load: {error!r}") from error
    if not callable(factory):
        raise UsageError(f"{file} has no function '{name}'.")
    return spec_from_factory(factory, f"{Path(file).name}:{name}", file_digest(Path(file)))


def spec_from_factory(factory: Factory, name: str = "", revision: str = "") -> ModelSpec:
    """Describe a user's network, to be trained with the default model's recipe.

    Args:
        factory: Builds the network.
        name: The model's name. By default, that of `factory`.
        revision: Identifies the code, so that an interrupted run can be resumed.

    Raises:
        UsageError: `factory` is a network, and not a function that builds one.
    """
    if isinstance(factory, nn.Module):
        raise UsageError("Give a function that builds the network, as each fold needs a new one.")
    name = name or getattr(factory, "__name__", "network")
    parameters = inspect.signature(factory).parameters

    @dataclass(frozen=True)
    class Own(Architecture):
        def build(self, shape: InputShape) -> Network:
            sizes = {"channels": shape.channels, "bands": shape.bands, "frames": shape.frames}
            try:
                module = factory(
                    shape.classes, **{k: v for k, v in sizes.items() if k in parameters}
                )
            except Exception as error:
                raise EarmarkError(f"{name} failed to build: {error!r}") from error
            return _CustomNetwork(module, shape.classes)

    # Nothing tells whether a function has changed, so no fold is taken from an earlier run.
    revision = revision or secrets.token_hex(8)
    return ModelSpec(name, _front_end, Own(), _RECIPE, compact.KEEP_LEVEL, revision)


def _front_end(stats: AudioStats) -> FrontEnd:
    return replace(compact.front_end(stats), unit_db=0.0)


class _CustomNetwork(Network):
    is_built_in = False

    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module, self.classes = module, classes

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        result = self.module(features.contiguous())
        logits, embedding = result if isinstance(result, tuple) else (result, result.clone())
        if logits.shape[1:] != (self.classes,):
            raise ValueError(f"it must return logits (batch, {self.classes}), not {logits.shape}")
        return {"logits": logits, "embedding": embedding}
