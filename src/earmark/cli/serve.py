"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.loading import load_model
from earmark.cli.options import (
    AllowNarrowBand,
    Encoding,
    KeptClasses,
    Model,
    RunsOn,
    Threads,
    detects,
)
from earmark.errors import needs_extra


@detects
def serve(
    options: "earmark.DetectOptions",
    folder: Annotated[
        Path | None, Argument(metavar="FOLDER", help="Recordings to search and review.")
    ] = None,
    model: Model = None,
    classes: KeptClasses = None,
    reviews: Annotated[
        Path | None, Option(metavar="CSV", help="For the decisions. Default: FOLDER/reviews.csv.")
    ] = None,
    encoding: Encoding = None,
    host: Annotated[str, Option(help="By default only this computer can connect.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    max_upload_mb: Annotated[
        float, Option(min=0, max=1e6, help="Larger files are refused.")
    ] = 2000,
    threads: Threads = None,
    device: RunsOn = "cpu",
    allow_narrow_band: AllowNarrowBand = False,
) -> None:
    """Search by example, try a model, and review its detections, in a browser; a JSON API."""
    with needs_extra("serve"):
        from earmark.server.app import create_app, run

    classifier = load_model(model, threads, allow_narrow_band, device, classes=classes)
    app = create_app(
        classifier,
        folder,
        reviews=reviews,
        options=options,
        host=host,
        max_upload_mb=max_upload_mb,
        encoding=encoding,
    )
    run(app, host, port)
