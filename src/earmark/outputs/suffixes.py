"""What the suffix of an output says about its format."""

from collections.abc import Mapping
from pathlib import Path

from earmark.audio.find import AUDIO_SUFFIXES
from earmark.errors import UsageError
from earmark.files import WORKBOOKS

_NOT_TEXT_TABLES = {*WORKBOOKS, *AUDIO_SUFFIXES}
_NOT_TEXT_TABLES |= {".docx", ".html", ".npy", ".onnx", ".parquet", ".pdf", ".png", ".xml", ".zip"}


def format_of(path: Path, by_suffix: Mapping[str, str]) -> str | None:
    """Return the format that `by_suffix` gives for a path, or `None` if its suffix says nothing.

    Raises:
        UsageError: If the suffix promises a kind of file that is not a text table.
    """
    suffix = path.suffix.lower()
    if suffix in _NOT_TEXT_TABLES:
        raise UsageError(f"{path}: this is not written as {suffix}. Use {', '.join(by_suffix)}.")
    return by_suffix.get(suffix)


def delimiter_of(path: Path) -> str:
    """Return the separator for a plain table: a tab for `.tsv`, and otherwise a comma."""
    return format_of(path, {".csv": ",", ".tsv": "\t"}) or ","
