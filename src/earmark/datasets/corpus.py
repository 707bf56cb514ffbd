"""A data set that has been read, measured and grouped: where every job on labelled data starts."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from earmark.datasets.clip_stats import ClipStats, survey
from earmark.datasets.clips import ABSENT, PRESENT, Clip, Dataset, Indices, Targets, targets_of
from earmark.datasets.groups import Groups, find_groups, sources_per_class
from earmark.datasets.load import Data, load_data
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError
from earmark.messages import some


@dataclass(frozen=True)
class Corpus:
    dataset: Dataset
    stats: tuple[ClipStats, ...]
    targets: Targets
    multi_label: bool
    groups: Groups
    failures: tuple[str, ...]
    merged_labels: tuple[tuple[str, ...], ...]

    @property
    def clips(self) -> tuple[Clip, ...]:
        return self.dataset.clips

    @property
    def labels(self) -> tuple[str, ...]:
        return self.dataset.labels

    @functools.cached_property
    def digest(self) -> str:
        """Changes with any clip's audio, labels or boxes."""
        clips = [(f.digest, c.boxes_s) for c, f in zip(self.clips, self.stats, strict=True)]
        return hashlib.sha256(repr(clips).encode() + self.targets.tobytes()).hexdigest()

    def with_absolute_paths(self) -> "Corpus":
        """With paths that hold in any current folder."""
        clips = tuple(replace(clip, path=clip.path.absolute()) for clip in self.clips)
        annotated = {path.absolute(): boxes for path, boxes in self.dataset.annotated.items()}
        return replace(self, dataset=replace(self.dataset, clips=clips, annotated=annotated))

    def has_background(self, clips: Indices) -> bool:
        """Hard negatives and their surroundings say too little about what a place sounds like."""
        empty = clips[(self.targets[clips] == ABSENT).all(1)]
        return any(not self.clips[index].is_assumed for index in empty)

    @property
    def single_source_classes(self) -> list[str]:
        sources = sources_per_class(self.targets == PRESENT, self.groups.index)
        return [label for label, number in zip(self.labels, sources, strict=True) if number == 1]


def read_corpus(
    data: Data, options: DataOptions | None, known: Sequence[str] = (), for_training: bool = False
) -> Corpus:
    loaded = load_data(data, options or DataOptions(), known, for_training)
    surveyed = survey(loaded.dataset)
    failures = loaded.failures + surveyed.failures
    clips = surveyed.dataset.clips
    if not clips:
        cause = f" {some(failures, 2)}" if failures else ""
        raise EarmarkError(f"The data holds no labelled audio that can be read.{cause}")
    labels = tuple(sorted({label for clip in clips for label in clip.labels}))
    if not labels and not known:
        cause = f" {some(failures, 2)}" if failures else ""
        raise EarmarkError(f"The data holds no class, only background.{cause}")
    dataset, targets = replace(surveyed.dataset, labels=labels), targets_of(clips, labels)
    return Corpus(
        dataset,
        surveyed.stats,
        targets,
        dataset.multi_label,
        find_groups(clips, surveyed.stats, targets),
        failures,
        loaded.merged_labels,
    )
