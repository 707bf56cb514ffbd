"""One ESC-50 `train`, whole command, beside fine-tuning an ImageNet ResNet-18 on the same fold.

Usage: python benchmarks/train_time.py ESC50 RUN [OPTION OF TRAIN ...]
"""

import csv
import json
import re
import sys
from pathlib import Path

from common import EARMARK, process_seconds, report, seconds

EPOCHS, BATCH = 10, 32


def resnet18(classes):
    """timm's weights in transformers' network, which does not need torchvision."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    def renamed(key):
        key = re.sub(r"^layer(\d)\.", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.", key)
        key = re.sub(r"\.(conv|bn)(\d)\.", lambda m: f".layer.{int(m[2]) - 1}.{m[1]}1.", key)
        key = re.sub(r"^(conv1|bn1)", r"embedder.embedder.\1", key)
        key = key.replace("downsample.0", "shortcut.conv1").replace("downsample.1", "shortcut.bn1")
        return key.replace("conv1", "convolution").replace("bn1", "normalization")

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    net = ResNetForImageClassification(ResNetConfig(num_channels=1, num_labels=classes, **sizes))
    net.resnet.load_state_dict({renamed(k): v for k, v in weights.items() if k[:3] != "fc."})
    return net


def fine_tune(esc50, net):
    import librosa
    import numpy as np
    import torch

    def features(row):
        audio, rate = librosa.load(esc50 / "audio" / row["filename"], sr=16000)
        mel = librosa.feature.melspectrogram(y=audio, sr=rate, n_fft=1024, hop_length=320)
        return librosa.power_to_db(mel)[None]

    with (esc50 / "meta/esc50.csv").open() as table:
        rows = list(csv.DictReader(table))
    images = torch.from_numpy(np.stack([features(row) for row in rows]))
    targets = torch.tensor([int(row["target"]) for row in rows])
    tested = torch.tensor([row["fold"] == "1" for row in rows])
    images = (images - images[~tested].mean()) / images[~tested].std()
    fit = (~tested).nonzero()[:, 0]
    net.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    steps = EPOCHS * len(fit) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in fit[torch.randperm(len(fit))].split(BATCH):
            shifted = images[batch].roll(int(torch.randint(images.shape[3], ())), 3)
            net(shifted, labels=targets[batch]).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    with torch.no_grad():
        logits = torch.cat([net.eval()(part).logits for part in images[tested].split(BATCH)])
    print(f"ResNet-18 accuracy {(logits.argmax(1) == targets[tested]).float().mean():.1%}")


def main(esc50, out, *options):
    ours_s = process_seconds([*EARMARK, "train", esc50, "-o", out, *options])
    accuracy = json.loads(Path(out, "metrics.json").read_text())["accuracy"]
    print(f"earmark accuracy {accuracy:.1%} in {ours_s:.0f} s", flush=True)
    net = resnet18(classes=50)
    report("earmark train", ours_s, "ResNet-18", seconds(lambda: fine_tune(Path(esc50), net)))


if __name__ == "__main__":
    main(*sys.argv[1:])
