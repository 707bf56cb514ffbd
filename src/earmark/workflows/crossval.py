"""`crossval`: score models on the same folds, and compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.cluster import workers_at
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.datasets.splits import Method, Partition, SplitPlan, Splitter
from earmark.errors import UsageError
from earmark.estimators.base import Estimator
from earmark.estimators.choose import checked_changes, chosen_specs, estimator_for, training_corpus
from earmark.evaluation.clip_metrics import paired_difference
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.cross_validation import Evaluation, score_partitions, split_summary
from earmark.evaluation.held_out import HeldOutScores
from earmark.files import PathLike
from earmark.messages import progress
from earmark.models.catalogue import Effort
from earmark.models.registry import Model
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.parallel import Threads, Workers
from earmark.report.details import report

MAX_SEEDS = 100
_Estimators = Mapping[str, Sequence[Estimator]]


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
        estimators = {
            spec.name: [
                estimator_for(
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
        for first, *_ in estimators.values():
            first.dry_run(plan.partitions[0])
        resolved = {
            "earmark": __version__,
            "seeds": list(range(seed, seed + seeds)),
            "split": plan.description,
            "data_options": asdict(options or DataOptions()),
            "models": [first.settings(plan.partitions[0]) for first, *_ in estimators.values()],
        }
        with workers_at(scheduler) as workers:
            folder.begin(corpus, resolved)
            held = _hold_out(estimators, plan, folder.unfinished, workers)
        results = {
            name: score_partitions(corpus, repeats, by_fold=True) for name, repeats in held.items()
        }
        first_name = specs[0].name
        metrics = {
            "model": first_name,
            **results[first_name].metrics,
            **split_summary(corpus, plan, split),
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
    estimators: _Estimators, plan: SplitPlan, store: Path, workers: Workers | None
) -> dict[str, list[list[HeldOutScores]]]:
    """For each model and each of its seeds, the rounds of the plan."""
    if workers is not None:
        corpus = next(iter(estimators.values()))[0].corpus.with_absolute_paths()
        estimators = {n: [replace(c, corpus=corpus) for c in own] for n, own in estimators.items()}
    tasks = [
        (n, seed, r)
        for n, own in estimators.items()
        for seed in range(len(own))
        for r in plan.partitions
    ]
    done = (workers or Threads(1)).map(_one_fold, (estimators, store.absolute()), tasks)
    if workers is not None:
        done = progress(done, "Folds on the cluster", len(tasks))
    results = iter(list(done))
    return {
        n: [[next(results) for _ in plan.partitions] for _ in own] for n, own in estimators.items()
    }


def _one_fold(shared: tuple[_Estimators, Path], task: tuple[str, int, Partition]) -> HeldOutScores:
    (estimators, store), (name, repeat, partition) = shared, task
    estimator = estimators[name][repeat]
    seed = f", seed {estimator.seed}" if len(estimators[name]) > 1 else ""
    return estimator.held(partition, f"{name}, fold {partition.name}{seed}", store)


def compared(results: Mapping[str, Evaluation], baseline: str) -> dict[str, Any]:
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
