"""`export`: a run's model as a file of its own, optionally smaller or with its decisions."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from earmark.audio.decode import Recording, Samples
from earmark.datasets.corpus import Corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.datasets.reading import visit_readable_clips
from earmark.errors import UsageError
from earmark.evaluation.saved_model import corpus_for, has_model_class, score_model, seen_clips
from earmark.files import PathLike
from earmark.inference.chunks import WindowSpec, resampled_chunks
from earmark.inference.classifier import Classifier, as_classifier
from earmark.inference.model_info import LOGITS
from earmark.messages import count
from earmark.onnx_export.int8_arithmetic import quantize_static
from earmark.onnx_export.postprocessing import OUTPUTS, with_postprocessing
from earmark.onnx_export.quantize import quantize
from earmark.outputs.owner import OutputOwner
from earmark.outputs.run_folder import SETTINGS

_EXAMPLES = 100  # At most so many clips give the ranges of the activations.
# What 8-bit arithmetic must gain in speed, as a factor, and may cost in accuracy, as a fraction.
_FASTER, _MAX_ACCURACY_LOST = 1.2, 0.005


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
    speed_up: float | None = None
    """How many times as fast the model has become, if it was given 8-bit arithmetic."""
    json_path: Path | None = None
    """The labels and settings, of a model that was given its decisions."""

    def __str__(self) -> str:
        beside = f" (with {self.json_path.name})" if self.json_path else ""
        size = f"{self.path}{beside}: {self.bytes_after / 1e6:.2f} MB"
        if self.accuracy_before is None or self.accuracy_after is None:
            return size + "."
        before, after = 100 * self.accuracy_before, 100 * self.accuracy_after
        seen = f" The model was fitted on {self.seen_clips} of them, so these are no scores."
        speed = f" With 8-bit arithmetic, it is {self.speed_up or 1:.1f} times as fast."
        return (
            f"{size}, from {self.bytes_before / 1e6:.2f} MB.{speed * bool(self.speed_up)}\n"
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
    decisions: bool = False,
    data: Data | None = None,
    options: DataOptions | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Save a model as a file of its own, as `earmark export` does.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        out: The `.onnx` file to write.
        int8: Whether to store the weights in eight bits, and measure what that costs. Convolutions
            also get 8-bit arithmetic, if that is faster here and loses under half a point of
            accuracy on at least 200 clips.
        decisions: Whether to add the outputs `label`, `confidence`, `probabilities` and
            `accepted`, which are the answer of `predict` for audio of any length. The labels and
            settings are then written beside `out`, with the suffix `.json`.
        data: Labelled clips to measure the cost of `int8` on. By default, those of the run.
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
    if not int8 and (data is not None or options not in (None, DataOptions())):
        raise UsageError("DATA and its options only measure what --int8 costs. Add that option.")
    if decisions and set(OUTPUTS) & set(classifier.session.outputs):
        raise UsageError(f"{classifier.name}: has its decisions already. Export its run instead.")
    json_path = out.with_suffix(".json") if decisions else None
    with OutputOwner([classifier.name], overwrite) as owner:
        for path in filter(None, (out, json_path)):
            owner.claim_file(path)
        content = classifier.content
        exported = ExportResult(out, len(content), len(content))
        if int8:
            if data is None:
                data, stored = _training_data(Path(classifier.name).with_name(SETTINGS))
                options = stored if options in (None, DataOptions()) else options
            corpus = corpus_for(classifier, data, options)
            content, exported = _in_eight_bits(classifier, corpus, exported)
        if decisions:
            content = with_postprocessing(content, classifier.session)
        with owner.replacing(out) as scratch:
            scratch.write_bytes(content)
        if json_path:
            with owner.replacing_text(json_path) as file:
                print(json.dumps(asdict(classifier.info), ensure_ascii=False, indent=2), file=file)
    return replace(exported, bytes_after=len(content), json_path=json_path)


def _training_data(settings: Path) -> tuple[Data, DataOptions]:
    stored = json.loads(settings.read_bytes()) if settings.exists() else {}
    if not (paths := stored.get("data")) or not all(Path(path).exists() for path in paths):
        raise UsageError("Give labelled clips as DATA, to measure what eight bits cost.")
    return paths, DataOptions(**stored["data_options"] | {"band_hz": None})


def _in_eight_bits(
    full: Classifier, corpus: Corpus, sizes: ExportResult
) -> tuple[bytes, ExportResult]:
    """Take 8-bit arithmetic if it is faster and costs little, and else only 8-bit weights."""
    usable, seen = has_model_class(full, corpus), seen_clips(full, corpus)
    chosen = np.flatnonzero(usable & ~seen if (usable & ~seen).any() else usable)
    before = score_model(full, corpus, chosen)

    def opened(content: bytes) -> Classifier:
        return Classifier(content, str(sizes.path), full.threads, allow_narrow_band=True)

    def compared(smaller: Classifier) -> tuple[float, ExportResult]:
        after = score_model(smaller, corpus, chosen)
        if before.outcomes is None or after.outcomes is None:
            raise UsageError("The data has no clip of the model's classes.")
        return before.metrics["accuracy"] - after.metrics["accuracy"], replace(
            sizes,
            clips=len(chosen),
            accuracy_before=before.metrics["accuracy"],
            accuracy_after=after.metrics["accuracy"],
            changed_answers=int((before.outcomes.best != after.outcomes.best).sum()),
            seen_clips=int(seen[chosen].sum()),
        )

    # With fewer clips, a single one counts for more than the loss that is allowed.
    examples = _examples(full, corpus) if len(chosen) * _MAX_ACCURACY_LOST >= 1 else []
    if examples and (content := quantize_static(full.content, examples)):
        faster = opened(content)
        if (speed_up := _cpu_seconds(full, examples) / _cpu_seconds(faster, examples)) > _FASTER:
            lost, result = compared(faster)
            if round(lost, 9) < _MAX_ACCURACY_LOST:
                return content, replace(result, speed_up=speed_up)
    content = quantize(full.content)
    return content, compared(opened(content))[1]


def _examples(model: Classifier, corpus: Corpus) -> list[Samples]:
    """The first window of clips from all over `corpus`, each as an input of the model."""
    info = model.info
    spec = WindowSpec.half_overlapping(info.window, info.channels)

    def first_window(_: int, recording: Recording, blocks: Iterator[Samples]) -> Samples:
        chunks = resampled_chunks(blocks, recording.sample_rate, info.sample_rate, spec)
        return next(chunks).model_input(spec)[:1].copy()

    clips = corpus.clips[:: -(-len(corpus.clips) // _EXAMPLES)]
    return visit_readable_clips(clips, first_window, "Measuring ranges")


def _cpu_seconds(model: Classifier, examples: list[Samples]) -> float:
    """The median for one example. It is this thread's own time, so other work hardly matters."""
    times_s = []
    for audio in examples:
        started = time.thread_time()
        model.session.run(audio, [LOGITS])
        times_s.append(time.thread_time() - started)
    return float(np.median(times_s))
