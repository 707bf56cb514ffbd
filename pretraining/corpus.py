"""Turn the downloaded packages and the synthetic sounds into one corpus of short segments.

Each package is decoded once, into `decoded/`. A sound that shares audio with any `--exclude`
folder is left out. The other sounds are cut into segments, which are clustered by the teacher's
embeddings, so that rare kinds of sound can be drawn as often as common ones.
"""

import argparse
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
import torch
from download import package_names
from sklearn.cluster import MiniBatchKMeans
from synthesis import synthesise
from teacher import WINDOW, Teacher

from earmark.audio.decode import open_recording
from earmark.audio.find import audio_files
from earmark.datasets.fingerprint import Fingerprinter, shared_audio
from earmark.errors import EarmarkError
from earmark.files import atomic_write
from earmark.models.builtin_constants import RATE

SYNTHETIC = "synthetic"
_LONGEST_S, _SHORTEST_S, _SEGMENT = 40, 0.05, 4 * RATE
_MAX_FILES, _MAX_PACKAGE_S = 3000, 3600  # So that speech and music do not crowd out the rest.
_SYNTHETIC_SOUNDS, _CLUSTERS = 4500, 600
_HALF_SPEED_SHARE = 0.08  # Played at half speed, the encoder hears up to 15 kHz.


@dataclass(frozen=True)
class Corpus:
    """All sounds, and a row for each segment of them."""

    audio: list[np.ndarray]
    """For each package, its sounds in a row, as 16-bit samples."""
    segments: np.ndarray
    """Rows of the package, and the first sample and the end of the segment."""
    clusters: np.ndarray
    is_synthetic: np.ndarray

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        """Map the corpus in the working `folder` into memory."""
        index = np.load(folder / "index.npz")
        audio = [np.load(folder / "decoded" / f"{name}.npy", "r") for name in index["packages"]]
        segments = index["segments"]
        return cls(
            audio, segments, index["clusters"], index["packages"][segments[:, 0]] == SYNTHETIC
        )


def _read(path: Path, longest_s: float) -> tuple[np.ndarray, int]:
    with open_recording(path) as recording:
        blocks, limit = [], longest_s * recording.sample_rate
        for block in recording.blocks():
            blocks.append(block.mean(1))
            if sum(map(len, blocks)) >= limit:
                break
        return np.concatenate(blocks)[: int(limit)], recording.sample_rate


def _fingerprint(samples: np.ndarray, rate: int) -> np.ndarray:
    fingerprinter = Fingerprinter(rate)
    fingerprinter.push(samples)
    return fingerprinter.finish()


def _recorded(package: Path) -> Iterator[tuple[np.ndarray, int]]:
    rng, seen, total_s = np.random.default_rng(0), set(), 0.0
    for path in rng.permutation(sorted(package.glob("*.*")))[:_MAX_FILES]:
        digest = hashlib.sha256(path.read_bytes()).digest()
        if digest in seen or total_s > _MAX_PACKAGE_S:
            continue
        seen.add(digest)
        try:
            samples, rate = _read(path, _LONGEST_S / 3 if "music" in str(path) else _LONGEST_S)
        except EarmarkError:
            continue  # A few files in the packages are empty or damaged.
        total_s += len(samples) / rate
        yield samples, rate


def _synthesised() -> Iterator[tuple[np.ndarray, int]]:
    return ((synthesise(number), RATE) for number in range(_SYNTHETIC_SOUNDS))


def _store(sounds: Iterable[tuple[np.ndarray, int]], teacher: Teacher, stem: Path) -> None:
    """Save the samples, and each segment's place and embedding, and each sound's fingerprint."""
    rng, audio, prints, rows, windows, end = np.random.default_rng(0), [], [], [], [], 0
    for samples, rate in sounds:
        if len(samples) < _SHORTEST_S * rate or not np.ptp(samples) > 0:
            continue
        prints.append(_fingerprint(samples, rate))
        slowed = rate >= 2 * RATE and rng.random() < _HALF_SPEED_SHARE
        sound = soxr.resample(samples - samples.mean(), rate, RATE * (1 + slowed))
        sound /= np.abs(sound).max() + 1e-20
        for segment in np.array_split(sound, max(round(len(sound) / _SEGMENT), 1)):
            if np.abs(segment).max() > 0.01:
                rows.append((len(prints) - 1, end, end + len(segment)))
                loudest = segment[max(np.abs(segment).argmax() - WINDOW // 3, 0) :][:WINDOW]
                windows.append(np.pad(loudest, (0, WINDOW - len(loudest))))
            end += len(segment)
        audio.append(np.round(32767 * sound).astype(np.int16))
    batches = torch.from_numpy(np.stack(windows))[:, None].split(64)
    embeddings = torch.cat([teacher(batch).means[:, -1024:] for batch in batches])
    np.save(stem.with_name(f"{stem.name}.npy"), np.concatenate(audio))
    with atomic_write(stem.with_name(f"{stem.name}.npz")) as scratch, scratch.open("wb") as file:
        ends = np.cumsum([len(codes) for codes in prints])
        np.savez(file, rows=rows, embeddings=embeddings, codes=np.concatenate(prints), ends=ends)


def _overlapping(prints: list[np.ndarray], excluded: list[Path]) -> set[int]:
    """Return which of the fingerprints share audio with a file under the `excluded` folders."""
    paths = [path for folder in excluded for path in audio_files(folder)]
    pairs = shared_audio(prints + [_fingerprint(*_read(path, 3600)) for path in paths])
    found = {first for first, second, _ in pairs if first < len(prints) <= second}
    print(f"{len(found)} of {len(prints)} sounds share audio with {len(paths)} excluded files.")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the working folder of pretraining")
    parser.add_argument("yamnet", type=Path, help="the teacher's .tflite file")
    parser.add_argument("--exclude", type=Path, nargs="*", default=[], help="the test sets")
    given = parser.parse_args()
    teacher, decoded = Teacher(given.yamnet), given.folder / "decoded"
    decoded.mkdir(exist_ok=True)
    packages = [n for n in package_names() if (given.folder / "packages" / n).exists()]
    packages = [SYNTHETIC, *packages]
    for name in packages:
        if not (decoded / f"{name}.npz").exists():
            print("Decoding", name, flush=True)
            package = given.folder / "packages" / name
            _store(
                _synthesised() if name == SYNTHETIC else _recorded(package), teacher, decoded / name
            )
    prints, rows, embeddings = [], [], []
    for number, name in enumerate(packages):
        stored = np.load(decoded / f"{name}.npz")
        rows += [(len(prints) + sound, number, *span) for sound, *span in stored["rows"]]
        prints += np.split(stored["codes"], stored["ends"][:-1])
        embeddings.append(stored["embeddings"])
    rows = np.array(rows)
    kept = ~np.isin(rows[:, 0], list(_overlapping(prints, given.exclude) if given.exclude else []))
    points = np.concatenate(embeddings)[kept]
    points -= points.mean(0)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    clusters = MiniBatchKMeans(_CLUSTERS, batch_size=4096, random_state=0).fit_predict(points)
    np.savez(
        given.folder / "index.npz", packages=packages, segments=rows[kept, 1:], clusters=clusters
    )
    hours = np.diff(rows[kept, 2:]).sum() / RATE / 3600
    print(f"{len(packages) - 1} packages, {kept.sum()} segments, {hours:.1f} hours.")


if __name__ == "__main__":
    main()
