"""`reproduce`: run a study, resuming where it stopped."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmark import __version__
from earmark.data.audit import audit
from earmark.data.clips import PRESENT
from earmark.data.corpus import Corpus
from earmark.data.load import Data
from earmark.data.options import DataOptions
from earmark.data.splits import Method, Plan, Splitter
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import count, log
from earmark.models.registry import find_spec
from earmark.report import figures, study_text
from earmark.report.page import Details, render
from earmark.training import team
from earmark.training.hardware import choose_hardware
from earmark.training.trainer import Trainer
from earmark.workflows import run_folder
from earmark.workflows.crossval import compared
from earmark.workflows.from_scratch import FromScratch
from earmark.workflows.held import Held
from earmark.workflows.prepare import checked_changes, training_corpus
from earmark.workflows.results import data_facts, score_rounds
from earmark.workflows.run_folder import Run, RunFolder, csv_bytes, json_bytes
from earmark.workflows.scoring import PREDICTION_COLUMNS
from earmark.workflows.studies import capsule_gmm, kervolution
from earmark.workflows.studies.study import Printed, Section

STUDIES = {"capsule-gmm": capsule_gmm.STUDY, "kervolution": kervolution.STUDY}
ABLATION_EPOCHS = 30


@dataclass(frozen=True)
class _Job:
    section: Section
    row: str
    candidate: FromScratch
    plan: Plan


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
    """Write a paper's tables (`study.md`) and figures for `data`, beside the printed numbers.

    `epochs` sets one schedule for all rows; ablations otherwise take 30. Each finished fit is kept,
    so the same call goes on after an interruption.
    """
    if study not in STUDIES:
        raise UsageError(f"There is no study '{study}'. Choose from {', '.join(STUDIES)}.")
    with RunFolder(out, overwrite, ()) as folder:
        sections = STUDIES[study].sections
        folder.reserve(["study.md", "spectrograms.png", *(f"{s.key}.png" for s in sections)])
        specs = [find_spec(row.model) for section in sections for row in section.rows]
        changes = checked_changes(specs, settings, epochs, seed, "normal", options, device)
        _refuse_renaming(sections, changes)
        corpus = training_corpus(data, options)
        if corpus.multi_label:
            raise EarmarkError(
                "The papers' studies need data with exactly one label for each clip."
            )
        jobs = [
            job for section in sections for job in _jobs(section, corpus, changes, seed, device)
        ]
        designs = {
            f"{job.section.key}: {job.row}": job.candidate.settings(job.plan.rounds[0])
            for job in jobs
        }
        resolved = {"earmark": __version__, "seed": seed, "rows": designs}
        folder.begin(corpus, resolved)
        if team.size() == 1:
            _announce_time(jobs, folder.unfinished)
        tables, rows, files = [], [], {}
        for section in sections:
            own = [job for job in jobs if job.section is section]
            held: dict[str, list[list[Held]]] = {}
            for job in own:
                held.setdefault(job.row, []).append(_run(job, folder.unfinished))
            scored = {name: score_rounds(corpus, repeats, True) for name, repeats in held.items()}
            if section.printed_validation is not None:
                validated = {
                    name: score_rounds(corpus, [list(map(_as_test, r)) for r in repeats], True)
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
                metrics, Details(findings=audit(corpus, without_folders=True), pictures=files)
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


def _jobs(
    section: Section, corpus: Corpus, changes: dict[str, Any], seed: int, device: str | None
) -> Iterator[_Job]:
    if section.is_ablation:
        changes = {"epochs": ABLATION_EPOCHS, **changes}
    for own_seed in range(seed, seed + max(section.random_seeds, 1)):
        splitter = Splitter(corpus.dataset, corpus.groups, _method(section), None, own_seed)
        plan = section.protocol(splitter)
        for row in section.rows:
            spec, own = find_spec(row.model), {**changes, **row.changes}
            candidate = FromScratch(
                corpus=corpus,
                spec=spec,
                changes=own,
                seed=own_seed,
                device=device,
                with_curve=section.is_ablation,
            )
            yield _Job(section, row.name, candidate, plan)


def _run(job: _Job, store: Path) -> list[Held]:
    title = f"{job.section.key}, {job.row}, seed {job.candidate.seed}, fold"
    return [job.candidate.held(r, f"{title} {r.name}", store) for r in job.plan.rounds]


def _announce_time(jobs: list[_Job], store: Path) -> None:
    """Time one step of each kind of network that has yet to be fitted."""
    waiting = {
        path: (job.candidate, round_)
        for job in jobs
        for round_ in job.plan.rounds
        if not (path := job.candidate.stored_at(round_, store)).exists()
    }
    clip_s, total_s = {}, 0.0
    for candidate, round_ in waiting.values():
        design = candidate.design(round_)
        if design not in clip_s:
            hardware = choose_hardware(candidate.device, design.recipe.precision)
            with torch.random.fork_rng([]):
                trainer = Trainer(design, candidate.lesson(design, round_), hardware)
                trainer.step(0).item()
                started = time.perf_counter()
                trainer.step(1).item()
            clip_s[design] = (time.perf_counter() - started) * trainer.steps / len(round_.fit)
        total_s += clip_s[design] * len(round_.fit)
    about = f"{total_s / 3600:.1f} hours" if total_s > 3600 else f"{total_s / 60:.0f} minutes"
    log.info(
        f"{count(len(waiting), 'model')} to fit: about {about}. It can be stopped and resumed."
    )


def _as_test(held: Held) -> Held:
    return replace(
        held, round=replace(held.round, test=held.round.calibration), test=held.calibration
    )


def _table(job: _Job, clips: str, models: dict[str, Any], printed: Printed) -> dict[str, Any]:
    section, candidate = job.section, job.candidate
    return {
        "key": section.key,
        "title": section.title,
        "clips": clips,
        "epochs": candidate.design(job.plan.rounds[0]).recipe.epochs,
        "headline": section.headline,
        "split": data_facts(candidate.corpus, job.plan, _method(section))["split"],
        "models": models,
        "printed": {
            name: {"overall": overall, "classes": dict(zip(printed.classes, rest, strict=True))}
            for name, (overall, *rest) in printed.rows.items()
            if name in models
        },
    }


def _spectrograms(job: _Job) -> bytes:
    corpus, round_ = job.candidate.corpus, job.plan.rounds[0]
    design = job.candidate.design(round_)
    features, front = job.candidate.lesson(design, round_).features, design.front_end
    durations_s = np.minimum([fact.duration_s for fact in corpus.facts], front.window_s)
    longest = ((corpus.targets == PRESENT) * durations_s[:, None]).argmax(0)
    images = {
        label: features.frames[start : start + front.window_frames, 0].T / front.nats_per_db
        for label, start in zip(corpus.labels, features.bounds[longest], strict=True)
    }
    return figures.spectrograms(images, front.window_s)
