"""The commands that turn events into a survey: `sample`, `validate` and `summarize`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import earmark
from earmark.cli.loading import listed_classes
from earmark.cli.options import Encoding, Overwrite
from earmark.errors import UsageError
from earmark.messages import log

Events = Annotated[list[Path], Argument(metavar="EVENTS", help="What `earmark detect -o` wrote.")]
Reviews = Annotated[
    list[Path] | None,
    Option(metavar="TABLE", help="Decisions. Default: reviews.csv in the folders searched."),
]
Recordings = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="The audio that was searched, if EVENTS does not record it."),
]
Thresholds = Annotated[
    Path | None, Option(metavar="TABLE", help="Each class's threshold, from `earmark validate`.")
]
TableOrFolder = Annotated[
    Path | None, Option("--out", "-o", help="A .csv table, or a folder that also gets plots.")
]


def sample(
    events: Events,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="For clips and their table.")],
    size: Annotated[int, Option(help="Detections of each class to have reviewed.")] = 50,
    reviews: Reviews = None,
    recordings: Recordings = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut out detections to review, stratified by score."""
    earmark.sample(
        events,
        out,
        size=size,
        reviews=reviews,
        recordings=recordings,
        encoding=encoding,
        overwrite=overwrite,
    )


def validate(
    events: Events,
    out: TableOrFolder = None,
    precision: Annotated[
        float | None, Option(help="The share of kept detections that is correct. Default: 0.9.")
    ] = None,
    probability: Annotated[
        float | None, Option(help="Instead: the least chance that each is correct.")
    ] = None,
    reviews: Reviews = None,
    recordings: Recordings = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Find each class's threshold from reviewed detections."""
    validation = earmark.validate(
        events,
        out,
        reviews=reviews,
        precision=precision,
        probability=probability,
        recordings=recordings,
        encoding=encoding,
        overwrite=overwrite,
    )
    print(validation)
    saved = f"Saved in {out}" if out else "Save them with -o thresholds.csv"
    log.info(f"The thresholds are for {validation.target}. {saved}, for --thresholds.")


def summarize(
    events: Events,
    by: Annotated[
        list[str] | None,
        Option(metavar="KEYS", help="Any of site,date,night,hour. Default: site."),
    ] = None,
    out: TableOrFolder = None,
    thresholds: Thresholds = None,
    threshold: Annotated[
        list[str] | None, Option(help="0.8 for all classes, or dog=0.9.", metavar="[CLASS=]P")
    ] = None,
    reviews: Reviews = None,
    no_reviews: Annotated[bool, Option("--no-reviews", help="Apply no decisions.")] = False,
    recordings: Recordings = None,
    site: Annotated[
        str | None,
        Option(help="What names a site: folder1, folder2, ... or the files' prefix."),
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Convert times to Europe/Berlin or +10:00.")
    ] = None,
    recorder_timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The zone of times that state none.")
    ] = None,
    occasion: Annotated[
        Literal["night", "date"] | None,
        Option(help="For detection histories. Default: night, unless recorded mostly by day."),
    ] = None,
    occasion_days: Annotated[int, Option(help="Nights or dates in one occasion.")] = 1,
    classes: Annotated[
        list[str] | None, Option(metavar="LIST", help="Report only these: owl,fox.")
    ] = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Count events and effort by site and time; plots and detection histories."""
    from earmark.inference.detector import parse_thresholds
    from earmark.outputs.survey_files import table_delimiter

    if reviews and no_reviews:
        raise UsageError("Give --reviews or --no-reviews, not both.")
    if (occasion or occasion_days != 1) and (out is None or table_delimiter(out)):
        raise UsageError("Occasions are for detection histories, which need a folder with -o.")
    common, by_class = parse_thresholds(threshold or [])
    survey = earmark.summarize(
        events,
        out,
        by=by or "site",
        thresholds=thresholds,
        threshold=common,
        class_thresholds=by_class,
        reviews=[] if no_reviews else reviews,
        recordings=recordings,
        options=earmark.SurveyOptions(
            site, timezone, recorder_timezone, occasion, occasion_days, listed_classes(classes)
        ),
        encoding=encoding,
        overwrite=overwrite,
    )
    if out:
        log.info(f"Saved in {out}.")
    else:
        print(survey.text(by or "site"))
