"""The models' names, readable without torch."""

from typing import Literal

Effort = Literal["quick", "normal", "high"]
BASE, COMPACT, DETECTOR, YAMNET = "base", "compact", "detector", "yamnet"
SUMMARIES = {
    "base": "The built-in pretrained encoder under a linear head; the usual default",
    "detector": "Finds each call in whole recordings; the default for annotated ones",
    "compact": "Small convolutional network that learns from scratch, set up from the data",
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
HUB_BACKBONES = {
    "whisper-tiny": "openai/whisper-tiny",
    "whisper-base": "openai/whisper-base",
    "whisper-small": "openai/whisper-small",
    "ast": "MIT/ast-finetuned-audioset-10-10-0.4593",
}
BACKBONES = (YAMNET, *HUB_BACKBONES)
