"""`explain`: which times and bands drove an answer.

The method is RISE (randomised input sampling): random cells of the spectrogram are hidden, and a
cell matters as much as the score rises and falls with it. That needs nothing but the model file.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from earmark.audio.decode import Samples, open_recording
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.inference.model_info import ACTIVATIONS, BAND_LOGITS, LOGITS, ROUTING, Calibration
from earmark.inference.readouts import ABSENT_LOGIT, ScoreReadout
from earmark.messages import printable, some
from earmark.outputs.owner import OutputOwner
from earmark.parallel import ordered_map
from earmark.report import media
from earmark.report.explanation import Explanation, picture

_COLUMNS, _TRIALS, _BATCH = 500, 320, 8
# The masks' grid, in time and frequency, and the amplitude that a hidden cell keeps.
_CELLS = (10, 6)
_HIDDEN_GAIN = 0.3


def explain(
    model: PathLike | Classifier,
    file: PathLike,
    out: PathLike | None = None,
    *,
    label: str | None = None,
    channel: int | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Find the times and bands of a file that drove a class's score.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        file: An audio file. The window in which the class scores highest is explained.
        out: A PNG file for the picture.
        label: The class. By default, the best one.
        channel: The one channel to use, counted from 1.
        overwrite: Whether to replace an existing picture.

    Returns:
        The window's spectrogram, and the importance of each part of it from 0 to 1.

    Raises:
        UsageError: The model has no such class, or the picture may not be written.
        EarmarkError: The file cannot be read.
    """
    classifier, file = as_classifier(model), Path(file)
    if label is not None and label not in classifier.labels:
        raise UsageError(f"The model has no class '{label}', only {some(classifier.labels, 20)}.")
    if out is None:
        return _explanation(classifier, file, label, channel)
    if Path(out).suffix.lower() != ".png":
        raise UsageError(f"{out}: the picture is a .png file.")
    with OutputOwner([classifier.name, file], overwrite) as owner:
        owner.claim_file(Path(out))
        explanation = _explanation(classifier, file, label, channel)
        with owner.replacing(Path(out)) as scratch:
            scratch.write_bytes(picture(explanation, printable(file.name)))
    return explanation


def _explanation(
    classifier: Classifier, file: Path, label: str | None, channel: int | None
) -> Explanation:
    info, labels = classifier.info, classifier.labels
    prediction = classifier.predict(file, channel=channel)
    column = labels.index(label or prediction.best_class)
    start, window = _best_window(classifier, file, channel, column)
    wanted = [
        name for name in (BAND_LOGITS, ROUTING, ACTIVATIONS) if name in classifier.session.outputs
    ]
    results = classifier.session.run(window[None], wanted) if wanted else []
    inner = {name: result[0] for name, result in zip(wanted, results, strict=True)}
    votes = Calibration().probabilities(inner.get(BAND_LOGITS, np.zeros((0, 1))), info.multi_label)
    top_hz = info.sample_rate / 2
    return Explanation(
        labels[column],
        prediction.scores[labels[column]],
        start / info.sample_rate,
        (start + info.window) / info.sample_rate,
        top_hz,
        media.spectrogram_db(window.mean(0), info.sample_rate, top_hz, _COLUMNS),
        _importance(classifier, window, column),
        [(labels[vote.argmax()], float(vote.max()), float(vote[column])) for vote in votes],
        inner.get(ROUTING),
        inner.get(ACTIVATIONS),
    )


def _evidence(classifier: Classifier, logits: Samples, column: int) -> Samples:
    return logits[:, column] - (0 if classifier.info.multi_label else logits.mean(1))


def _best_window(
    classifier: Classifier, file: Path, channel: int | None, column: int
) -> tuple[int, Samples]:
    """The start, in samples, and the audio `(channels, samples)` of the class's best window."""
    info, best = classifier.info, list[tuple[float, int, Samples]]()
    with open_recording(file) as recording:
        for part in classifier.runner.parts(ScoreReadout(), recording, channel, parallel=True):
            evidence = _evidence(classifier, part.logits, column) + ABSENT_LOGIT * ~part.audible
            start = part.chunk.start + info.hop * int(evidence.argmax())
            best.append((evidence.max(), start, part.chunk.samples[start - part.chunk.origin :]))
            best = [max(best, key=lambda candidate: candidate[0])]
    _, start, samples = best[0]
    window = np.zeros((info.channels, info.window), np.float32)
    window[:, : len(samples)] = samples[: info.window].T
    return start, window


def _importance(classifier: Classifier, window: Samples, column: int) -> Samples:
    length = min(media.frame_length(classifier.info.sample_rate), window.shape[1] // 4 * 2)
    spectrum = signal.stft(window, nperseg=length)[2]
    _, bins, frames = spectrum.shape
    # Hidden parts sink under the level of their surroundings; a hole would be a sound of its own.
    sizes = np.abs(spectrum).mean(0) + 1e-12
    floor = ndimage.median_filter(np.median(sizes, axis=1), bins // 8 + 1)[:, None]
    hidden = _HIDDEN_GAIN * np.minimum(floor / sizes, 1)
    rows = (np.sqrt(np.linspace(0, 1, bins)) * (media.ROWS - 1)).round().astype(int)
    columns = np.linspace(0, _COLUMNS - 1, frames).round().astype(int)

    def tried(seed: int) -> tuple[np.ndarray, Samples]:
        masks = _masks(np.random.default_rng(seed))
        gains = np.where(masks[:, columns][:, :, rows].transpose(0, 2, 1), np.float32(1), hidden)
        audio = signal.istft(spectrum * gains[:, None], nperseg=length)[1][..., : window.shape[1]]
        (logits,) = classifier.session.run(np.ascontiguousarray(audio, np.float32), [LOGITS])
        return masks, _evidence(classifier, logits, column)

    trials = ordered_map(tried, range(_TRIALS // _BATCH), classifier.threads)
    masks, evidence = map(np.concatenate, zip(*trials, strict=True))
    effect = np.einsum("m,mcr->cr", evidence - evidence.mean(), masks)
    effect = ndimage.gaussian_filter(effect, (_COLUMNS / 100, media.ROWS / 60)).clip(0)
    return effect / max(effect.max(), 1e-12)


def _masks(rng: np.random.Generator) -> np.ndarray:
    """`(masks, columns, rows)` on grids that shift. Each comes with its opposite, to cut noise."""
    masks = []
    for _ in range(_BATCH // 2):
        kept = rng.random(np.add(_CELLS, 1)) < 0.5
        places = (
            (np.arange(size) * cells / size + rng.random()).astype(int)
            for size, cells in zip((_COLUMNS, media.ROWS), _CELLS, strict=True)
        )
        masks.append(kept[np.ix_(*places)])
    return np.concatenate([masks, np.logical_not(masks)])
