import librosa
import numpy as np
import pytest
import torch
from sounds import noise, tone

from earmark.nn import LogMel


@pytest.mark.parametrize(
    ("rate", "frame", "fft", "hop", "bands", "taper", "power", "low"),
    [
        (16000, 512, 512, 320, 64, "hann", 2, 20),
        (32000, 1000, 1000, 500, 128, "hann", 2, 0),
        (48000, 1920, 2048, 960, 40, "hamming", 1, 0),
    ],
)
def test_values_equal_librosas(rate, frame, fft, hop, bands, taper, power, low):
    audio = np.stack([tone(900, 1, rate) + noise(1, 0, rate, 0.01), noise(1, 1, rate)])
    expected = librosa.feature.melspectrogram(
        y=audio.astype("f8"), sr=rate, n_fft=fft, win_length=frame, hop_length=hop,
        n_mels=bands, window=taper, power=power, fmin=low,
    )  # fmt: skip
    layer = LogMel(rate, frame, hop, bands, fft_length=fft, low_hz=low, taper=taper, power=power)
    np.testing.assert_allclose(layer(torch.from_numpy(audio)), np.log(expected), atol=2e-3)


@pytest.mark.parametrize("power", [1, 2])
def test_silence_has_finite_values_and_gradients(power):
    audio = torch.zeros(1, 4000, requires_grad=True)
    features = LogMel(16000, 512, 320, 64, power=power)(audio)
    features.sum().backward()
    assert features.isfinite().all()
    assert audio.grad.isfinite().all()


@pytest.mark.parametrize(
    ("length", "hop"), [(512, 320), (706, 441), (1000, 500), (400, 160), (97, 97), (45, 4)]
)
def test_the_exported_transform_equals_the_fft(length, hop):
    layer = LogMel(16000, length, hop, 8)
    for samples in (length, length + hop - 1, 4001):
        audio = torch.randn(2, 3, samples, generator=torch.Generator().manual_seed(0))
        frames = audio.double().unfold(-1, length, hop) * layer.taper
        expected = torch.fft.rfft(frames).abs().square().mT
        torch.testing.assert_close(
            layer._energy_by_products(audio), expected.float(), atol=2e-3, rtol=1e-4
        )
