"""The `earmark` program's commands."""

from typing import Annotated

import typer

import earmark
from earmark.cli import data, detect, listen, predict, search, serve, survey, train
from earmark.cli.exit_status import exit_statuses

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Its boxes leave the help a quarter of a terminal's width.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    train.demo,
    data.fetch,
    data.check,
    search.search,
    train.train,
    train.crossval,
    train.reproduce,
    train.evaluate,
    predict.predict,
    detect.detect,
    survey.sample,
    survey.validate,
    survey.summarize,
    listen.listen,
    detect.explain,
    detect.embed,
    train.export,
    serve.serve,
    train.models,
):
    app.command(cls=search.SeveralPaths)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"earmark {earmark.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn sounds from your labelled audio, get a score you can trust, and run the result."""


def main(arguments: list[str] | None = None) -> None:
    """Run the program, and exit with 0, 1 for a bad input, or 2 for a wrong request."""
    with exit_statuses(owns_process=arguments is None):
        app(arguments, prog_name="earmark")
