"""Accounting for every file of the data: it is audio, is read for labels, or is named as unused."""

import functools
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from earmark.audio.find import is_audio, visible_files
from earmark.datasets.formats import LABEL_SUFFIXES, is_named_as_model_output, read_label_file
from earmark.datasets.formats.base import FaultyLabelFile, FileLabels
from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.files import WORKBOOKS
from earmark.tables.header import has_audio_suffix
from earmark.tables.read import read_text

_UNKNOWN = "no labels were found in it"
_NO_ROWS = "has no rows"
MODEL_OUTPUT = "a model's answers; see --reviewed"
# Pictures, documents, programs, the waveform caches of audio editors, and the index of `embed`.
_NEVER_LABELS = re.compile(
    r"(?i).*\.(png|jpe?g|gif|svg|tiff?|bmp|pdf|md|rst|html?|docx?|py|r|m|sh|ipynb|onnx"
    r"|tflite|pt|md5|sha\d+|m3u8?|asd|pkf?|sfk|reapeaks|ini|(earmark\.scores|rows)\.csv)"
    r"|(.*[-_ .])?(readme|licen[cs]e|copying|citation|changelog|attribution)(\..*)?"
    r"|thumbs\.db|.*(credits|(check|md5|sha\d+)sums?)(\..*)?"
)
# An archive may well be the one that the audio came in, so only its name counts.
_ARCHIVE = re.compile(r"(?i)\.(zip|t?gz|bz2|xz|tar|7z|rar|z\d\d)")
_LABEL_NAME = re.compile(
    r"(?i)label|annot|truth|selections|^(meta|train|test).*\.(csv|tsv|jsonl|xlsx|parquet)$"
    r"|\.(csv|tsv|jsonl?)\.gz$|\.(db|sqlite3?|mat|rds|rdata|feather|arrow)$"
)
_LABEL_HEADER = re.compile(r"(?i).*\b(label|class|categor|species|annotation)")
_TABLE_FOLDER = re.compile(
    r"(?i)(.*[-_ .])?(meta(data)?|label|annotation|table|selection|csv|truth)s?"
)
_SAMPLED_BYTES = 1 << 20
# A text that names this many recordings is about them.
_MIN_MENTIONS = 3


@dataclass
class Source:
    """One folder or label file that the user gave."""

    path: Path
    root: Path
    """The folder that its audio is under, and that folder levels count from."""
    locator: AudioLocator
    audio: list[Path] = field(default_factory=list)
    """The recordings under it, if it is a folder."""
    label_files: dict[Path, FileLabels] = field(default_factory=dict)
    """What each of its label files says."""
    unused: dict[Path, str] = field(default_factory=dict)
    """Its other files, each with the reason why it is not read."""
    foreign_outputs: set[Path] = field(default_factory=set)
    """Those of them whose content shows that a model other than earmark's wrote them."""


def take_inventory(paths: list[Path], options: DataOptions) -> list[Source]:
    """List the audio of the data and read its label files.

    Args:
        paths: Folders and label files. A label file finds its audio near itself, or under any of
            the folders.
        options: How to read them.

    Returns:
        What each path holds.

    Raises:
        EarmarkError: A path is missing, a label file is faulty, or a file that seems to hold
            labels cannot be read as any format.
        UsageError: A pattern of files to ignore matches none.
    """
    for path in paths:
        if not path.exists():
            raise EarmarkError(f"{path}: no such file or folder.")
        if path.is_file() and is_audio(path):
            raise EarmarkError(f"{path}: one audio file is no data set. Give a folder or a table.")
    folders = [path for path in paths if path.is_dir()]
    given = {os.path.abspath(path) for path in paths}
    listing = functools.cache(lambda root: list(visible_files(root)))
    audio = functools.cache(lambda root: list(filter(is_audio, listing(root))))
    locator = functools.cache(
        lambda root: AudioLocator(list(dict.fromkeys([root, *folders])), audio)
    )
    for pattern in options.ignore_files:
        found = (p for root in folders for p in listing(root) if _matches_pattern(p, root, pattern))
        if all(map(is_audio, found)):
            raise UsageError(
                f"--ignore-file '{pattern}' matches no file in the data's folders that could hold "
                "labels. Correct it, or leave it out. It does not leave out recordings."
            )
    sources = []
    for path in paths:
        root = path if path in folders else _audio_root(path)
        sources.append(source := Source(path, root, locator(root)))
        if path in folders:
            source.audio = audio(path)
            others = (file for file in listing(path) if not is_audio(file))
            _read_folder(source, [f for f in others if os.path.abspath(f) not in given], options)
        else:
            source.label_files[path] = _read_given(path, source.locator, options)
    return sources


