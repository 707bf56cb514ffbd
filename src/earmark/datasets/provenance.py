"""An account of how the data was read: which files and columns were used, and which were not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from earmark.datasets.formats import class_folders, dcase_few_shot, raven
from earmark.datasets.inventory import MODEL_OUTPUT, Source
from earmark.datasets.join import JoinedLabels
from earmark.datasets.path_fields import folders_between
from earmark.messages import count, some


@dataclass(frozen=True)
class ReadFiles:
    """Label files of one format that were read in the same way, or a folder of class folders."""

    format: str
    files: list[str]
    columns: dict[str, str]
    """The column, tier or folder level of each role."""
    unused_columns: list[str]


@dataclass(frozen=True)
class Provenance:
    """What became of every file of the data."""

    read: list[ReadFiles]
    unused_files: dict[str, list[str]]
    """The files that were not read, under the reason."""
    unlabelled_recordings: list[str]
    """The audio files that nothing gives a label, and that are left out."""
    notes: list[str]
    """What was assumed or left out, as sentences."""
    doubts: list[str]
    """Signs that the data was meant to be read in another way, each with the option for it."""

    def lines(self) -> Iterator[str]:
        """Yield the account of the label files as sentences."""
        for files in self.read:
            roles = ", ".join(f"{role} from '{name}'" for role, name in files.columns.items())
            yield f"Read {some(files.files, 1)} ({files.format}){': ' * bool(roles)}{roles}."
            if files.unused_columns:
                yield f"Columns not used: {', '.join(files.unused_columns)}."
        for reason, paths in self.unused_files.items():
            yield f"Not used ({reason}): {some(paths, 3)}."
        yield from self.notes[:5]
        if len(self.notes) > 5:
            yield f"`check --format json` lists {len(self.notes) - 5} more notes."


def trace_provenance(sources: list[Source], joined: JoinedLabels) -> Provenance:
    """Return the account of the inventory `sources`, and of the labels `joined` from it."""
    read: dict[object, ReadFiles] = {
        folder: ReadFiles(class_folders.NAME, [str(folder)], {"label": found.label_field}, [])
        for folder, found in joined.class_folders.items()
    }
    unused = defaultdict(list)
    notes = [note for found in joined.class_folders.values() for note in found.notes]
    for source in sources:
        for path, labels in source.label_files.items():
            columns = {role: name for role, name in labels.columns.items() if name}
            alike = read.setdefault(
                (labels.format, *columns.items()), ReadFiles(labels.format, [], columns, [])
            )
            alike.files.append(str(path))
            alike.unused_columns[:] = dict.fromkeys(alike.unused_columns + labels.unused_columns)
            notes += labels.notes
        for path, reason in source.unused.items():
            unused[reason].append(str(path))
    if joined.repeated_boxes:
        notes.insert(0, f"Left out {count(joined.repeated_boxes, 'box')} that repeat another.")
    rows = Counter((clip.path, clip.channel) for clip in joined.placed.clips)
    if repeated := [path.name for (path, _), number in rows.items() if number > 1]:
        notes.insert(0, f"Listed in several rows, whose labels all count: {some(repeated, 3)}.")
    if joined.placed.boxes:
        between = "background" if joined.placed.complete else "unlabelled, as they are partial"
        boxes = count(len(joined.placed.boxes), "box")
        notes.insert(0, f"The annotations have {boxes}. The audio between them is {between}.")
    unlabelled, doubts = list(map(str, joined.unlabelled)), list(_doubts(sources, joined))
    return Provenance(list(read.values()), dict(unused), unlabelled, notes, doubts)


def _doubts(sources: list[Source], joined: JoinedLabels) -> Iterator[str]:
    for found in joined.class_folders.values():
        yield from found.doubts
    for source in sources:
        outputs = [
            path
            for path, reason in source.unused.items()
            if reason == MODEL_OUTPUT and _is_foreign(path, source)
        ]
        if outputs and source.path in joined.class_folders:
            yield (
                f"The folders are taken as the classes, since a model wrote {some(outputs, 2)}. "
                "To learn from its answers instead, check them and add --reviewed."
            )
    placed = joined.placed
    unnamed = {raven.UNNAMED}, {dcase_few_shot.QUERY}
    paths = {box.path.parent: box.path for box in placed.boxes if set(box.labels) in unnamed}
    if len(folders := sorted({folder.name for folder in paths})) > 1:
        level = max(len(folders_between(s.root, path)) for s in sources for path in paths.values())
        yield (
            f"The boxes in the folders {some(folders, 3)} have no names, so all are one class. "
            f"If those folders are the classes, add --label-column folder{max(level, 1)}."
        )
    classes = {label.casefold() for clip in placed.clips for label in clip.labels}
    in_class_folders = sum(path.parent.name.casefold() in classes for path in joined.unlabelled)
    if in_class_folders > len(placed.clips):
        yield (
            f"A table leaves out {count(in_class_folders, 'recording')} in folders that are named "
            "like its classes. To read those folders instead, name the table in --ignore-file."
        )


def _is_foreign(output: Path, source: Source) -> bool:
    """Earmark's own results often lie beside the clips that it learned from, and raise no doubt."""
    name = output.name.casefold()
    is_sidecar = ".earmark." not in name and source.locator.named_after(output) is not None
    return output in source.foreign_outputs or "birdnet" in name or is_sidecar
