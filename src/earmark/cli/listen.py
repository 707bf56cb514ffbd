"""The `listen` command."""

import json
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import earmark
from earmark.cli.event_command import EventCommand
from earmark.cli.loading import load_model
from earmark.cli.options import AllowNarrowBand, KeptClasses, Model, detects
from earmark.errors import UsageError
from earmark.messages import log, printable

if TYPE_CHECKING:
    from earmark.audio.live import Microphone, Pipe
    from earmark.inference.detector import EventChange
    from earmark.inference.stream import Stream

_Show = Callable[[list["EventChange"]], None]
_BARS, _BAR_WIDTH = 5, 30
_EXEC_TIMEOUT_S = 30.0


@detects
def listen(
    options: "earmark.DetectOptions",
    model: Model = None,
    classes: KeptClasses = None,
    device: Annotated[
        str | None, Option(help="A microphone's name or number, or - for standard input.")
    ] = None,
    sample_rate: Annotated[
        int | None, Option("--sample-rate", "--rate", help="Needed for standard input.")
    ] = None,
    channels: Annotated[
        int | None, Option(min=1, help="Default: 1, or what the model takes.")
    ] = None,
    pcm: Annotated[
        Literal["s16le", "s32le", "f32le", "u8"] | None,
        Option(help="The samples on standard input. Default: s16le."),
    ] = None,
    form: Annotated[
        Literal["live", "jsonl"] | None,
        Option("--format", help="Default: a live display, or JSON Lines when piped."),
    ] = None,
    latency: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Answer this soon after a sound, at some cost in accuracy."),
    ] = None,
    command: Annotated[
        str | None,
        Option("--exec", metavar="COMMAND", help="Run for each event, which it reads as JSON."),
    ] = None,
    exec_on: Annotated[
        Literal["open", "close", "both"] | None,
        Option(help="Run it when an event begins, ends, or both. Default: open."),
    ] = None,
    exec_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Kill it after this long. Default: 30.")
    ] = None,
    list_devices: Annotated[bool, Option("--list", help="Show the microphones.")] = False,
    allow_narrow_band: AllowNarrowBand = False,
) -> None:
    """Find events live, from a microphone or raw PCM on a pipe."""
    from earmark.audio.live import Microphone, Pipe, input_devices
    from earmark.report.text import table

    if list_devices:
        print(table([("Number", "Name", "Channels", "Hz"), *input_devices()], left=2))
        return
    if not (command or "").strip() and (command, exec_on, exec_timeout) != (None, None, None):
        raise UsageError("Give the command to run, such as --exec ./notify.sh.")
    if exec_timeout is not None and not exec_timeout > 0:
        raise UsageError("--exec-timeout is a number of seconds above 0.")
    classifier = load_model(model, 1, allow_narrow_band, classes=classes)
    source: Pipe | Microphone
    if device == "-" or (device is None and _is_piped()):
        if sample_rate is None:
            raise UsageError("Raw samples need their rate, such as --rate 16000.")
        source = Pipe(sys.stdin.fileno(), sample_rate, channels or 1, pcm or "s16le")
    elif pcm:
        raise UsageError("--pcm describes samples on standard input, not a microphone.")
    else:
        source = Microphone(
            device, sample_rate, channels or options.channel or classifier.info.channels
        )
    stream = classifier.stream(
        source.sample_rate, channels=source.channels, options=options, latency_s=latency
    )
    is_live = form == "live" or (form is None and sys.stdout.isatty())
    began = datetime.now().astimezone()
    with ExitStack() as stack:
        stop = stack.enter_context(_stopped_by_signals())
        runs = command and stack.enter_context(
            EventCommand(command, exec_timeout or _EXEC_TIMEOUT_S, stop)
        )
        display = stack.enter_context(_display(stream, began)) if is_live else None

        def show(changes: list["EventChange"]) -> None:
            for change in changes:
                line = _line(change, began)
                if runs and (exec_on or "open") in (change.state, "both"):
                    runs.submit(line)
                if not display:
                    print(line, flush=True)
            if display:
                display(changes)

        log.info(f"Listening to {source.name} at {source.sample_rate} Hz. Ctrl-C stops.")
        try:
            _feed(source, stream, stop, show, is_live)
        finally:
            show(stream.last_changes())


def _feed(
    source: "Pipe | Microphone", stream: "Stream", stop: threading.Event, show: _Show, is_live: bool
) -> None:
    import numpy as np

    for item in source.items(stop):
        if isinstance(item, np.ndarray):
            show(stream.changes(item))
            continue
        seconds = item.samples and item.samples / source.sample_rate
        amount = f"{seconds:.2f} s of" if seconds else "some"
        log.warning(f"At {stream.position:.1f} s, {amount} audio was dropped.")
        if not is_live:
            line = {"state": "dropped", "start": stream.position, "seconds": seconds}
            print(json.dumps(line), flush=True)
        # Silence takes its place, so that later times stay right.
        show(stream.changes(np.zeros((item.samples or 0, source.channels), np.float32)))


def _is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


def _line(change: "EventChange", began: datetime) -> str:
    time = (began + timedelta(seconds=change.event.start)).isoformat(timespec="milliseconds")
    fields = {"state": change.state, **asdict(change.event), "time": time}
    return json.dumps(fields | ({"end": None} if change.state == "open" else {}))


@contextmanager
def _display(stream: "Stream", began: datetime) -> Iterator[_Show]:
    from rich.live import Live
    from rich.text import Text

    def show(changes: list["EventChange"]) -> None:
        for event in (change.event for change in changes if change.state == "close"):
            live.console.print(
                Text(
                    f"{began + timedelta(seconds=event.start):%H:%M:%S}  "
                    f"{event.end - event.start:6.1f} s  {event.confidence:.2f}  "
                    f"{printable(event.label)}"
                )
            )
        sounding = {event.label for event in stream.open_events}
        panel = Text(f"\n{stream.position:.0f} s")
        for label, score in sorted(stream.scores.items(), key=lambda pair: -pair[1])[:_BARS]:
            bar = f"{'█' * round(_BAR_WIDTH * score):·<{_BAR_WIDTH}}"
            style = "bold green" if label in sounding else "dim"
            panel.append(f"\n{bar} {score:.2f} {printable(label)}", style)
        live.update(panel)

    with Live(transient=True) as live:
        yield show
