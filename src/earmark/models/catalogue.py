"""The models' names, readable without torch."""

from typing import Literal

Effort = Literal["quick", "normal", "high"]
DEFAULT_MODEL = "compact"
SUMMARIES = {
    "compact": "Small, fast convolutional network, set up from the data",
    "cnn-lstm": "Huang's baseline: convolutions and an LSTM",
    "capsule-lstm": "Capsules with dynamic routing, and an LSTM",
    "capsule-gmm-lstm": "Capsules routed by a Gaussian mixture, and an LSTM",
    "dcase2018": "The DCASE 2018 baseline network",
    "dcase2018-polynomial": "The baseline with polynomial kervolution",
    "dcase2018-gaussian": "The baseline with Gaussian kervolution",
    "subspectral": "SubSpectralNet: one classifier for each slice of the spectrum",
    "subspectral-polynomial": "SubSpectralNet with polynomial kervolution",
    "subspectral-gaussian": "SubSpectralNet with Gaussian kervolution",
}
BACKBONES = {
    "whisper-tiny": "openai/whisper-tiny",
    "whisper-base": "openai/whisper-base",
    "whisper-small": "openai/whisper-small",
    "ast": "MIT/ast-finetuned-audioset-10-10-0.4593",
}
