"""What a model remembers of the audio that it has seen, so that `evaluate` can leave that out.

Digests recognise unchanged samples and files. A sparse sample of each clip's fingerprint
recognises the same audio at another rate, gain or encoding, and cuts of a few seconds from it.
"""

import base64
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.fingerprint import KEY_SHIFTS, SILENT, Codes, key_of
from earmark.errors import EarmarkError

DIGESTS_KEY, FINGERPRINTS_KEY = "earmark.seen", "earmark.fingerprints"
# One code is kept for every half second, or more thinly where that would pass about 1 MB.
_SPACING_CODES, _MAX_CODES, _MIN_CODES_PER_CLIP = 32, 1 << 16, 8
_MIN_COMPARED_CODES, _NEIGHBOURS, _MAX_DIFFERING_BITS = 4, 3, 12


def seen_metadata(stats: Sequence[ClipStats]) -> dict[str, str]:
    """Return entries for a model file's metadata that describe the clips with these `stats`."""
    audible = [np.flatnonzero(clip_stats.fingerprint != SILENT) for clip_stats in stats]
    spacing = max(_SPACING_CODES, sum(map(len, audible)) // _MAX_CODES)
    rows = [np.zeros((0, 3), np.uint64)]
    for number, (clip_stats, positions) in enumerate(zip(stats, audible, strict=True)):
        wanted = min(max(len(positions) // spacing, _MIN_CODES_PER_CLIP), len(positions))
        kept = positions[((np.arange(wanted) + 0.5) * len(positions) / max(wanted, 1)).astype(int)]
        columns = np.full(wanted, number), kept, clip_stats.fingerprint[kept]
        rows.append(np.stack([column.astype(np.uint64) for column in columns], axis=1))
    table = np.concatenate(rows).T.astype("<u8").tobytes()
    digests = {
        digest for clip_stats in stats for digest in (clip_stats.digest, clip_stats.file_digest)
    }
    return {
        DIGESTS_KEY: " ".join(sorted(digests)),
        FINGERPRINTS_KEY: base64.b64encode(zlib.compress(table)).decode(),
    }


def find_seen(metadata: Mapping[str, str], stats: Sequence[ClipStats]) -> NDArray[np.bool_]:
    """Return, for each clip's `stats`, whether a model with this `metadata` has seen its audio."""
    digests = set(metadata.get(DIGESTS_KEY, "").split())
    seen = np.array([not digests.isdisjoint((f.digest, f.file_digest)) for f in stats], bool)
    if stored := metadata.get(FINGERPRINTS_KEY):
        index = _SampledFingerprints(stored)
        for number in np.flatnonzero(~seen).tolist():
            seen[number] = index.overlaps(stats[number].fingerprint)
    return seen


class _SampledFingerprints:
    def __init__(self, stored: str) -> None:
        try:
            table = np.frombuffer(zlib.decompress(base64.b64decode(stored)), "<u8").reshape(3, -1)
        except (ValueError, zlib.error) as error:
            raise EarmarkError("The model's record of its training audio is damaged.") from error
        (self._clips, self._positions), self._codes = table[:2].astype(np.int64), table[2]
        keys = [key_of(self._codes, shift) for shift in KEY_SHIFTS]
        self._sorted = [(np.sort(own), own.argsort()) for own in keys]

    def overlaps(self, codes: Codes) -> bool:
        """Return whether a clip with this fingerprint shares audio with a stored one."""
        return any(self._is_match(codes, *match) for match in self._candidate_matches(codes))

    def _candidate_matches(self, codes: Codes) -> set[tuple[int, int]]:
        """The stored clips, each with an offset into `codes`, at which one code is nearly equal."""
        found: set[tuple[int, int]] = set()
        for shift, (keys, order) in zip(KEY_SHIFTS, self._sorted, strict=True):
            first = keys.searchsorted(key_of(codes, shift))
            for neighbour in range(_NEIGHBOURS if len(keys) else 0):
                rows = order.take(first + neighbour, mode="clip")
                near = np.flatnonzero(
                    np.bitwise_count(self._codes[rows] ^ codes) <= _MAX_DIFFERING_BITS
                )
                offsets = near - self._positions[rows[near]]
                found.update(zip(self._clips[rows[near]].tolist(), offsets.tolist(), strict=True))
        return found

    def _is_match(self, codes: Codes, clip: int, offset: int) -> bool:
        own = slice(*self._clips.searchsorted([clip, clip + 1]))
        positions = self._positions[own] + offset
        inside = (positions >= 0) & (positions < len(codes))
        stored, heard = self._codes[own][inside], codes[positions[inside]]
        errors = np.bitwise_count(stored ^ heard)[heard != SILENT] / 64
        return (
            len(errors) >= _MIN_COMPARED_CODES and errors.mean() < 0.33 - 0.3 / len(errors) ** 0.5
        )
