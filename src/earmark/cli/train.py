"""Commands that train and score."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import earmark
from earmark.cli.options import AllowNarrowBand, Data, Out, Overwrite, Scheduler, reads_data
from earmark.cli.train_options import with_train_options
from earmark.datasets.options import DataOptions
from earmark.errors import needs_extra
from earmark.messages import log
from earmark.models.catalogue import BACKBONES, SUMMARIES

SavedModel = Annotated[
    str, Argument(metavar="MODEL", help="A run folder, its model.onnx, or 'starter'.")
]


def demo(
    folder: Annotated[Path | None, Argument(metavar="DIR", help="Default: earmark-demo.")] = None,
) -> None:
    """Make a small synthetic set, train on it and show the result. Needs no network."""
    with needs_extra():
        from earmark.workflows.demo import demo as run_demo
    from earmark.outputs.prediction_formats import write_table

    made = run_demo(folder)
    print(f"\n{made.run}\n\nIts answers for new synthetic clips:\n")
    write_table(sys.stdout, made.predictions, list(made.run.metrics["classes"]))
    print(f"\nThe events that it finds in a longer recording:\n\n{made.events_table()}")
    paths = (made.run.folder, made.new_clips, made.recording)
    run, new_clips, recording = (shlex.quote(str(path)) for path in paths)
    print(
        "\nNext:\n"
        f"  earmark predict {new_clips} -m {run}\n"
        f"  earmark detect {recording} -m {run}\n"
        "  earmark check my-clips                  # one folder for each class\n"
        "  earmark train my-clips -o runs/first"
    )


@reads_data
@with_train_options()
def train(
    options: DataOptions,
    data: Data,
    out: Out,
    fit_all: Annotated[
        bool, Option("--fit-all", help="After scoring, fit on all clips, as small sets always do.")
    ] = False,
    credit: Annotated[str, Option(help="Text to store in the model, such as a licence.")] = "",
    unlabelled: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Recordings to learn against, for DATA of a few examples."),
    ] = None,
    **shared: Any,
) -> None:
    """Train a model, score it on held-out clips and save it."""
    run = earmark.train(
        data, out, fit_all=fit_all, credit=credit, unlabelled=unlabelled, options=options, **shared
    )
    saved = "Saved" if unlabelled else "Saved, with report.html"
    _finish(run, f"{saved}. Try: earmark predict FILE -m {shlex.quote(str(out))}")


@reads_data
@with_train_options(repeated=("model", "backbone"))
def crossval(
    options: DataOptions,
    data: Data,
    out: Out,
    seeds: Annotated[int, Option(help="Repeat every fold with this many seeds.")] = 1,
    scheduler: Scheduler = None,
    **shared: Any,
) -> None:
    """Score a model on every fold, or compare several. Saves scores, not a model."""
    run = earmark.crossval(data, out, seeds=seeds, scheduler=scheduler, options=options, **shared)
    _finish(run, f"The report is {out / 'report.html'}.")


@reads_data
@with_train_options("epochs", "settings", "seed", "device", "overwrite")
def reproduce(
    options: DataOptions,
    study: Annotated[str, Argument(metavar="STUDY", help="capsule-gmm or kervolution.")],
    data: Data,
    out: Out,
    **shared: Any,
) -> None:
    """Make a paper's tables and figures. Stop it at any time; the same command goes on."""
    run = earmark.reproduce(study, data, out, options=options, **shared)
    _finish(run, f"The tables and figures are in {out / 'report.html'}.")


@reads_data
@with_train_options("report_audio", "overwrite")
def evaluate(
    options: DataOptions,
    model: SavedModel,
    data: Data,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder to save the scores in.")
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="On annotated recordings, show the thresholds that reach this. Default: 0.9."),
    ] = None,
    allow_narrow_band: AllowNarrowBand = False,
    **shared: Any,
) -> None:
    """Score a saved model on labelled data that is new to it."""
    classifier = earmark.load(model, allow_narrow_band=allow_narrow_band)
    run = earmark.evaluate(classifier, data, out, precision=precision, options=options, **shared)
    _finish(run, f"The report is {out / 'report.html'}." if out else None)


@reads_data
def export(
    options: DataOptions,
    model: SavedModel,
    out: Annotated[Path, Option("--out", "-o", help="The .onnx file to write.")],
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Clips to measure the loss on. Default: the run's."),
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Use eight bits: smaller, often faster.")] = False,
    decisions: Annotated[
        bool, Option("--decisions", help="Put predict's answer in the graph, with JSON beside it.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Save a model as a file of its own: smaller, or for another language."""
    exported = earmark.export(
        model, out, int8=int8, decisions=decisions, data=data, options=options, overwrite=overwrite
    )
    print(exported)


def models(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Show its settings, or the starter's classes.")
    ] = None,
) -> None:
    """List the models that can be trained, or one model's settings."""
    from earmark.report.text import table

    if name is None:
        print(table([("Model", "What it is"), *SUMMARIES.items()], left=2))
        print(f"\nPretrained, for --backbone: {', '.join(BACKBONES)}.")
        return
    if name.casefold() == "starter":
        print("\n".join(earmark.load().labels))
        return
    with needs_extra():
        from earmark.estimators.choose import default_settings
    rows = [(key, str(value).lower(), part) for key, value, part in default_settings(name)]
    print(table([("Setting", "Default", "Part"), *rows], left=3))
    log.info("Some settings also adapt to the data. Change one with --set KEY=VALUE.")


def _finish(run: "earmark.Run", closing: str | None) -> None:
    from earmark import distributed

    if distributed.is_rank_zero():
        print(run, flush=True)
    if closing:
        log.info(closing)
    raise Exit(int(bool(run.metrics["failures"])))
