"""`train`: labelled audio in, a scored model out."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from earmark import __version__
from earmark.datasets.load import Data, data_paths
from earmark.datasets.options import DataOptions
from earmark.datasets.seen import seen_metadata
from earmark.datasets.splits import Method, Splitter
from earmark.errors import UsageError
from earmark.estimators.choose import (
    backbone_files,
    checked_changes,
    chosen_specs,
    estimator_for,
    training_corpus,
)
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.cross_validation import (
    advice,
    calibration_for,
    score_partitions,
    split_summary,
)
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.models.catalogue import Effort
from earmark.models.registry import Model
from earmark.onnx_export.convert import with_metadata
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.report.details import report
from earmark.training.checkpoint import tensor_bytes


def train(
    data: Data,
    out: PathLike,
    *,
    model: Model | None = None,
    backbone: PathLike | None = None,
    fine_tune: bool = False,
    effort: Effort = "normal",
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    test_fold: int | str | None = None,
    split: Method = "auto",
    folds: int | None = None,
    fit_all: bool = False,
    options: DataOptions | None = None,
    device: str | None = None,
    allow_narrow_band: bool = False,
    credit: str = "",
    report_audio: bool = False,
    overwrite: bool = False,
) -> Run:
    """Fit a model on `data` (folders or tables), score it on held-out clips and save it in `out`.

    The model is `compact`, unless `model` names another or `backbone` a pretrained encoder.
    A small set is scored out of fold, and the saved model is then fitted on all of it; `fit_all`
    asks the same for a large one. The clips of `test_fold`, or of a given test split, are never
    fitted on. `settings` changes the model's front end, layers or recipe. `credit` is stored in
    the model file. After an interruption, the same call goes on where it stopped.
    """
    with RunFolder(out, overwrite, backbone_files(backbone), saves_model=True) as folder:
        spec, *others = chosen_specs(model, backbone, fine_tune, effort)
        if others:
            raise UsageError("`train` takes a model or a backbone. `crossval` compares several.")
        changes = checked_changes([spec], settings, epochs, seed, effort, options, device)
        corpus = training_corpus(data, options)
        splitter = Splitter(corpus.dataset, corpus.groups, split, folds, seed)
        plan = splitter.for_training(None if test_fold is None else str(test_fold), fit_all)
        *scoring, shipped = plan.partitions
        estimator = estimator_for(
            spec,
            corpus=corpus,
            changes=changes,
            seed=seed,
            device=device,
            allow_narrow_band=allow_narrow_band,
        )
        estimator.dry_run(shipped)
        resolved = {
            "earmark": __version__,
            "seed": seed,
            "split": plan.description,
            "labels": corpus.labels,
            "data": [str(path.absolute()) for path in data_paths(data)],
            "data_options": asdict(options or DataOptions()),
            **estimator.settings(shipped),
        }
        folder.begin(corpus, resolved)
        partitions = [
            estimator.held(
                partition, f"Round {number} of {len(plan.partitions)}", folder.unfinished
            )
            for number, partition in enumerate(scoring, 1)
        ]
        fitted, held = estimator.fit(shipped, "Final model", folder.unfinished)
        partitions.append(held)
        scored = score_partitions(corpus, [partitions], by_fold=False)
        calibration = calibration_for(held, partitions, corpus)
        info = replace(fitted.session.info, calibration=calibration, credit=credit)
        seen = seen_metadata([corpus.stats[i] for i in (*shipped.fit, *shipped.calibration)])
        metrics = {
            "model": spec.name,
            **scored.metrics,
            **split_summary(corpus, plan, split),
            "model_saw": {
                "fit_clips": len(shipped.fit),
                "calibration_clips": len(shipped.calibration),
                "of_clips": len(corpus.clips),
                "scored_out_of_fold": any(len(partition.test) for partition in scoring),
            },
            "advice": advice(corpus, is_pretrained=bool(backbone)),
            "losses": held.losses,
        }
        files = {
            MODEL_FILE: with_metadata(fitted.graph(), info, seen),
            run_folder.WEIGHTS: tensor_bytes(fitted.weights),
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.PREDICTIONS: csv_bytes(scored.rows, PREDICTION_COLUMNS),
            run_folder.REPORT: report(metrics, corpus, scored, partitions, report_audio),
        }
        return folder.write(metrics, files)
