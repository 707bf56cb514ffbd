"""`summarize`: the counts, effort, plots and detection histories of a survey."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from earmark.files import PathLike
from earmark.inference.detector import DetectOptions
from earmark.messages import log
from earmark.outputs import survey_files
from earmark.outputs.owner import OutputOwner
from earmark.surveys.options import SurveyOptions
from earmark.surveys.survey import Survey, parse_keys
from earmark.surveys.thresholds import Thresholds, as_thresholds
from earmark.surveys.validation import Validation
from earmark.workflows.path_lists import Paths, as_paths
from earmark.workflows.survey_inputs import read_inputs


def summarize(
    events: Paths,
    out: PathLike | None = None,
    *,
    by: str | Iterable[str] = "site",
    thresholds: PathLike | Validation | None = None,
    threshold: float | None = None,
    class_thresholds: Mapping[str, float] | None = None,
    reviews: Paths | None = None,
    recordings: Paths | None = None,
    options: SurveyOptions | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Survey:
    """Count events and recording effort by site and time, as `earmark summarize` does.

    An event that a review has confirmed counts whatever its confidence, and a rejected one never.

    Args:
        events: What `earmark.detect` wrote: tables, or folders of them. You may have edited them.
        out: A `.csv` or `.tsv` table for the counts `by` the keys, or a folder that also gets the
            other usual tables, the detection histories and the plots.
        by: Any of `site`, `date`, `night` and `hour`, as a list or with commas.
        thresholds: The result of `earmark.validate`, or its table.
        threshold: The least confidence, from 0 to 1, for classes that have no other.
        class_thresholds: The same for single classes, which goes before both.
        reviews: Tables of decisions, or their folders. By default, `reviews.csv` in the folders
            that were searched. An empty list applies none.
        recordings: The audio that was searched, which gives the effort. It is needed only if the
            events are not where `detect` wrote them.
        options: How to form sites and occasions.
        encoding: The code page of tables that are not Unicode.
        overwrite: Whether to replace outputs that this job did not write.

    Returns:
        The survey, which gives the counts by any keys, and each class's detection history.

    Raises:
        EarmarkError: A table is faulty, or `by` needs clock times and no recording has one.
        UsageError: An option is wrong, or an output may not be replaced.

    Examples:
        >>> import earmark
        >>> _ = earmark.detect("runs/birds", "site", "events.csv")
        >>> rows = earmark.summarize("events.csv").counts(by="site")
        >>> [(row["site"], row["label"], row["events"]) for row in rows]
        [('site', 'high', 0), ('site', 'low', 2), ('site', 'mid', 0)]
    """
    keys, events, options = parse_keys(by), as_paths(events), options or SurveyOptions()
    DetectOptions(threshold, class_thresholds)  # Checks their range.
    delimiter = None if out is None else survey_files.table_delimiter(Path(out))
    validated = Thresholds({}) if thresholds is None else as_thresholds(thresholds, encoding)
    inputs = read_inputs(events, recordings, reviews, encoding)
    model, labels = inputs.detections.source.model, inputs.detections.labels
    least = {} if threshold is None else dict.fromkeys(labels, threshold)
    least |= validated.for_model(model, labels)
    least |= Thresholds(class_thresholds or {}).for_model(model, labels)
    survey = Survey(inputs.verdicts, least, options)
    survey.check_keys(keys)
    for note in survey.notes:
        log.info(note)
    for warning in survey.warnings:
        log.warning(warning)
    if out is not None:
        tables = [thresholds] if isinstance(thresholds, str | os.PathLike) else []
        job = ["summarize", list(map(os.path.abspath, events)), keys, options]
        with OutputOwner([*inputs.files, *tables], overwrite) as owner:
            if delimiter:
                content = survey_files.counts_table(survey, keys, delimiter)
                survey_files.write_table(owner, Path(out), job, content)
            else:
                survey_files.write_files(
                    owner, Path(out), job, survey_files.survey_files(survey, keys)
                )
    return survey
