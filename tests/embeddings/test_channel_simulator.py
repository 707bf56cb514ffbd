import io

import numpy as np
import soundfile
from sounds import RATE, noise

from earmark.embeddings.channel_simulator import quantised


def test_rounding_is_that_of_a_quiet_16_bit_file():
    audio = noise(1, 0)
    audio *= 40 / 32768 / np.abs(audio).max()
    file = io.BytesIO()
    soundfile.write(file, audio, RATE, "PCM_16", format="FLAC")
    file.seek(0)
    np.testing.assert_allclose(quantised(audio, 40), soundfile.read(file)[0], atol=1e-8)


def test_rounding_keeps_digital_silence():
    assert not quantised(np.zeros(100, np.float32), 40).any()
