"""What `export --int8` gains and costs on ESC-50's first fold, as it is and 40 dB down.

Usage: python benchmarks/int8.py ESC50 RUN
RUN is from `earmark train ESC50 --model compact`, which leaves that fold out.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import clips_of

import earmark


def main(esc50, run):
    clips = [clip for clip in clips_of(esc50) if clip.fold == "1"]
    audio = np.stack([soundfile.read(clip.path, dtype="float32")[0] for clip in clips])[:, None]
    with tempfile.TemporaryDirectory() as scratch:
        print(earmark.export(run, Path(scratch, "int8.onnx"), int8=True))
        models = {"float": earmark.load(run), "int8": earmark.load(Path(scratch, "int8.onnx"))}
    truth = [models["float"].labels.index(clip.labels[0]) for clip in clips]
    for name, model in models.items():
        for gain in (1, 0.01):
            (logits,) = model.session.run(audio * np.float32(gain), ["logits"])
            (alone,) = model.session.run(audio[:1] * np.float32(gain), ["logits"])
            print(
                f"{name}, gain {gain}: {np.mean(logits.argmax(1) == truth):.2%}; "
                f"alone and in a batch differ by {np.abs(alone - logits[:1]).max():.1g}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
