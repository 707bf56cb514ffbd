"""Cross-validation with no options. Finished sets and folds are not run again.

Usage: python benchmarks/accuracy.py DATA OUT [SET ...]
DATA holds esc50, urbansound8k, tut2017 and esc10. The set esc10-quiet is esc10 at -30 dB.
"""

import sys
from pathlib import Path

import soundfile
from common import scored

SETS = ("esc50", "urbansound8k", "tut2017", "esc10", "esc10-quiet")


def quieter_copy(source, target):
    for path in source.rglob("*.wav"):
        samples, rate = soundfile.read(path)
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(copy, samples * 10 ** (-30 / 20), rate, subtype="PCM_16")
    return target


def main(data, out, *sets):
    for name in sets or SETS:
        folder = Path(data, name)
        if name == "esc10-quiet":
            folder = quieter_copy(Path(data, "esc10"), Path(out, "esc10-quiet-audio"))
        scored(folder, Path(out, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
