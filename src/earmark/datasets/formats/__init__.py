"""One module for each format of label file, behind the interface `base.Format`.

To add a format, write a module with `NAME`, `matches` and `read`, and list it in `FORMATS`.
`class_folders` reads data that has no label file. What several formats share is in `common`.
"""

from pathlib import Path

from earmark.datasets.formats import (
    audacity,
    audioset,
    batdetect2,
    birdclef,
    birdclef_soundscapes,
    dcase,
    dcase_few_shot,
    dcase_scenes,
    esc50,
    fsd50k,
    label_studio,
    raven,
    review,
    sonic_visualiser,
    soundevent,
    table,
    textgrid,
    urbansound8k,
)
from earmark.datasets.formats.base import FaultyLabelFile, FileLabels, Format, LabelFile
from earmark.datasets.formats.common.voting import majority_vote
from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError, first_line
from earmark.files import WORKBOOKS
from earmark.tables.read import TABLE_SUFFIXES, read_sheets

# The first that matches wins, so formats with a signature come before those known by their shape.
FORMATS: tuple[Format, ...] = (
    *(textgrid, soundevent, batdetect2, sonic_visualiser, raven, label_studio, audioset),
    *(esc50, urbansound8k, dcase_scenes, dcase_few_shot, fsd50k, birdclef),
    *(birdclef_soundscapes, review, dcase, audacity, table),
)
LABEL_SUFFIXES = (*TABLE_SUFFIXES, ".textgrid", ".svl", ".ann", ".lab")
_MODEL_MARKS = (".earmark.", ".birdnet.", "sample_submission")


def read_label_file(
    path: Path, options: DataOptions, locator: AudioLocator | None = None
) -> FileLabels | None:
    """Read a label file in whichever format it has.

    Args:
        path: The file.
        options: The user's choice of columns and encoding.
        locator: The recordings that the file may name, if they are at hand.

    Returns:
        What it says, or `None` if no format matches.

    Raises:
        EarmarkError: The file is faulty or ambiguous.
    """
    sheets = read_sheets(path) if path.suffix.lower() in WORKBOOKS else [None]
    files = (LabelFile(path, options, locator, sheet) for sheet in sheets)
    found = [labels for file in files if (labels := _read(file))]
    if len(found) > 1:
        raise EarmarkError(f"{path}: {len(found)} sheets list audio. Save each as its own file.")
    return found[0] if found else None


def is_named_as_model_output(path: Path) -> bool:
    """Return whether `path` has a name that earmark or BirdNET gives to its results."""
    return any(mark in path.name.casefold() for mark in _MODEL_MARKS)


def _read(file: LabelFile) -> FileLabels | None:
    reader = next((candidate for candidate in FORMATS if candidate.matches(file)), None)
    if reader is None:
        return None
    try:
        labels = reader.read(file)
    except UsageError:
        raise
    except EarmarkError as error:
        raise FaultyLabelFile(str(error)) from error
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        # Nested documents are read without a schema, so a missing or mistyped field ends up here.
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise FaultyLabelFile(
            f"{file.path}: not a valid {reader.NAME} ({cause}). Export it again."
        ) from error
    labels.format, labels.entries = reader.NAME, majority_vote(labels.entries)
    labels.is_model_output |= is_named_as_model_output(file.path)
    return labels
