"""Notes and progress bars. Both go to standard error, so results can be piped."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence

_CONTROLS = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)]}


def printable(text: str) -> str:
    """Escape the control characters in `text`, so that it is safe to print in a terminal."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        print(prefix + printable(record.getMessage()), file=sys.stderr)


log = logging.getLogger("earmark")
log.addHandler(_StandardError())
log.setLevel(logging.INFO)
log.propagate = False


def progress[Item](items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    """Yield `items`. A terminal or notebook shows a bar of `total` steps with `description`."""
    if not (log.isEnabledFor(logging.INFO) and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield from items
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total, description=escape(printable(description)))


def some(names: Sequence[object], shown: int = 5) -> str:
    """Join the first `shown` of `names` with commas, and say how many more there are."""
    listed = ", ".join(str(name) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown} more"


def count(number: int, noun: str) -> str:
    """Return `number` and `noun`, in the plural where needed: `1 clip`, `2 classes`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}es" if noun.endswith(("s", "x")) else f"{number} {noun}s"


def duration(hours: float) -> str:
    """Return so many `hours` in words, as minutes if under one."""
    return f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
