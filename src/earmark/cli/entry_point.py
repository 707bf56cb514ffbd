"""The program's entry point, which runs a plain `predict` or `detect` without Typer.

Typer and Pydantic take as long to import as all the rest of a prediction takes. Any other request,
and any that is wrong or asks for help, goes to `earmark.cli.main`.
"""

import gc
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import earmark
from earmark.cli.exit_status import INTERRUPTED, exit_statuses, exit_with_summary
from earmark.cli.loading import load_model

_OPTIONS = {"-m": "model", "--model": "model", "-o": "out", "--out": "out", "--format": "format"}
_OPTIONS |= {"--classes": "classes"}
_FORMATS = ("table", "csv", "jsonl", "json")


def main() -> None:
    """Run the program on the process's own arguments."""
    command, *arguments = sys.argv[1:] or [""]
    if command in ("predict", "detect", "listen"):
        # These have threads of their own, and NumPy's would only spin beside them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Typer expands wildcards on Windows, whose shells do not.
    has_wildcards = os.name == "nt" and any(set(one) & set("*?[~%$") for one in arguments)
    request = plain_request(arguments)
    if command not in ("predict", "detect") or request is None or has_wildcards:
        from earmark.cli.main import main as with_typer

        return with_typer()
    with exit_statuses(owns_process=True):
        try:
            _run(command, **request)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:  # The reader has had enough, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)


def plain_request(arguments: list[str]) -> dict[str, Any] | None:
    """Parse `arguments` if they are only paths and the commonest options, each given once."""
    request: dict[str, Any] = {"paths": []}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            request["paths"].append(Path(word))
            continue
        name, value = _OPTIONS.get(word), next(words, "")
        if name is None or name in request or not value or value.startswith("-"):
            return None
        request[name] = value
    return request if request["paths"] and request.get("format", "table") in _FORMATS else None


def _run(
    command: str,
    paths: list[Path],
    model: str | None = None,
    out: str | None = None,
    format: str | None = None,
    classes: str | None = None,
) -> NoReturn:
    # Nothing that is imported is garbage, so the collector is spared it, now and at the exit.
    gc.disable()
    classifier = load_model(model, None, False, classes=[classes] if classes else None)
    gc.freeze()
    gc.enable()
    target = Path(out) if out else sys.stdout
    if command == "predict":
        from earmark.workflows.predict import write_predictions

        failures = write_predictions(classifier, paths, target, format=format)
        sys.stdout.flush()
        sys.exit(int(bool(failures)))
    exit_with_summary(earmark.detect(classifier, paths, target, format=format))
