"""`crossval`: score models on the same folds, and compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.cluster import workers_at
from earmark.data.load import Data
from earmark.data.options import DataOptions
from earmark.data.splits import Method, Plan, Round, Splitter
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.messages import progress
from earmark.metrics.clips import paired_difference
from earmark.models.catalogue import Effort
from earmark.models.registry import Model
from earmark.parallel import Threads, Workers
from earmark.workflows import run_folder
from earmark.workflows.candidate import Candidate
from earmark.workflows.held import Held
from earmark.workflows.prepare import candidate_for, checked_changes, chosen_specs, training_corpus
from earmark.workflows.reporting import report
from earmark.workflows.results import Scored, data_facts, score_rounds
from earmark.workflows.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.workflows.scoring import PREDICTION_COLUMNS

MAX_SEEDS = 100
_Contenders = Mapping[str, Sequence[Candidate]]


def crossval(
    data: Data,
    out: PathLike,
    *,
    model: Model | Sequence[Model] | None = None,
    backbone: PathLike | Sequence[PathLike] | None = None,
    fine_tune: bool = False,
    effort: Effort = "normal",
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    seeds: int = 1,
    test_fold: int | str | None = None,
    split: Method = "auto",
    folds: int | None = None,
    options: DataOptions | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    allow_narrow_band: bool = False,
    report_audio: bool = False,
    overwrite: bool = False,
) -> Run:
    """Score on every fold of `data`, or on `test_fold` alone, with `seeds` seeds from `seed` on.

    The figures are means over folds. With several models, those at the top of the metrics are the
    first one's, and each other model is compared with it clip by clip. No model is saved.
    With the address of a Dask `scheduler`, its workers fit the folds.
    """
    with RunFolder(out, overwrite, ()) as folder:
        specs = chosen_specs(model, backbone, fine_tune, effort)
        if not 1 <= seeds <= MAX_SEEDS:
            raise UsageError(f"The number of seeds must be from 1 to {MAX_SEEDS}.")
        changes = checked_changes(specs, settings, epochs, seed, effort, options, device)
        corpus = training_corpus(data, options)
        plan = Splitter(corpus.dataset, corpus.groups, split, folds, seed).for_crossval()
        if test_fold is not None:
            plan = plan.only(str(test_fold))
        contenders = {
            spec.name: [
                candidate_for(
                    spec,
                    corpus=corpus,
                    changes=changes,
                    seed=seed + repeat,
                    device=device,
                    allow_narrow_band=allow_narrow_band,
                )
                for repeat in range(seeds)
            ]
            for spec in specs
        }
        for first, *_ in contenders.values():
            first.try_out(plan.rounds[0])
        resolved = {
            "earmark": __version__,
            "seeds": list(range(seed, seed + seeds)),
            "split": plan.description,
            "data_options": asdict(options or DataOptions()),
            "models": [first.settings(plan.rounds[0]) for first, *_ in contenders.values()],
        }
        with workers_at(scheduler) as workers:
            folder.begin(corpus, resolved)
            held = _hold_out(contenders, plan, folder.unfinished, workers)
        results = {
            name: score_rounds(corpus, repeats, by_fold=True) for name, repeats in held.items()
        }
        first_name = specs[0].name
        metrics = {
            "model": first_name,
            **results[first_name].metrics,
            **data_facts(corpus, plan, split),
        }
        if len(specs) > 1:
            metrics["models"] = compared(results, baseline=first_name)
        rows = [{**row, "model": name} for name, scored in results.items() for row in scored.rows]
        files = {
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.PREDICTIONS: csv_bytes(rows, PREDICTION_COLUMNS),
            run_folder.REPORT: report(
                metrics, corpus, results[first_name], held[first_name][0], report_audio
            ),
        }
        return folder.write(metrics, files)


def _hold_out(
    contenders: _Contenders, plan: Plan, store: Path, workers: Workers | None
) -> dict[str, list[list[Held]]]:
    """For each model and each of its seeds, the rounds of the plan."""
    if workers is not None:
        corpus = next(iter(contenders.values()))[0].corpus.anywhere()
        contenders = {n: [replace(c, corpus=corpus) for c in own] for n, own in contenders.items()}
    tasks = [
        (n, seed, r)
        for n, own in contenders.items()
        for seed in range(len(own))
        for r in plan.rounds
    ]
    done = (workers or Threads(1)).map(_one_fold, (contenders, store.absolute()), tasks)
    if workers is not None:
        done = progress(done, "Folds on the cluster", len(tasks))
    results = iter(list(done))
    return {n: [[next(results) for _ in plan.rounds] for _ in own] for n, own in contenders.items()}


def _one_fold(shared: tuple[_Contenders, Path], task: tuple[str, int, Round]) -> Held:
    (contenders, store), (name, repeat, round_) = shared, task
    candidate = contenders[name][repeat]
    seed = f", seed {candidate.seed}" if len(contenders[name]) > 1 else ""
    return candidate.held(round_, f"{name}, fold {round_.name}{seed}", store)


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
