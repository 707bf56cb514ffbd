"""`export`: a run's model as a file of its own, optionally with eight-bit weights."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.errors import UsageError
from earmark.evaluation.saved_model import corpus_for, has_model_class, score_model, seen_clips
from earmark.files import PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.messages import count
from earmark.onnx_export.quantize import quantize
from earmark.outputs.owner import OutputOwner
from earmark.outputs.run_folder import SETTINGS


@dataclass(frozen=True)
class ExportResult:
    """The exported file, its size before and after, and what quantisation cost."""

    path: Path
    bytes_before: int
    bytes_after: int
    clips: int = 0
    """How many clips both models answered. The figures below need some."""
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    changed_answers: int = 0
    seen_clips: int = 0

    def __str__(self) -> str:
        size = f"{self.path}: {self.bytes_after / 1e6:.2f} MB"
        if self.accuracy_before is None or self.accuracy_after is None:
            return size + "."
        before, after = 100 * self.accuracy_before, 100 * self.accuracy_after
        seen = f" The model was fitted on {self.seen_clips} of them, so these are no scores."
        return (
            f"{size}, from {self.bytes_before / 1e6:.2f} MB.\n"
            f"Accuracy lost: {before - after:.1f} points ({before:.1f}% to {after:.1f}%). "
            f"The answer changed for {self.changed_answers} of {count(self.clips, 'clip')}."
            + seen
            * bool(self.seen_clips)
        )


def export(
    model: PathLike | Classifier,
    out: PathLike,
    *,
    int8: bool = False,
    data: Data | None = None,
    options: DataOptions | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Save a model as a file of its own, as `earmark export` does.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        out: The `.onnx` file to write.
        int8: Whether to store the weights in eight bits, and measure what that costs.
        data: Labelled clips for that measurement. By default, those of the run.
        options: How to read them.
        overwrite: Whether to replace an existing file.

    Returns:
        The sizes in bytes and, with `int8`, the accuracy before and after.

    Raises:
        UsageError: `out` has another suffix or may not be replaced, or there are no clips.
    """
    classifier, out = as_classifier(model), Path(out)
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"{out}: a model is written to an .onnx file.")
    if not int8 and (data or options not in (None, DataOptions())):
        raise UsageError("DATA and its options only measure what --int8 costs. Add that option.")
    with OutputOwner([classifier.name], overwrite) as owner:
        owner.claim_file(out)
        content = quantize(classifier.content) if int8 else classifier.content
        exported = ExportResult(out, len(classifier.content), len(content))
        if int8:
            smaller = Classifier(content, str(out), classifier.threads, allow_narrow_band=True)
            if not data:
                data, stored = _training_data(Path(classifier.name).with_name(SETTINGS))
                options = stored if options in (None, DataOptions()) else options
            exported = _compared(exported, classifier, smaller, data, options)
        with owner.replacing(out) as scratch:
            scratch.write_bytes(content)
    return exported


def _training_data(settings: Path) -> tuple[Data, DataOptions]:
    stored = json.loads(settings.read_bytes()) if settings.exists() else {}
    if not (paths := stored.get("data")) or not all(Path(path).exists() for path in paths):
        raise UsageError("Give labelled clips as DATA, to measure what eight bits cost.")
    return paths, DataOptions(**stored["data_options"] | {"band_hz": None})


def _compared(
    sizes: ExportResult,
    full: Classifier,
    smaller: Classifier,
    data: Data,
    options: DataOptions | None,
) -> ExportResult:
    corpus = corpus_for(full, data, options)
    usable, seen = has_model_class(full, corpus), seen_clips(full, corpus)
    chosen = np.flatnonzero(usable & ~seen if (usable & ~seen).any() else usable)
    before, after = (score_model(one, corpus, chosen) for one in (full, smaller))
    if before.outcomes is None or after.outcomes is None:
        raise UsageError("The data has no clip of the model's classes.")
    return ExportResult(
        sizes.path,
        sizes.bytes_before,
        sizes.bytes_after,
        len(chosen),
        before.metrics["accuracy"],
        after.metrics["accuracy"],
        int((before.outcomes.best != after.outcomes.best).sum()),
        int(seen[chosen].sum()),
    )
