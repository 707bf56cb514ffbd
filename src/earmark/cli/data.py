"""Commands about data."""

import json
from typing import Annotated, Literal

from typer import Exit, Option

import earmark
from earmark.cli.options import Data, reads_data
from earmark.data.options import DataOptions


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
    raise Exit(int(any(finding.kind == "unreadable" for finding in audit.findings)))
