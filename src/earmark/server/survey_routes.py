"""The requests of the page's survey: thresholds, counts, plots and downloads."""

import functools
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse

from earmark.errors import UsageError
from earmark.messages import printable
from earmark.outputs import survey_files
from earmark.outputs.owner import OutputConflict
from earmark.server.review import Review
from earmark.surveys.options import SurveyOptions
from earmark.surveys.survey import Survey, parse_keys
from earmark.surveys.validation import Target, Validation, validate_classes
from earmark.surveys.verdicts import Verdicts

_MAX_ROWS_SHOWN = 1000


@dataclass(frozen=True)
class SurveyQuery:
    """The controls of the page. `validated` is whether the counts use the thresholds."""

    precision: float = Target().value
    validated: bool = True
    site: str = ""
    timezone: str = ""
    occasion: Literal["", "night", "date"] = ""
    occasion_days: int = 1


Controls = Annotated[SurveyQuery, Depends()]


def survey_routes(reviewing: Callable[[], Review]) -> APIRouter:
    """Return the routes. `reviewing` gives the review, or raises if the server has none."""
    router = APIRouter(prefix="/survey")

    # The page asks for a table and several plots of the same survey.
    @functools.lru_cache(1)
    def computed(verdicts: Verdicts, query: SurveyQuery) -> tuple[Validation, Survey]:
        if not verdicts.detections.recordings:
            raise UsageError("No recording has been searched yet.")
        validation = validate_classes(verdicts, Target.of(query.precision, None))
        options = SurveyOptions(
            site=query.site or None,
            timezone=query.timezone or None,
            occasion=query.occasion or None,
            occasion_days=query.occasion_days,
        )
        thresholds = validation.thresholds.by_label if query.validated else {}
        return validation, Survey(verdicts, thresholds, options)

    def results(query: SurveyQuery) -> tuple[Validation, Survey]:
        return computed(reviewing().current(), query)

    def final_results(query: SurveyQuery) -> tuple[Validation, Survey]:
        if reviewing().job.state != "finished":
            raise OutputConflict("Detection has not finished, so the results are incomplete.")
        return results(query)

    @router.get("")
    def overview(query: Controls, by: str = "site", label: str = "") -> JSONResponse:
        progress = reviewing().job.progress()
        if not reviewing().current().detections.recordings:
            return JSONResponse(progress)
        (validation, survey), keys = results(query), parse_keys(by)
        rows = survey.shown_rows(keys, label or None)
        return JSONResponse(
            {
                **progress,
                "thresholds": validation.shown_rows(),
                "with_curves": [name for name, one in validation.classes.items() if one.curves],
                "validation_notes": validation.notes,
                "labels": survey.labels,
                "counts": [list(map(printable, row)) for row in islice(rows, _MAX_ROWS_SHOWN + 1)],
                "has_more_rows": next(rows, None) is not None,
                "has_clock_times": survey.has_clock_times,
                "notes": list(map(printable, survey.notes)),
                "warnings": list(map(printable, survey.warnings)),
            }
        )

    @router.get("/activity.png")
    def activity(query: Controls, label: str = "") -> Response:
        survey, figures = results(query)[1], survey_files.figures()
        plot = figures.activity_plot(survey, label) if label else figures.effort_plot(survey)
        return Response(plot, media_type="image/png")

    @router.get("/validation.png")
    def curve(query: Controls, label: str) -> Response:
        validation = results(query)[0]
        if not ((result := validation.classes.get(label)) and result.curves):
            raise UsageError("That class has too few decisions for a curve.")
        plot = survey_files.figures().validation_plot(result, validation.target)
        return Response(plot, media_type="image/png")

    @router.get("/thresholds.csv")
    def thresholds(query: Controls) -> Response:
        table = survey_files.thresholds_table(final_results(query)[0])
        return Response(table, media_type="text/csv")

    @router.get("/survey.zip")
    def everything(query: Controls, by: str = "site") -> Response:
        (validation, survey), packed = final_results(query), io.BytesIO()
        files = survey_files.survey_files(survey, parse_keys(by))
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in chain(files, survey_files.validation_files(validation)):
                archive.writestr(name, content)
        return Response(packed.getvalue(), media_type="application/zip")

    return router
