"""`train`: labelled audio in, a scored model out."""

from dataclasses import asdict, replace
from typing import Any

from earmark import __version__
from earmark.datasets.load import Data, data_paths
from earmark.datasets.options import DataOptions
from earmark.datasets.seen import seen_metadata
from earmark.datasets.splits import Splitter
from earmark.errors import UsageError
from earmark.estimators.choose import (
    backbone_files,
    chosen_specs,
    estimator_for,
    resolve_default,
    training_corpus,
)
from earmark.estimators.options import TrainOptions
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.cross_validation import (
    advice,
    calibration_for,
    score_partitions,
    split_summary,
)
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.models.catalogue import BASE, DETECTOR
from earmark.onnx_export.convert import with_metadata
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.report.details import render_report
from earmark.training.checkpoint import tensor_bytes
from earmark.workflows.few_shot import train_few_shot


def train(
    data: Data,
    out: PathLike,
    *,
    fit_all: bool = False,
    credit: str = "",
    unlabelled: Data | None = None,
    **train_options: Any,
) -> Run:
    """Fit a model, score it on held-out clips, and save it, as `earmark train` does.

    A small set is scored out of fold, and the saved model is then fitted on all of it. The clips of
    a test fold or test split are never fitted on. After an interruption, the same call resumes.

    Args:
        data: Class folders, annotated recordings or tables. Several are joined.
        out: The run folder, for `model.onnx`, `metrics.json` and `report.html`.
        fit_all: Whether to fit the saved model on all clips, even of a large set.
        credit: Text to store in the model file, such as a licence.
        unlabelled: Recordings in which the sounds are to be found. With these, a few examples as
            `earmark.search` takes them are enough, and the model gets no score.
        **train_options: Any of `TrainOptions`, such as `model`, `effort` or `seed`.

    Returns:
        The run, with its scores. `earmark.load` takes it.

    Raises:
        UsageError: An option is wrong or would have no effect, or `out` may not be replaced.
        EarmarkError: The data cannot be read or learned from.

    Examples:
        >>> import earmark
        >>> run = earmark.train("clips", "runs/first", seed=1)
        >>> sorted(run.metrics["classes"])
        ['high', 'low', 'mid']
    """
    train = TrainOptions(**train_options)
    if unlabelled:
        return train_few_shot(data_paths(data), data_paths(unlabelled), out, credit, train)
    with RunFolder(out, train.overwrite, backbone_files(train), saves_model=True) as folder:
        if len(specs := chosen_specs(train)) > 1:
            raise UsageError("`train` takes a model or a backbone. `crossval` compares several.")
        corpus = training_corpus(data, train.options)
        (spec,) = resolve_default(specs, corpus, train)
        splitter = Splitter(corpus.dataset, corpus.groups, train.split, train.folds, train.seed)
        test_fold = None if train.test_fold is None else str(train.test_fold)
        plan = splitter.for_training(test_fold, fit_all, two_fits=spec.name == DETECTOR)
        *scoring, final = plan.partitions
        estimator = estimator_for(spec, corpus, train)
        estimator.dry_run(final)
        resolved = {
            "earmark": __version__,
            "seed": train.seed,
            "split": plan.description,
            "labels": corpus.labels,
            "data": [str(path.absolute()) for path in data_paths(data)],
            "data_options": asdict(train.options or DataOptions()),
            **estimator.settings(final),
        }
        folder.begin(corpus, resolved)
        # The two halves of a detector's test fold share one fit.
        fits = list(dict.fromkeys(partition.fit.tobytes() for partition in plan.partitions))
        names = {fit: f"Model {number} of {len(fits)}" for number, fit in enumerate(fits, 1)}
        partitions = [
            estimator.held_out_scores(partition, names[partition.fit.tobytes()], folder.unfinished)
            for partition in scoring
        ]
        fitted, held = estimator.fit_and_score(final, "Final model", folder.unfinished)
        partitions.append(held)
        scored = score_partitions(corpus, [partitions], by_fold=False)
        calibration = calibration_for(held, partitions, corpus)
        info = replace(fitted.session.info, calibration=calibration, credit=credit)
        seen = seen_metadata([corpus.stats[i] for i in (*final.fit, *final.calibration)])
        metrics = {
            "model": resolved["name"],
            **scored.metrics,
            **split_summary(corpus, plan, train.split),
            "model_saw": {
                "fit_clips": len(final.fit),
                "calibration_clips": len(final.calibration),
                "of_clips": len(corpus.clips),
                "scored_out_of_fold": any(len(partition.test) for partition in scoring),
            },
            "advice": advice(corpus, suggests_yamnet=resolved["name"] == BASE),
            "losses": held.losses,
        }
        files = {
            MODEL_FILE: with_metadata(fitted.to_onnx(), info, seen),
            run_folder.WEIGHTS: tensor_bytes(fitted.weights),
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.PREDICTIONS: csv_bytes(scored.rows, PREDICTION_COLUMNS),
            run_folder.REPORT: render_report(
                metrics, corpus, scored, partitions, train.report_audio
            ),
        }
        return folder.write(metrics, files)
