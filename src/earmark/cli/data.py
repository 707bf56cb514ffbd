"""Commands about data."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import earmark
from earmark.cli.options import Data, reads_data
from earmark.datasets.catalogue import PUBLIC_SETS
from earmark.datasets.options import DataOptions
from earmark.messages import log


@reads_data
def check(
    options: DataOptions,
    data: Data,
    form: Annotated[
        Literal["text", "json"], Option("--format", help="For people or programs.")
    ] = "text",
) -> None:
    """Show what is in labelled data, and what is wrong with it."""
    audit = earmark.check(data, options=options)
    print(json.dumps(audit.as_dict(), indent=2, ensure_ascii=False) if form == "json" else audit)
    raise Exit(0 if audit.passed else 1)


def fetch(
    name: Annotated[str, Argument(metavar="NAME", help=", ".join(PUBLIC_SETS))],
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Download a public data set from its publisher."""
    earmark.fetch(name, folder)
    log.info(f"Done. Try: earmark train {shlex.quote(str(folder))} -o runs/{name}")
