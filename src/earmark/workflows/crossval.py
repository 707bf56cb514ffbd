"""`crossval`: score models on the same folds, and compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.data.load import Data
from earmark.data.options import DataOptions
from earmark.data.splits import Method, Plan, Splitter
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.metrics.clips import paired_difference
from earmark.models.catalogue import DEFAULT_MODEL
from earmark.models.registry import Model, find_spec
from earmark.workflows import run_folder
from earmark.workflows.held import Held
from earmark.workflows.prepare import checked_changes, training_corpus
from earmark.workflows.results import Scored, data_facts, score_rounds
from earmark.workflows.rounds import Candidate
from earmark.workflows.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.workflows.scoring import PREDICTION_COLUMNS

MAX_SEEDS = 100


def crossval(
    data: Data,
    out: PathLike,
    *,
    model: Model | Sequence[Model] = DEFAULT_MODEL,
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    seeds: int = 1,
    test_fold: int | str | None = None,
    split: Method = "auto",
    folds: int | None = None,
    options: DataOptions | None = None,
    device: str | None = None,
    allow_narrow_band: bool = False,
    overwrite: bool = False,
) -> Run:
    """Score on every fold of `data`, or on `test_fold` alone, with `seeds` seeds from `seed` on.

    The figures are means over folds. With several models, those at the top of the metrics are the
    first one's, and each other model is compared with it clip by clip. No model is saved.
    """
    folder = RunFolder(out, overwrite)
    models = [model] if isinstance(model, str) or not isinstance(model, Sequence) else model
    specs = [find_spec(one) for one in models]
    if not specs or len({spec.name for spec in specs}) < len(specs):
        raise UsageError("Give one or more models, each with a name of its own.")
    if not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"The number of seeds must be from 1 to {MAX_SEEDS}.")
    changes = checked_changes(specs, settings, epochs, seed)
    corpus = training_corpus(data, options)
    plan = Splitter(corpus.dataset, corpus.groups.index, split, folds, seed).for_crossval()
    if test_fold is not None:
        plan = plan.only(str(test_fold))
    contenders = {
        spec.name: [
            Candidate(corpus, spec, changes, seed + repeat, device, allow_narrow_band)
            for repeat in range(seeds)
        ]
        for spec in specs
    }
    for first, *_ in contenders.values():
        first.try_export(plan.rounds[0])
    folder.reserve()
    results = {
        name: score_rounds(corpus, hold_out(name, repeats, plan, folder.unfinished), by_fold=True)
        for name, repeats in contenders.items()
    }
    metrics = {"model": specs[0].name, **results[specs[0].name].metrics}
    metrics |= data_facts(corpus, plan, split)
    if len(specs) > 1:
        metrics["models"] = compared(results, baseline=specs[0].name)
    resolved = {
        "earmark": __version__,
        "seeds": list(range(seed, seed + seeds)),
        "data_options": asdict(options or DataOptions()),
        "models": [first.design(plan.rounds[0])[0].as_dict() for first, *_ in contenders.values()],
    }
    rows = [{**row, "model": name} for name, scored in results.items() for row in scored.rows]
    files = {
        run_folder.SETTINGS: json_bytes(resolved),
        run_folder.PREDICTIONS: csv_bytes(rows, PREDICTION_COLUMNS),
    }
    return folder.write(metrics, files)


def hold_out(name: str, repeats: Sequence[Candidate], plan: Plan, store: Path) -> list[list[Held]]:
    def title(candidate: Candidate, fold: str) -> str:
        return f"{name}, fold {fold}" + (f", seed {candidate.seed}" if len(repeats) > 1 else "")

    return [
        [candidate.held(round_, title(candidate, round_.name), store) for round_ in plan.rounds]
        for candidate in repeats
    ]


def compared(results: Mapping[str, Scored], baseline: str) -> dict[str, Any]:
    """Each model's metrics, with its paired difference from `baseline`."""
    reference = results[baseline].outcomes
    table = {name: dict(scored.metrics) for name, scored in results.items()}
    for name, scored in results.items():
        if name != baseline and scored.outcomes is not None and reference is not None:
            table[name]["against"] = {
                "model": baseline,
                **paired_difference(scored.outcomes, reference),
            }
    return table
