"""Embedding with Whisper, beside the same encoder called the usual way through transformers.

Usage: python benchmarks/embedding_time.py FOLDER [whisper-base]
"""

import sys
import tempfile
from pathlib import Path

import soundfile
import torch
import transformers
from common import report, seconds

import earmark
from earmark.models.catalogue import HUB_BACKBONES

CLIPS, BATCH = 40, 8


def main(folder, name="whisper-base"):
    files = sorted(Path(folder).rglob("*.wav"))[::10][:CLIPS]
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(HUB_BACKBONES[name])
    encoder = transformers.WhisperModel.from_pretrained(HUB_BACKBONES[name]).encoder

    @torch.inference_mode()
    def theirs():
        for first in range(0, len(files), BATCH):
            audio = [soundfile.read(path, dtype="float32")[0] for path in files[first:][:BATCH]]
            features = extractor(audio, sampling_rate=16000, return_tensors="pt").input_features
            encoder(features).last_hidden_state.mean(1)

    peer_s = seconds(theirs)
    with tempfile.TemporaryDirectory() as scratch:
        for number, path in enumerate(files[:8]):
            Path(scratch, "data", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Path(scratch, "data", "ab"[number % 2], f"{number}.wav").write_bytes(path.read_bytes())
        for layers in (0, encoder.config.encoder_layers):
            options = {"backbone": name, "effort": "quick", "settings": {"layers": layers}}
            model = earmark.load(earmark.train(f"{scratch}/data", f"{scratch}/{layers}", **options))
            ours_s = seconds(lambda model=model: list(model.predict_files(files)), 3)
            report(f"{len(files)} clips, layers={layers}", ours_s, "transformers", peer_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
