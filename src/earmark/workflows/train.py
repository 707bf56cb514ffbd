"""`train`: labelled audio in, a scored model out."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from earmark import __version__
from earmark.data.load import Data, data_paths
from earmark.data.options import DataOptions
from earmark.data.seen import seen_metadata
from earmark.data.splits import Method, Splitter
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.models.catalogue import Effort
from earmark.models.registry import Model
from earmark.training.checkpoint import tensor_bytes
from earmark.training.export import with_metadata
from earmark.workflows import run_folder
from earmark.workflows.prepare import (
    backbone_files,
    candidate_for,
    checked_changes,
    chosen_specs,
    training_corpus,
)
from earmark.workflows.reporting import report
from earmark.workflows.results import advice, calibration_for, data_facts, score_rounds
from earmark.workflows.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.workflows.scoring import PREDICTION_COLUMNS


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
        *scoring, shipped = plan.rounds
        candidate = candidate_for(
            spec,
            corpus=corpus,
            changes=changes,
            seed=seed,
            device=device,
            allow_narrow_band=allow_narrow_band,
        )
        candidate.try_out(shipped)
        resolved = {
            "earmark": __version__,
            "seed": seed,
            "split": plan.description,
            "labels": corpus.labels,
            "data": [str(path.absolute()) for path in data_paths(data)],
            "data_options": asdict(options or DataOptions()),
            **candidate.settings(shipped),
        }
        folder.begin(corpus, resolved)
        rounds = [
            candidate.held(round_, f"Round {number} of {len(plan.rounds)}", folder.unfinished)
            for number, round_ in enumerate(scoring, 1)
        ]
        learned, held = candidate.fit(shipped, "Final model", folder.unfinished)
        rounds.append(held)
        scored = score_rounds(corpus, [rounds], by_fold=False)
        calibration = calibration_for(held, rounds, corpus)
        info = replace(learned.engine.info, calibration=calibration, credit=credit)
        seen = seen_metadata([corpus.facts[i] for i in (*shipped.fit, *shipped.calibration)])
        metrics = {
            "model": spec.name,
            **scored.metrics,
            **data_facts(corpus, plan, split),
            "model_saw": {
                "fit_clips": len(shipped.fit),
                "calibration_clips": len(shipped.calibration),
                "of_clips": len(corpus.clips),
                "scored_out_of_fold": any(len(round_.test) for round_ in scoring),
            },
            "advice": advice(corpus, is_pretrained=bool(backbone)),
            "losses": held.losses,
        }
        files = {
            MODEL_FILE: with_metadata(learned.graph(), info, seen),
            run_folder.WEIGHTS: tensor_bytes(learned.weights),
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.PREDICTIONS: csv_bytes(scored.rows, PREDICTION_COLUMNS),
            run_folder.REPORT: report(metrics, corpus, scored, rounds, report_audio),
        }
        return folder.write(metrics, files)
