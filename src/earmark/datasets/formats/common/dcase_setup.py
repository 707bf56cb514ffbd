"""The `evaluation_setup/` folder, in which DCASE's scene and event sets keep their folds."""

import re

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.tables.read import read_sheets

SETUP = "evaluation_setup"
# Beside the main table lie its rows again, their unverified drafts, and faults of the microphone.
_OTHER_LISTS = ("meta", "non_verified", "error.txt")


def with_setup(file: LabelFile, found: FileLabels) -> FileLabels:
    """Give `found` the folds beside its `file` or, if there is only one, the official split."""
    setup = file.path.with_name(SETUP)

    def listed(role: str) -> dict[str, str]:
        """The fold of each recording in lists such as `street_fold1_train.txt`."""
        return {
            row[0]: named[1]
            for path in sorted(setup.iterdir())
            if (named := re.fullmatch(rf"(?:[^.].*_)?fold(\d+)_{role}\.\w+", path.name))
            for sheet in read_sheets(path, file.options.encoding)
            for row in sheet
        }

    role, parts = "fold", listed("evaluate")
    if len(set(parts.values())) < 2:
        role = "split"
        parts = dict.fromkeys(listed("train"), "train") | dict.fromkeys(parts, "test")
    found.columns[role] = SETUP
    found.companions = [setup, *map(file.path.with_name, _OTHER_LISTS)]
    for entry in found.entries:
        if entry.file in parts and not entry.metadata.get(role):
            entry.metadata = {**entry.metadata, role: parts[entry.file]}
    return found
