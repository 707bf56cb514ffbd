"""`crossval`: score models on the same folds, and compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from earmark import __version__
from earmark.cluster import connect_to_cluster
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.datasets.splits import Partition, SplitPlan, Splitter
from earmark.errors import UsageError
from earmark.estimators.choose import chosen_specs, estimator_for, resolve_default, training_corpus
from earmark.estimators.estimator import Estimator
from earmark.estimators.options import TrainOptions
from earmark.evaluation.clip_metrics import paired_difference
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.cross_validation import Evaluation, score_partitions, split_summary
from earmark.evaluation.held_out import HeldOutScores
from earmark.files import PathLike
from earmark.messages import progress
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.parallel import Threads, Workers
from earmark.report.details import render_report

MAX_SEEDS = 100
_Estimators = Mapping[str, Sequence[Estimator]]


def crossval(
    data: Data, out: PathLike, *, seeds: int = 1, scheduler: str | None = None, **train_options: Any
) -> Run:
    """Score one or more models on every fold, as `earmark crossval` does. No model is saved.

    Args:
        data: Class folders, annotated recordings or tables. Several are joined.
        out: The folder for `metrics.json`, `predictions.csv` and `report.html`.
        seeds: How many times to fit each fold, with seeds from `seed` on.
        scheduler: The address of a Dask scheduler, whose workers then fit the folds.
        **train_options: Any of `TrainOptions`. `model` and `backbone` may be lists.

    Returns:
        The run, whose figures are means over folds. With several models, those at the top of the
        metrics are the first one's, and each other model is compared with it clip by clip.

    Raises:
        UsageError: An option is wrong or would have no effect, or `out` may not be replaced.
        EarmarkError: The data cannot be read or learned from.

    Examples:
        >>> import earmark
        >>> run = earmark.crossval("clips", "runs/scores", folds=2)
        >>> len(run.metrics["folds"])
        2
    """
    train = TrainOptions(**train_options)
    with RunFolder(out, train.overwrite, ()) as folder:
        specs = chosen_specs(train)
        if not 1 <= seeds <= MAX_SEEDS:
            raise UsageError(f"The number of seeds must be from 1 to {MAX_SEEDS}.")
        corpus = training_corpus(data, train.options)
        specs = resolve_default(specs, corpus, train)
        splitter = Splitter(corpus.dataset, corpus.groups, train.split, train.folds, train.seed)
        fold = train.test_fold
        plan = splitter.for_crossval() if fold is None else splitter.one_fold(str(fold))
        repeats = [replace(train, seed=(train.seed + n) % 2**32) for n in range(seeds)]
        # A cluster's workers have a current folder of their own.
        portable = corpus.with_absolute_paths() if scheduler else corpus
        estimators = {
            spec.name: [estimator_for(spec, portable, repeat) for repeat in repeats]
            for spec in specs
        }
        for first, *_ in estimators.values():
            first.dry_run(plan.partitions[0])
        resolved: dict[str, Any] = {
            "earmark": __version__,
            "seeds": [repeat.seed for repeat in repeats],
            "split": plan.description,
            "data_options": asdict(train.options or DataOptions()),
            "models": [first.settings(plan.partitions[0]) for first, *_ in estimators.values()],
        }
        with connect_to_cluster(scheduler) as workers:
            folder.begin(corpus, resolved)
            held = _hold_out(estimators, plan, folder.unfinished, workers)
        results = {
            name: score_partitions(corpus, repeats, by_fold=True) for name, repeats in held.items()
        }
        first_name = specs[0].name
        metrics = {
            "model": resolved["models"][0]["name"],
            **results[first_name].metrics,
            **split_summary(corpus, plan, train.split),
        }
        if len(specs) > 1:
            metrics["models"] = compared(results, baseline=first_name)
        rows = [{**row, "model": name} for name, scored in results.items() for row in scored.rows]
        files = {
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.PREDICTIONS: csv_bytes(rows, PREDICTION_COLUMNS),
            run_folder.REPORT: render_report(
                metrics, corpus, results[first_name], held[first_name][0], train.report_audio
            ),
        }
        return folder.write(metrics, files)


def _hold_out(
    estimators: _Estimators, plan: SplitPlan, store: Path, workers: Workers | None
) -> dict[str, list[list[HeldOutScores]]]:
    """For each model and each of its seeds, the scores of each partition."""
    if workers is not None:  # A fresh copy holds no open session, so it can be pickled.
        estimators = {name: [one.fresh() for one in own] for name, own in estimators.items()}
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
    seed = f", seed {estimator.train.seed}" if len(estimators[name]) > 1 else ""
    return estimator.held_out_scores(partition, f"{name}, fold {partition.name}{seed}", store)


def compared(results: Mapping[str, Evaluation], baseline: str) -> dict[str, Any]:
    """Return each model's metrics, with its paired difference from `baseline`."""
    reference = results[baseline].outcomes
    table = {name: dict(scored.metrics) for name, scored in results.items()}
    for name, scored in results.items():
        if name != baseline and scored.outcomes is not None and reference is not None:
            table[name]["against"] = {
                "model": baseline,
                **paired_difference(scored.outcomes, reference),
            }
    return table
