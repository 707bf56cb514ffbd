"""What turns audio into rows: the built-in encoder at any speed, or a model's embedding."""

import functools
import hashlib
from abc import ABC, abstractmethod

import numpy as np

from earmark import __version__
from earmark.audio.decode import Samples
from earmark.errors import needs_extra
from earmark.files import STARTER_FILE, atomic_write, cache_folder, file_digest
from earmark.inference.chunks import Chunk, WindowSpec
from earmark.inference.classifier import Classifier
from earmark.inference.model_info import ModelInfo
from earmark.inference.readouts import EmbeddingReadout, Readout
from earmark.inference.runner import Runner
from earmark.inference.session import ModelSession
from earmark.models.builtin_constants import DEPTHS, FEATURES, LOW_HZ, RATE, STEP, TOP_HZ
from earmark.outputs.owner import writing_to
from earmark.retrieval.rows import Rows, quantised

SEARCH_DEPTHS = DEPTHS[:2]
"""The maps of the starter that are used. Later ones tell less of a call from its like."""
HOP_STEPS = 6
"""The distance between rows, in the encoder's steps. A row is the mean of one step more."""
_HOP = STEP * HOP_STEPS  # In samples.
_PAST_HOPS, _FUTURE_HOPS = 6, 2  # The reach of the gain control and the convolutions together.
_SILENCE_PEAK = 1e-5
_VERSION = 3  # Raise it when the rows change, so that stored ones are not used.


def key_of(identity: object) -> str:
    """Return a file name for anything whose `repr` identifies it."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


class Encoder(ABC):
    """Row `i` of a recording is centred on sample `centre + i * hop`, at `info.sample_rate`.

    Attributes:
        info: The rate and the channels that it takes.
        digest: Identifies its rows.
        window_spec: Gives the `hop`, and the context that a row depends on.
        centre: In samples.
        readout: Gives the rows of a chunk.
    """

    info: ModelInfo
    digest: str
    window_spec: WindowSpec
    centre: int
    readout: Readout[Rows]

    @property
    @abstractmethod
    def runner(self) -> Runner:
        """Runs it."""


class BuiltinEncoder(Encoder):
    """The built-in encoder, which takes audio at `rate` Hz for its own 16 kHz, on `threads`.

    Attributes:
        band_hz: The lowest and the highest frequency that it hears.
    """

    window_spec = WindowSpec(_HOP, _HOP, _PAST_HOPS * _HOP, 1, _FUTURE_HOPS * _HOP)
    centre = 0

    def __init__(self, rate: int, threads: int) -> None:
        self.readout, self._threads, spec = _BaseReadout(), threads, vars(self.window_spec)
        self.band_hz = LOW_HZ * rate // RATE, TOP_HZ * rate // RATE
        self.info = ModelInfo(
            "search", (), True, rate, needed_hz=0.0, silence_peak=_SILENCE_PEAK, **spec
        )
        self.digest = repr((_VERSION, file_digest(STARTER_FILE), rate, SEARCH_DEPTHS, HOP_STEPS))

    @functools.cached_property
    def runner(self) -> Runner:
        """Opened on first use, since a search of stored rows may not need it."""
        # The graph is kept, since building it would take a sixth of a further search's time.
        with needs_extra("search"):
            path = cache_folder() / "search" / f"{key_of((__version__, self.digest))}.onnx"
            if not path.is_file():
                from earmark.retrieval.graphs import encoder_file

                with writing_to(path.parent), atomic_write(path) as scratch:
                    scratch.write_bytes(encoder_file(self.info))
        session = ModelSession(path.read_bytes(), str(path), 1)
        return Runner(session, self._threads, allow_narrow_band=True)


class ModelEncoder(Encoder):
    """The `embedding` of each window of a `classifier`."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self.info, self.readout = classifier, classifier.info, _ModelReadout()
        self.digest = f"{_VERSION} {classifier.digest}"
        self.window_spec = self.readout.window_spec(classifier.session)
        self.centre = self.info.window // 2

    @property
    def runner(self) -> Runner:
        """That of the classifier."""
        return self._classifier.runner


class _BaseReadout:
    def window_spec(self, session: ModelSession) -> WindowSpec:
        return BuiltinEncoder.window_spec

    def outputs(self, session: ModelSession) -> list[str]:
        return [FEATURES]

    def collect(self, session: ModelSession, chunk: Chunk, outputs: list[Samples]) -> Rows:
        lead = (chunk.start - chunk.origin) // _HOP
        stop = chunk.unpadded // _HOP + 1 if chunk.is_last else lead + chunk.windows
        edges = (_HOP * np.arange(lead, stop + 1) - _HOP // 2).clip(0)
        peaks = np.maximum.reduceat(np.abs(chunk.samples[: edges[-1], 0]), edges[:-1])
        return quantised(outputs[0][0, lead:stop], peaks)


class _ModelReadout:
    window_spec, outputs = EmbeddingReadout().window_spec, EmbeddingReadout().outputs

    def collect(self, session: ModelSession, chunk: Chunk, outputs: list[Samples]) -> Rows:
        windows = chunk.model_input(self.window_spec(session))
        return quantised(outputs[0], np.abs(windows).max((1, 2)))
