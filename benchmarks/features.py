"""Files to log-mel features, beside a librosa loop, and how far the values are apart.

Usage: python benchmarks/features.py SET [SAMPLE_RATE]
"""

import os
import sys
import tempfile

import librosa
import numpy as np
from common import report, seconds

from earmark.datasets.corpus import read_corpus
from earmark.models import compact
from earmark.models.spec import AudioStats
from earmark.training.features import load_features


def with_librosa(path, front):
    audio, rate = librosa.load(path, sr=front.sample_rate)
    mel = librosa.feature.melspectrogram(
        y=audio, sr=rate, n_fft=front.frame_length, hop_length=front.hop_length,
        n_mels=front.bands, fmin=front.low_hz,
    )  # fmt: skip
    return np.log(np.maximum(mel, 1e-20)).T


def main(data, sample_rate="16000"):
    corpus = read_corpus(data, None)
    front = compact.front_end(AudioStats(int(sample_rate)))

    def ours():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["EARMARK_CACHE"]:
            return load_features(corpus.clips, corpus.stats, front)

    def theirs():
        return [with_librosa(clip.path, front) for clip in corpus.clips]

    features, worst_db = ours(), 0.0
    for start, expected in zip(features.bounds, theirs(), strict=False):
        floor = expected.max() - front.range_db * front.nats_per_db
        found = features.frames[start : start + len(expected), 0]
        apart = np.abs(np.maximum(found, floor) - np.maximum(expected, floor)).max()
        worst_db = max(worst_db, apart / front.nats_per_db)
    print(f"Largest difference within {front.range_db:g} dB of a clip's peak: {worst_db:.4f} dB")
    report(f"{len(corpus.clips)} files", seconds(ours, 3), "librosa", seconds(theirs, 3))


if __name__ == "__main__":
    main(*sys.argv[1:])
