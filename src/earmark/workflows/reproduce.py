"""`reproduce`: run a study, resuming where it stopped."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmark import __version__, distributed
from earmark.datasets.audit import audit
from earmark.datasets.clips import PRESENT
from earmark.datasets.corpus import Corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.datasets.splits import Method, SplitPlan, Splitter
from earmark.errors import EarmarkError, UsageError
from earmark.estimators.choose import check_options_apply, training_corpus
from earmark.estimators.from_scratch import FromScratch
from earmark.estimators.options import TrainOptions
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.cross_validation import score_partitions, split_summary
from earmark.evaluation.held_out import HeldOutScores
from earmark.files import PathLike
from earmark.messages import count, duration, log
from earmark.models.registry import find_spec
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.report import figures, study_text
from earmark.report.page import ReportDetails, render
from earmark.studies import capsule_gmm, kervolution
from earmark.studies.study import ABLATION_EPOCHS, PublishedScores, Section
from earmark.training.hardware import choose_hardware
from earmark.training.trainer import Trainer
from earmark.workflows.crossval import compared

STUDIES = {"capsule-gmm": capsule_gmm.STUDY, "kervolution": kervolution.STUDY}


@dataclass(frozen=True)
class _Job:
    section: Section
    row: str
    estimator: FromScratch
    plan: SplitPlan


def reproduce(
    study: str,
    data: Data,
    out: PathLike,
    *,
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    options: DataOptions | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Write a paper's tables and figures beside the printed numbers, as `earmark reproduce` does.

    Each finished fit is kept, so the same call resumes after an interruption.

    Args:
        study: `capsule-gmm` or `kervolution`.
        data: Labelled clips, with one label each.
        out: The folder for `study.md`, the figures and `report.html`.
        epochs: One schedule for all rows. Ablations otherwise take 100.
        settings: Changes to every model's settings.
        seed: The first seed.
        options: How to read the data.
        device: `cpu`, `cuda` or `mps`. By default, the fastest present.
        overwrite: Whether to replace a finished study.

    Returns:
        The run, whose metrics hold the tables.

    Raises:
        UsageError: The study or a setting is unknown, or `out` may not be replaced.
        EarmarkError: The data cannot be read, or has clips with several labels or none.
    """
    train = TrainOptions(
        epochs=epochs, settings=settings, seed=seed, options=options, device=device
    )
    if study not in STUDIES:
        raise UsageError(f"There is no study '{study}'. Choose from {', '.join(STUDIES)}.")
    with RunFolder(out, overwrite, ()) as folder:
        sections = STUDIES[study].sections
        folder.reserve(["study.md", "spectrograms.png", *(f"{s.key}.png" for s in sections)])
        specs = [find_spec(row.model) for section in sections for row in section.rows]
        check_options_apply(specs, train)
        _refuse_renaming(sections, train.changes)
        corpus = training_corpus(data, options)
        if corpus.multi_label:
            raise EarmarkError(
                "The papers' studies need data with exactly one label for each clip."
            )
        jobs = [job for section in sections for job in _jobs(section, corpus, train)]
        configs = {
            f"{job.section.key}: {job.row}": job.estimator.settings(job.plan.partitions[0])
            for job in jobs
        }
        resolved = {"earmark": __version__, "seed": seed, "rows": configs}
        folder.begin(corpus, resolved)
        if distributed.size() == 1:
            _announce_time(jobs, folder.unfinished)
        tables, rows, files = [], [], {}
        for section in sections:
            own = [job for job in jobs if job.section is section]
            held: dict[str, list[list[HeldOutScores]]] = {}
            for job in own:
                held.setdefault(job.row, []).append(_run(job, folder.unfinished))
            scored = {
                name: score_partitions(corpus, repeats, True) for name, repeats in held.items()
            }
            if section.printed_validation is not None:
                validated = {
                    name: score_partitions(corpus, [list(map(_as_test, r)) for r in repeats], True)
                    for name, repeats in held.items()
                }
                models = compared(validated, section.rows[0].name)
                tables.append(_table(own[0], "validation", models, section.printed_validation))
            models = compared(scored, section.rows[0].name)
            tables.append(_table(own[0], "test", models, section.printed))
            rows += [
                {**row, "model": name, "table": section.key}
                for name, result in scored.items()
                for row in result.rows
            ]
            if section.is_ablation:
                curves = {name: repeats[0][0].curve for name, repeats in held.items()}
                files[f"{section.key}.png"] = figures.accuracy_by_epoch(curves)
        if STUDIES[study].shows_spectrograms:
            files["spectrograms.png"] = _spectrograms(jobs[0])
        metrics = {
            "study": STUDIES[study].title,
            "changed_settings": dict(settings or {}),
            "tables": tables,
            "failures": list(corpus.failures),
        }
        files |= {
            "study.md": study_text.markdown(metrics, list(files)).encode(),
            run_folder.SETTINGS: json_bytes(resolved),
            run_folder.REPORT: render(
                metrics, ReportDetails(findings=audit(corpus, without_folders=True), pictures=files)
            ),
            run_folder.PREDICTIONS: csv_bytes(rows, PREDICTION_COLUMNS),
        }
        return folder.write(metrics, files)


