"""Transformers as they are published: a configuration and safetensors weights."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from earmark.embeddings.spectrogram_transformer import SpectrogramTransformer
from earmark.embeddings.transformer import Transformer
from earmark.embeddings.whisper import Whisper
from earmark.errors import EarmarkError, UsageError, first_line, needs_extra

_ARCHITECTURES: dict[str, type[Transformer]] = {
    "whisper": Whisper,
    "audio-spectrogram-transformer": SpectrogramTransformer,
}


def load_transformer(source: Path | str, layers: int) -> Transformer:
    """Load `layers` blocks from a folder or a repository, or with 0 as many as suit the model."""
    config = _json(source, "config.json")
    if (architecture := _ARCHITECTURES.get(config.get("model_type", ""))) is None:
        raise UsageError(
            f"{source} is a '{config.get('model_type')}' model. A backbone is Whisper, the Audio "
            "Spectrogram Transformer, or an ONNX file."
        )
    for name in architecture.more_configs:
        config = _json(source, name) | config
    try:
        net = architecture(config, layers)
        with safe_open(_file(source, "model.safetensors"), "pt") as stored, torch.no_grad():
            published = {
                architecture.local_weight_name(name): name for name in stored.offset_keys()
            }
            for name, weight in net.named_parameters():
                weight.copy_(stored.get_tensor(published[name]))
    except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise EarmarkError(f"{source}: damaged or incomplete ({error}).") from error
    return net.eval().requires_grad_(False)


def _json(source: Path | str, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_file(source, name).read_bytes()))
    except (ValueError, TypeError) as error:
        raise EarmarkError(f"{source}: its {name} is damaged.") from error


def _file(source: Path | str, name: str) -> Path:
    if isinstance(source, Path):
        if not (source / name).is_file():
            raise EarmarkError(f"{source} holds no {name}. An ONNX backbone is named as a file.")
        return source / name
    with needs_extra("backbone"):
        from huggingface_hub import hf_hub_download
    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # Its errors, and those of its HTTP client, share no other base.
        cause = first_line(error)
        raise EarmarkError(
            f"{source}: its {name} could not be fetched from Hugging Face ({cause}). "
            "A folder with the model's files works without a network."
        ) from error
