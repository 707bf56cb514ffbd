"""The `earmark` program: its commands, and how errors become exit statuses."""

import contextlib
import io
import os
import sys
from typing import Annotated

import typer

import earmark
from earmark.cli import data, detect, learn, listen, predict, serve, survey
from earmark.errors import EarmarkError, UsageError
from earmark.messages import log

_INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Its boxes leave the help a quarter of a terminal's width.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    learn.demo,
    data.fetch,
    data.check,
    learn.train,
    learn.crossval,
    learn.reproduce,
    learn.evaluate,
    predict.predict,
    detect.detect,
    survey.sample,
    survey.validate,
    survey.summarize,
    listen.listen,
    detect.explain,
    detect.embed,
    learn.export,
    serve.serve,
    learn.models,
):
    app.command()(command)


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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(arguments, prog_name="earmark")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED and arguments is None:
            # Python would wait for every thread to finish its file, which may be a week long.
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except EarmarkError as error:
        log.error(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error(f"{error.filename or 'Writing failed'}: {error.strerror or error}.")
        sys.exit(1)
