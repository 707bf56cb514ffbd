"""`validate`: each class's threshold, from reviewed detections."""

import os
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.files import PathLike
from earmark.messages import log
from earmark.outputs import survey_files
from earmark.outputs.owner import OutputOwner
from earmark.surveys.validation import Target, Validation, validate_classes
from earmark.workflows.path_lists import Paths, as_paths
from earmark.workflows.survey_inputs import read_inputs


def validate(
    events: Paths,
    out: PathLike | None = None,
    *,
    reviews: Paths | None = None,
    precision: float | None = None,
    probability: float | None = None,
    recordings: Paths | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Validation:
    """Find each class's threshold from a review of its detections, as `earmark validate` does.

    Whether a detection is correct is regressed on the logit of its confidence, by Firth's logistic
    regression. The intervals are 95% profile likelihood intervals.

    Args:
        events: What `earmark.detect` wrote: tables, or folders of them.
        out: A `.csv` or `.tsv` table for the thresholds, or a folder that also gets plots.
        reviews: Tables of decisions, or their folders. By default, `reviews.csv` in the folders
            that were searched. They may have been made with another model or threshold.
        precision: The share of the kept detections that must be correct. By default, 0.9.
        probability: Instead, the least chance that each kept detection must have of being correct.
        recordings: The audio that was searched, if the events are not where `detect` wrote them.
        encoding: The code page of tables that are not Unicode.
        overwrite: Whether to replace outputs that this job did not write.

    Returns:
        The curve and the threshold of each class.

    Raises:
        EarmarkError: A table is faulty, or none of the events has been reviewed.
        UsageError: The target is out of range, or an output may not be replaced.
    """
    target, events = Target.of(precision, probability), as_paths(events)
    delimiter = None if out is None else survey_files.table_delimiter(Path(out))
    inputs = read_inputs(events, recordings, reviews, encoding)
    inputs.need_scores()
    if not inputs.verdicts.decided.any():
        raise EarmarkError(
            "None of these events has been reviewed. Review some with `earmark serve` or "
            "`earmark sample`, and name the table of decisions with --reviews."
        )
    validation = validate_classes(inputs.verdicts, target)
    for note in validation.notes:
        log.warning(note)
    if out is not None:
        job = ["validate", list(map(os.path.abspath, events)), target]
        with OutputOwner(inputs.files, overwrite) as owner:
            if delimiter:
                content = survey_files.thresholds_table(validation, delimiter)
                survey_files.write_table(owner, Path(out), job, content)
            else:
                survey_files.write_files(
                    owner, Path(out), job, survey_files.validation_files(validation)
                )
    return validation