def refuse_unread_labels(source: Source, classes: set[str]) -> None:
    """Before folders become the classes, stop at an unread file that looks like labels.

    Args:
        source: The folder.
        classes: The names of its class folders. A file that has them all, such as a list of the
            classes, agrees with them.

    Raises:
        EarmarkError: A file's name, type or header suggests labels.
    """
    for path, reason in source.unused.items():
        if reason == _NO_ROWS and _LABEL_NAME.search(path.name):
            raise EarmarkError(
                f"{path}: has no rows. Export it again. {_ignore_remedy(source, path)}"
            )
        if reason == _UNKNOWN and _looks_like_labels(path):
            text = _sample(path).casefold()
            if not (classes and all(name.casefold() in text for name in classes)):
                raise EarmarkError(
                    f"{path}: looks like a file of labels, but names no recording. Name it after "
                    "its recording, or name the column of the audio's names or ids with "
                    f"--path-column. {_ignore_remedy(source, path)}"
                )


def _audio_root(table: Path) -> Path:
    """The table's folder or, for one such as `meta/` that holds no audio, the folder above."""
    is_set_apart = _TABLE_FOLDER.fullmatch(table.resolve().parent.name) and not any(
        map(is_audio, visible_files(table.parent))
    )
    return Path(os.path.normpath(table.parent / "..")) if is_set_apart else table.parent


def _read_given(path: Path, locator: AudioLocator, options: DataOptions) -> FileLabels:
    labels = _read(path, locator, options)
    if labels is None:
        raise EarmarkError(
            f"{path}: no column names audio files, and it is no known format of annotations. "
            "Call that column 'path', or use --path-column."
        )
    if labels.is_model_output and not options.reviewed:
        raise EarmarkError(
            f"{path}: holds a model's answers, not labels. Once you have checked them, "
            "add --reviewed."
        )
    return labels


def _read_folder(source: Source, files: list[Path], options: DataOptions) -> None:
    errors: dict[Path, EarmarkError] = {}
    for path in files:
        source.unused[path] = _UNKNOWN
        if any(_matches_pattern(path, source.path, pattern) for pattern in options.ignore_files):
            source.unused[path] = "ignored"
        elif _NEVER_LABELS.fullmatch(path.name):
            source.unused[path] = "not a label file"
        elif is_named_as_model_output(path) and not options.reviewed:
            source.unused[path] = MODEL_OUTPUT
        elif path.suffix.lower() in LABEL_SUFFIXES:
            try:
                _read_found(source, path, options)
            except EarmarkError as error:
                errors[path] = error
    companions = {
        companion: labels.format
        for labels in source.label_files.values()
        for companion in labels.companions
    }
    for path in files if companions else ():
        if owner := next((p for p in (path, *path.parents) if p in companions), None):
            source.label_files.pop(path, None)
            source.unused[path] = f"goes with the {companions[owner]}"
    for path, reason in source.unused.items():
        if reason == _UNKNOWN and not _ARCHIVE.fullmatch(path.suffix):
            _refuse_if_about_audio(source, path, errors.get(path))


