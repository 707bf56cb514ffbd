"""A model from a few examples and unlabelled recordings, for `train --unlabelled` and the page."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from earmark import __version__
from earmark.datasets.clip_stats import measure_clips
from earmark.datasets.clips import ABSENT, PRESENT, Clip, Dataset, targets_of
from earmark.datasets.options import DataOptions
from earmark.datasets.seen import seen_metadata
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.outputs.run_folder import SETTINGS, Run, RunFolder, json_bytes
from earmark.parallel import usable_cores
from earmark.report.text import percent, table
from earmark.retrieval.band import choose_band
from earmark.retrieval.encoder import BuiltinEncoder
from earmark.retrieval.examples import example_rows, read_examples
from earmark.retrieval.graphs import classifier_file
from earmark.retrieval.index import Index
from earmark.retrieval.query import cosines, fit_queries
from earmark.retrieval.rows import Rows
from earmark.workflows.path_lists import Paths, as_paths
from earmark.workflows.search import RecordingSet

if TYPE_CHECKING:
    from earmark.estimators.options import TrainOptions


@dataclass(frozen=True, repr=False)
class FewShotRun(Run):
    """A run without a held-out score. Printing it says what each class was learned from."""

    def __str__(self) -> str:
        rows = [
            [label, own["examples"], own["counter_examples"], percent(own["share_of_recordings"])]
            for label, own in self.metrics["classes"].items()
        ]
        header = ["Class", "Examples", "Counter-examples", "Found in % of the time"]
        return (
            f"{table([header, *rows])}\n\nNo independent score exists. Review a sample of the "
            "detections with `earmark serve` before you count them."
        )


def train_few_shot(
    examples: Paths, unlabelled: Paths, out: PathLike, credit: str, train: TrainOptions
) -> Run:
    """Save the queries of a search for `examples` in `unlabelled` as a model in the folder `out`.

    Raises:
        UsageError: An option of `train` would have no effect, or `out` may not be replaced.
    """
    given = replace(train, settings=train.settings or None, overwrite=False, options=None)
    for field in fields(given):
        if getattr(given, field.name) != field.default:
            name = "set" if field.name == "settings" else field.name.replace("_", "-")
            raise UsageError(f"--{name} would have no effect with --unlabelled. Leave one out.")
    options, recordings = train.options or DataOptions(), RecordingSet(unlabelled)
    with RunFolder(out, train.overwrite, as_paths(examples), saves_model=True) as folder:
        clips = read_examples(as_paths(examples), None, options)
        band = choose_band(clips, recordings.files)
        index = recordings.indexed(BuiltinEncoder(band.rate, usable_cores()), options.channel)
        settings = {
            "data": [str(path.absolute()) for path in as_paths(examples)],
            "unlabelled": [str(path.absolute()) for path in recordings.inputs],
        }
        fitted = FewShotModel(clips, example_rows(clips, index), index, band.needed_hz)
        return fitted.save(folder, settings, recordings.failures, credit)


@dataclass(frozen=True)
class FewShotModel:
    """Example `clips`, their `rows`, the `index` that was searched, and the band they need."""

    clips: Sequence[Clip]
    rows: Sequence[Rows]
    index: Index
    needed_hz: float

    def save(
        self,
        folder: RunFolder,
        settings: dict[str, Any],
        failures: Sequence[EarmarkError | str],
        credit: str = "",
    ) -> Run:
        """Fit the queries, and write them as the model of an open run `folder`.

        A logit is the distance of a score from its threshold, in deviations of the index's scores.

        Args:
            folder: Where to save.
            settings: Where the data was, for `settings.json`.
            failures: Why recordings were left out, for `metrics.json`.
            credit: Text to store in the model file.
        """
        index, queries = self.index, fit_queries(self.clips, self.rows, self.index)
        labels = tuple(query.label for query in queries)
        weights = np.stack([query.direction / query.deviation for query in queries], axis=1)
        biases = np.array([-query.threshold / query.deviation for query in queries], np.float32)
        info = replace(
            index.store.encoder.info,
            labels=labels,
            needed_hz=self.needed_hz,
            merge_gap_s=index.hop_s,
            credit=credit,
        )
        seen = seen_metadata(measure_clips(Dataset(tuple(self.clips), labels)).stats)
        shares = (cosines(index.sample, weights) + biases >= 0).mean(0).tolist()
        classes = {
            label: {
                "examples": int((targets == PRESENT).sum()),
                "counter_examples": int((targets == ABSENT).sum()),
                "share_of_recordings": share,
            }
            for label, targets, share in zip(
                labels, targets_of(self.clips, labels).T, shares, strict=True
            )
        }
        metrics = {
            "model": info.name,
            "accuracy": None,
            "multi_label": True,
            "classes": classes,
            "unlabelled_hours": index.hours,
            "failures": list(map(str, failures)),
        }
        resolved = {"earmark": __version__, "name": info.name, "labels": labels, **settings}
        files = {
            MODEL_FILE: classifier_file(info, index.whitening, weights, biases, seen),
            SETTINGS: json_bytes({**resolved, "sample_rate": info.sample_rate}),
        }
        run = folder.write(metrics, files)
        return FewShotRun(run.folder, run.metrics)