def _refuse_renaming(sections: Sequence[Section], changes: Mapping[str, object]) -> None:
    """A setting that tells the models of a table apart would make their names untrue."""
    for section, name in product(sections, changes):
        architectures = (find_spec(row.model).architecture for row in section.rows)
        if len({getattr(one, name) for one in architectures if hasattr(one, name)}) > 1:
            raise UsageError(
                f"The study's models differ in '{name}', so it cannot be set for all of them. "
                "Use `crossval` with --model."
            )


def _method(section: Section) -> Method:
    return "random" if section.random_seeds else "auto"


def _jobs(section: Section, corpus: Corpus, train: TrainOptions) -> Iterator[_Job]:
    changes = {"epochs": ABLATION_EPOCHS, **train.changes} if section.is_ablation else train.changes
    for seed in range(train.seed, train.seed + max(section.random_seeds, 1)):
        plan = section.protocol(
            Splitter(corpus.dataset, corpus.groups, _method(section), None, seed)
        )
        for row in section.rows:
            options = replace(train, seed=seed, epochs=None, settings={**changes, **row.changes})
            estimator = FromScratch(
                corpus, options, find_spec(row.model), with_curve=section.is_ablation
            )
            yield _Job(section, row.name, estimator, plan)


def _run(job: _Job, store: Path) -> list[HeldOutScores]:
    title = f"{job.section.key}, {job.row}, seed {job.estimator.train.seed}, fold"
    return [
        job.estimator.held_out_scores(r, f"{title} {r.name}", store) for r in job.plan.partitions
    ]


def _announce_time(jobs: list[_Job], store: Path) -> None:
    """Time one step of each kind of network that has yet to be fitted."""
    waiting = {
        path: (job.estimator, partition)
        for job in jobs
        for partition in job.plan.partitions
        if not (path := job.estimator.scores_path(partition, store)).exists()
    }
    clip_s, total_s = {}, 0.0
    for estimator, partition in waiting.values():
        config = estimator.config(partition)
        if config not in clip_s:
            hardware = choose_hardware(estimator.train.device, config.recipe.precision)
            with torch.random.fork_rng([]):
                trainer = Trainer(config, estimator.training_set(config, partition), hardware)
                trainer.step(0).item()
                started = time.perf_counter()
                trainer.step(1).item()
            clip_s[config] = (time.perf_counter() - started) * trainer.steps / len(partition.fit)
        total_s += clip_s[config] * len(partition.fit)
    about = duration(total_s / 3600)
    log.info(
        f"{count(len(waiting), 'model')} to fit: about {about}. It can be stopped and resumed."
    )


def _as_test(held: HeldOutScores) -> HeldOutScores:
    return replace(
        held,
        partition=replace(held.partition, test=held.partition.calibration),
        test=held.calibration,
    )


def _table(
    job: _Job, clips: str, models: dict[str, Any], printed: PublishedScores
) -> dict[str, Any]:
    section, estimator = job.section, job.estimator
    return {
        "key": section.key,
        "title": section.title,
        "clips": clips,
        "epochs": estimator.config(job.plan.partitions[0]).recipe.epochs,
        "headline": section.headline,
        "split": split_summary(estimator.corpus, job.plan, _method(section))["split"],
        "models": models,
        "printed": {
            name: {"overall": overall, "classes": dict(zip(printed.classes, rest, strict=True))}
            for name, (overall, *rest) in printed.rows.items()
            if name in models
        },
    }


def _spectrograms(job: _Job) -> bytes:
    corpus, partition = job.estimator.corpus, job.plan.partitions[0]
    config = job.estimator.config(partition)
    features, front = job.estimator.training_set(config, partition).features, config.front_end
    durations_s = np.minimum([clip_stats.duration_s for clip_stats in corpus.stats], front.window_s)
    longest = ((corpus.targets == PRESENT) * durations_s[:, None]).argmax(0)
    images = {
        label: features.frames[start : start + front.window_frames, 0].T / front.nats_per_db
        for label, start in zip(corpus.labels, features.bounds[longest], strict=True)
    }
    return figures.spectrograms(images, front.window_s)