def _refuse_if_about_audio(source: Source, path: Path, fault: EarmarkError | None) -> None:
    """Stop at an unread file that says something about the recordings, or may do so."""
    is_sidecar = source.locator.named_after(path) is not None
    mentions = _count_mentions(path, source.locator)
    if fault is not None:
        is_opaque = path.suffix.lower() in (*WORKBOOKS, ".parquet")
        is_known = isinstance(fault, FaultyLabelFile | UsageError)
        if is_known or is_opaque or is_sidecar or mentions or _looks_like_labels(path):
            raise type(fault)(f"{fault} {_ignore_remedy(source, path)}")
    elif is_sidecar or mentions >= max(min(_MIN_MENTIONS, source.locator.count()), 1):
        raise _unknown_format(source, path, is_sidecar)


def _looks_like_labels(path: Path) -> bool:
    has_column = path.suffix.lower() in LABEL_SUFFIXES and _LABEL_HEADER.match(_sample(path))
    return bool(has_column or _LABEL_NAME.search(path.name))


def _read_found(source: Source, path: Path, options: DataOptions) -> None:
    labels = _read(path, source.locator, options)
    if labels is None:
        return
    if labels.is_model_output and not options.reviewed:
        source.unused[path] = MODEL_OUTPUT
        if labels.is_foreign_output:
            source.foreign_outputs.add(path)
    elif labels.entries or labels.notes or labels.failures:
        source.label_files[path] = labels
        del source.unused[path]
    else:
        source.unused[path] = _NO_ROWS


def _read(path: Path, locator: AudioLocator, options: DataOptions) -> FileLabels | None:
    """A failed copy or export leaves a blank file, so it is no evidence of a quiet recording."""
    is_text = path.suffix.lower() in (".txt", ".csv", ".tsv") and path.stat().st_size < 1024
    if not is_text or read_text(path, options.encoding).strip() or not locator.named_after(path):
        return read_label_file(path, options, locator)
    if is_named_as_model_output(path):
        return FileLabels([], is_model_output=True)
    problem = (
        f"{path}: is empty, so its recording is unlabelled. To say that it holds no event, give "
        "the file a header, such as start,end,label."
    )
    return FileLabels([], "empty file", failures=[problem])


def _matches_pattern(path: Path, folder: Path, pattern: str) -> bool:
    """A pattern may name the file, or a folder between it and `folder`."""
    plain = Path(pattern).parts
    return bool(plain) and any(
        place.parts[-len(plain) :] == plain or place.match(pattern)
        for place in (path, *path.parents[: len(path.relative_to(folder).parts) - 1])
    )


def _sample(path: Path) -> str:
    """The start of any file as text, in which to look for names."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        data = file.read(_SAMPLED_BYTES)
    return data.decode(json.detect_encoding(data), errors="replace")


def _count_mentions(path: Path, locator: AudioLocator) -> int:
    words = set(re.findall(r"[\w.+-]+", _sample(path)))
    # Short words and numbers occur anywhere, so they are no evidence.
    return sum(has_audio_suffix(word) or (len(word) > 3 and locator.has(word)) for word in words)


def _ignore_remedy(source: Source, path: Path) -> str:
    pattern = path.relative_to(source.path).as_posix()
    if recording := source.locator.named_after(path):
        pattern = "*" + path.name[len(recording) :]
    elif len(path.suffixes) > 1 and sum(p.suffixes == path.suffixes for p in source.unused) > 2:
        pattern = "*" + "".join(path.suffixes)
    return f"If it holds no labels, add --ignore-file '{pattern}'."


def _unknown_format(source: Source, path: Path, is_sidecar: bool) -> EarmarkError:
    cause = "is named after a recording" if is_sidecar else "names recordings"
    cause += " and may hold labels, but its format is not known"
    remedy = f"Save it as a table with the header {'start,end' if is_sidecar else 'path'},label"
    if path.suffix.lower() in (".txt", ".csv", ".tsv", *WORKBOOKS):
        options = "--start-column, --end-column" if is_sidecar else "--path-column"
        remedy += f", or name its columns (column1, ...) with {options} and --label-column"
    return EarmarkError(f"{path}: {cause}. {remedy}. {_ignore_remedy(source, path)}")
