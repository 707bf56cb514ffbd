"""The `search` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import earmark
from earmark.cli.detect import FormatName
from earmark.cli.exit_status import exit_with_summary
from earmark.cli.options import Overwrite, Threads, reads_data
from earmark.datasets.options import DataOptions

_TAKE_SEVERAL = ("--in", "--unlabelled")


class SeveralPaths(TyperCommand):
    """Gives `--in` all paths that follow it. Those of `--in *.wav` would otherwise be examples."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat the option before each further path, and parse the result."""
        spelled, option = list[str](), ""
        for number, argument in enumerate(args):
            if argument == "--":
                return super().parse_args(ctx, spelled + args[number:])
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in _TAKE_SEVERAL and spelled[-1] != option:
                spelled.append(option)
            spelled.append(argument)
        return super().parse_args(ctx, spelled)


@reads_data
def search(
    options: DataOptions,
    examples: Annotated[
        list[Path],
        Argument(metavar="EXAMPLE", help="Audio files, FILE@12.5-14, or any labelled data."),
    ],
    paths: Annotated[
        list[Path], Option("--in", metavar="PATH...", help="The recordings to search.")
    ],
    top: Annotated[int, Option(help="How many moments to give for each class.")] = 20,
    unlike: Annotated[
        bool, Option("--unlike", help="Rank the moments least like the examples.")
    ] = False,
    label: Annotated[str | None, Option(help="Default: the first example's name.")] = None,
    model: Annotated[
        str | None, Option("--model", "-m", help="Compare by this model's embeddings.")
    ] = None,
    rate: Annotated[
        int | None,
        Option(metavar="HZ", help="Listen from 1/128 of this to half. Default: from the audio."),
    ] = None,
    form: Annotated[
        FormatName | None,
        Option("--format", help="Default: a table, or what the suffix of --out says."),
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A table for the matches.")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the moments in recordings that are most like a few examples, with no training."""
    found = earmark.search(
        examples,
        paths,
        out or sys.stdout,
        top=top,
        unlike=unlike,
        label=label,
        model=model,
        rate=rate,
        format=form,
        options=options,
        threads=threads,
        overwrite=overwrite,
    )
    exit_with_summary(found)
