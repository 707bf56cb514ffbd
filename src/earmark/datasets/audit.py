"""What is in a data set, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.datasets.clips import ABSENT, PRESENT, Indices, strata_of
from earmark.datasets.corpus import Corpus
from earmark.datasets.groups import Pair, groups_per_class
from earmark.errors import EarmarkError
from earmark.messages import count, some

_EXAMPLES = 6
_MIN_CLASS_CLIPS = 10
# An amplitude of -80 dBFS.
_SILENT_PEAK = 1e-4
_MAX_CLIPPED_SHARE = 0.01


@dataclass(frozen=True)
class Finding:
    """One kind of fault, with a sentence about it and the items that have it."""

    kind: str
    """A fixed name for programs, such as `unreadable`."""
    serious: bool
    """Whether it can make a model wrong or a score untrue."""
    summary: str
    items: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.summary}: {some(self.items, 3)}"


def describe(corpus: Corpus) -> dict[str, Any]:
    """Count what is in a data set.

    Args:
        corpus: The data.

    Returns:
        Plain JSON values: `clips`, `hours`, `multi_label`, counts for each of `classes` and for
        `background`, tallies of `sample_rates`, `channels`, `folds` and `splits`, the range of
        `duration_s`, a sentence on the `groups`, and a few `examples` of clips.
    """
    durations_s = np.array([clip_stats.duration_s for clip_stats in corpus.stats])
    present = corpus.targets == PRESENT
    members = np.column_stack([present, ~present.any(1)])
    sources = groups_per_class(members, corpus.groups.index)
    rows = [
        {"clips": int(own.sum()), "hours": float(durations_s[own].sum() / 3600), "groups": int(n)}
        for own, n in zip(members.T, sources, strict=True)
    ]
    return {
        "clips": len(durations_s),
        "hours": float(durations_s.sum() / 3600),
        "multi_label": corpus.multi_label,
        "classes": dict(zip(corpus.labels, rows, strict=False)),
        "background": rows[-1],
        "sample_rates": _tally([clip_stats.sample_rate for clip_stats in corpus.stats]),
        "channels": _tally([clip_stats.channels for clip_stats in corpus.stats]),
        "duration_s": dict(
            zip(
                ("min", "median", "max"),
                np.quantile(durations_s, [0, 0.5, 1]).tolist(),
                strict=True,
            )
        ),
        "folds": _tally([clip.fold for clip in corpus.clips if clip.fold]),
        "splits": _tally([clip.split for clip in corpus.clips if clip.split]),
        "groups": corpus.groups.description,
        "examples": _examples(corpus),
    }


def _examples(corpus: Corpus) -> list[dict[str, Any]]:
    """A few clips from all over the data, with as many different labels as fit."""
    spread = np.linspace(0, len(corpus.clips) - 1, _EXAMPLES).astype(int).tolist()
    of_class = {corpus.clips[index].labels: index for index in range(len(corpus.clips))[::-1]}
    firsts = sorted(of_class.values())[: _EXAMPLES // 2]
    examples = []
    for index in sorted(list(dict.fromkeys([*firsts, *spread[::-2], *spread]))[:_EXAMPLES]):
        clip = corpus.clips[index]
        examples.append(
            {
                "file": str(clip.path),
                "labels": list(clip.labels),
                "known_absent": None if clip.negatives is None else list(clip.negatives),
                "start_s": clip.start_s,
                "end_s": clip.start_s + corpus.stats[index].duration_s,
                "group": int(corpus.groups.index[index]) + 1,
                "given_group": clip.group,
                "split": clip.split,
                "fold": clip.fold or None,
            }
        )
    return examples


def require_two_classes(corpus: Corpus, by_steps: bool = True) -> None:
    """Raise `EarmarkError` unless a clip of `corpus` lacks some class, which gives a choice.

    For a model that learns `by_steps`, the gaps between annotated events do too.
    """
    has_gaps = by_steps and bool(corpus.dataset.annotated)
    if not corpus.labels or not (has_gaps or (corpus.targets == ABSENT).any()):
        found = f"only '{corpus.labels[0]}'" if corpus.labels else "no class"
        raise EarmarkError(
            f"The data holds {found}. Add another class, or a folder 'background' of other sounds."
        )


def _tally(values: Sequence[object]) -> dict[str, int]:
    return dict(Counter(map(str, values)).most_common())


def audit(corpus: Corpus, without_folders: bool = False) -> list[Finding]:
    """List what is wrong with the data.

    Args:
        corpus: The data.
        without_folders: Whether to leave out where files are, so that the list can be passed on.

    Returns:
        The findings, the serious ones first.
    """
    if without_folders:
        clips = tuple(replace(clip, path=Path(clip.path.name)) for clip in corpus.clips)
        failures = (f"{count(len(corpus.failures), 'input')}; see `earmark check`",)
        dataset = replace(corpus.dataset, clips=clips)
        corpus = replace(corpus, dataset=dataset, failures=failures if corpus.failures else ())
    checks = (
        _file_findings,
        _class_findings,
        _split_findings,
        _sample_rate_findings,
        _duplicate_findings,
    )
    found = (finding for check in checks for finding in check(corpus) if finding.items)
    return sorted(found, key=lambda finding: not finding.serious)


def _file_findings(corpus: Corpus) -> Iterator[Finding]:
    yield Finding("unreadable", True, "Missing or unreadable, so left out", corpus.failures)
    pairs = list(zip(corpus.clips, corpus.stats, strict=True))
    # Relative to the set's own level, so that a quiet recorder is not taken for a dead one.
    quiet = min(_SILENT_PEAK, np.median([clip_stats.peak for clip_stats in corpus.stats]) / 100)
    silent = tuple(
        str(clip) for clip, clip_stats in pairs if clip_stats.peak <= quiet and clip.labels
    )
    yield Finding("silent", True, "Labelled, but silent", silent)
    truncated = dict.fromkeys(
        str(clip.path) for clip, clip_stats in pairs if clip_stats.is_truncated
    )
    yield Finding("truncated", False, "Shorter than their headers state", tuple(truncated))
    clipped = tuple(
        str(clip) for clip, clip_stats in pairs if clip_stats.clipped_share > _MAX_CLIPPED_SHARE
    )
    yield Finding(
        "clipped", False, f"Over {_MAX_CLIPPED_SHARE:.0%} of samples are clipped", clipped
    )


def _class_findings(corpus: Corpus) -> Iterator[Finding]:
    sizes = (corpus.targets == PRESENT).sum(0)
    tiny = (
        f"{name} ({n})"
        for name, n in zip(corpus.labels, sizes, strict=True)
        if n < _MIN_CLASS_CLIPS
    )
    yield Finding("tiny_class", True, f"Classes with under {_MIN_CLASS_CLIPS} clips", tuple(tiny))
    yield Finding(
        "single_source",
        True,
        "No independent score exists for a class with a single source",
        tuple(corpus.single_source_classes),
    )
    yield Finding(
        "shared_source",
        True,
        "Too few sources to split by, so the score holds only for these and not for a new one",
        tuple(corpus.groups.shared_sources),
    )
    yield Finding(
        "similar_labels",
        True,
        "Labels that differ only in case or spaces were merged (--classes keeps them apart)",
        tuple(" = ".join(map(repr, spellings)) for spellings in corpus.merged_labels),
    )


def _split_findings(corpus: Corpus) -> Iterator[Finding]:
    present = corpus.targets == PRESENT
    for kind in ("fold", "split"):
        rows: dict[str, list[int]] = defaultdict(list)
        parts_of: dict[int, dict[str, int]] = defaultdict(dict)
        for index, (clip, group) in enumerate(zip(corpus.clips, corpus.groups.index, strict=True)):
            if part := getattr(clip, kind):
                rows[part].append(index)
                parts_of[group].setdefault(part, index)
        lacking = (
            f"{corpus.labels[label]} in {kind} {part}"
            for part, members in rows.items()
            for label in np.flatnonzero(~present[members].any(0))
        )
        yield Finding(f"missing_from_{kind}", True, f"A {kind} lacks a class", tuple(lacking))
        crossing = (
            " and ".join(
                f"{corpus.clips[i].path.name} ({kind} {part})" for part, i in parts.items()
            )
            for parts in parts_of.values()
            if len(parts) > 1
        )
        summary = f"Clips of one source are in different {kind}s"
        yield Finding(f"group_crosses_{kind}s", True, summary, tuple(crossing))


def _sample_rate_findings(corpus: Corpus) -> Iterator[Finding]:
    rates, column = np.unique(
        [clip_stats.sample_rate for clip_stats in corpus.stats], return_inverse=True
    )
    strata = strata_of(corpus.targets)
    names = [*corpus.labels, "background"]
    counts: Indices = np.zeros((len(names), len(rates)), np.intp)
    np.add.at(counts, (strata, column), 1)
    separated = []
    for name, own in zip(names, counts, strict=True):
        others = counts.sum(0) - own
        if own.any() and others.any():
            histograms = counts[counts.any(1)]
            # Histogram intersection of this class's rates with those of each class.
            overlap = np.minimum(
                own / own.sum(), histograms / histograms.sum(1, keepdims=True)
            ).sum(1)
            if overlap.min() <= 0.1:
                separated.append(f"{name} ({rates[own.argmax()]} Hz)")
    summary = "Sample rate alone separates classes, so a model may learn the recorder"
    yield Finding("sample_rate_separates", True, summary, tuple(separated))


def _duplicate_findings(corpus: Corpus) -> Iterator[Finding]:
    def named(pairs: Sequence[Pair]) -> tuple[str, ...]:
        return tuple(f"{corpus.clips[one]} and {corpus.clips[other]}" for one, other in pairs)

    duplicates, overlaps = corpus.groups.duplicates, corpus.groups.overlaps
    conflicting = [
        (one, other)
        for one, other in duplicates
        if corpus.clips[one].labels != corpus.clips[other].labels
        and corpus.stats[one].digest == corpus.stats[other].digest
    ]
    yield Finding(
        "conflicting_labels", True, "The same audio has different labels", named(conflicting)
    )
    summary = f"{count(len(duplicates), 'duplicate')}, kept in one group"
    yield Finding("duplicate", False, summary, named(duplicates))
    summary = f"Shared audio in {count(len(overlaps), 'pair')} of clips, kept in one group"
    yield Finding("overlap", False, summary, named(overlaps))
