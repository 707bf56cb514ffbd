"""A data set that has been read, measured and grouped: where every job on labelled data starts."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from earmark.datasets.clip_stats import ClipStats, measure_clips
from earmark.datasets.clips import ABSENT, PRESENT, Clip, Dataset, Indices, Targets, targets_of
from earmark.datasets.groups import Groups, find_groups, groups_per_class
from earmark.datasets.load import Data, LoadedData, load_data
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, log, some


@dataclass(frozen=True)
class Corpus:
    """A data set with one row of statistics, targets and groups for each clip.

    Attributes:
        dataset: The clips that could be read.
        stats: One for each clip.
        targets: `(clips, classes)`.
        multi_label: Whether each class is its own yes-or-no question.
        groups: Which clips share a source.
        failures: A message for each input that is missing or unreadable.
        merged_labels: Spellings that were taken for one class.
    """

    dataset: Dataset
    stats: tuple[ClipStats, ...]
    targets: Targets
    multi_label: bool
    groups: Groups
    failures: tuple[str, ...]
    merged_labels: tuple[tuple[str, ...], ...]

    @property
    def clips(self) -> tuple[Clip, ...]:
        """The clips, in the order of the rows of `targets`."""
        return self.dataset.clips

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, in the order of the columns of `targets`."""
        return self.dataset.labels

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 that changes with any clip's audio, labels or boxes."""
        clips = [(f.digest, c.boxes_s) for c, f in zip(self.clips, self.stats, strict=True)]
        return hashlib.sha256(repr(clips).encode() + self.targets.tobytes()).hexdigest()

    def with_absolute_paths(self) -> Corpus:
        """Return a copy whose paths do not depend on the current folder."""
        clips = tuple(replace(clip, path=clip.path.absolute()) for clip in self.clips)
        annotated = {path.absolute(): boxes for path, boxes in self.dataset.annotated.items()}
        return replace(self, dataset=replace(self.dataset, clips=clips, annotated=annotated))

    def has_background(self, clips: Indices) -> bool:
        """Return whether any of the clips with these indices was labelled as holding no class.

        Hard negatives and the audio around them do not count: they are too narrow a sample.
        """
        empty = clips[(self.targets[clips] == ABSENT).all(1)]
        return any(not self.clips[index].is_assumed for index in empty)

    @property
    def single_source_classes(self) -> list[str]:
        """The classes whose clips are all in one group, so that none can be held out."""
        sources = groups_per_class(self.targets == PRESENT, self.groups.index)
        return [label for label, number in zip(self.labels, sources, strict=True) if number == 1]


def read_corpus(
    data: Data, options: DataOptions | None, known: Sequence[str] = (), for_training: bool = False
) -> Corpus:
    """Read labelled data, decode its audio once, and group its clips.

    Args:
        data: Folders or label files, which are joined.
        options: How to read them, or `None` for the defaults.
        known: The classes of a model that the data is read for. Their spelling wins.
        for_training: Whether to add the unlabelled audio around reviewed detections.

    Returns:
        The corpus. Files that cannot be read are left out and named in its `failures`.

    Raises:
        EarmarkError: The labels are ambiguous or faulty, or no labelled audio can be read.
        UsageError: An option does not fit the data.
    """
    loaded = load_data(data, options or DataOptions(), known, for_training)
    for line in loaded.provenance.lines():
        log.info(line)
    for doubt in loaded.provenance.doubts:
        log.warning(doubt)
    if left_out := loaded.provenance.unlabelled_recordings:
        log.warning(
            f"Left out {count(len(left_out), 'file')} without a label: {some(left_out, 3)}."
        )
    return build_corpus(loaded, known)


def build_corpus(loaded: LoadedData, known: Sequence[str] = ()) -> Corpus:
    """Decode, measure and group loaded clips. This is the second half of `read_corpus`.

    Args:
        loaded: The result of `load_data`.
        known: The classes of a model that it is for. With these, it may be all background.

    Raises:
        EarmarkError: No labelled audio can be read, or it has no class.
        UsageError: The band lies above all of the audio.
    """
    measured = measure_clips(loaded.dataset)
    failures = loaded.failures + measured.failures
    clips = measured.dataset.clips
    if not clips:
        remedy = "If the labels are in another column, name it with --label-column."
        cause = some(failures, 2) if failures else " ".join([*loaded.provenance.notes[:2], remedy])
        raise EarmarkError(f"The data holds no labelled audio that can be read. {cause}")
    labels = tuple(sorted({label for clip in clips for label in clip.labels}))
    if not labels and not known:
        cause = f" {some(failures, 2)}" if failures else ""
        raise EarmarkError(
            "The data holds no class, only background. Label some clips, or name the labels with "
            f"--label-column or --classes.{cause}"
        )
    top_hz = max(clip_stats.sample_rate for clip_stats in measured.stats) / 2
    if (band_hz := loaded.dataset.band_hz) and band_hz[0] >= top_hz:
        raise UsageError(
            f"The band starts at {band_hz[0]:g} Hz, but the audio ends at {top_hz:g} Hz. "
            "Choose a lower --band, or use the original recordings."
        )
    dataset, targets = replace(measured.dataset, labels=labels), targets_of(clips, labels)
    return Corpus(
        dataset,
        measured.stats,
        targets,
        dataset.multi_label,
        find_groups(clips, measured.stats, targets),
        failures,
        loaded.merged_labels,
    )
