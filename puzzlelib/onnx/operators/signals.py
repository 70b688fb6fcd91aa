"""The short-time Fourier transform, as a product of the frames with a basis."""

from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...kernels.pointwise.ranges import arange
from ...opencl import Tensor, to_device
from .node import number, plain


@plain("STFT", settings=(1, 3), floats=True)
def stft(
    signal: Tensor, frame_step: Any, window: Tensor | None = None, frame_length: Any = None, onesided: int = 1
) -> Tensor:
    if signal.ndim == 2:  # as PyTorch exports a real one
        signal = signal.reshape(*signal.shape, 1)
    if signal.ndim != 3 or signal.shape[2] not in (1, 2):
        raise ArgumentError(f"the signal must have shape (batch, length, 1 or 2), got {signal.shape}")
    (batch, samples, parts), step = signal.shape, number(frame_step)
    length = number(frame_length, samples if window is None else window.size)
    if step < 1 or not 0 < length <= samples:
        raise ArgumentError(f"cannot take frames of {length} at a step of {step} from {samples} samples")
    if window is not None and window.shape != (length,):
        raise ArgumentError(f"the window must have the frames' length {length}, got shape {window.shape}")
    count, bins = (samples - length) // step + 1, length // 2 + 1 if onesided else length
    starts, times = arange(0, count * step, step, driver=signal.driver), arange(length, driver=signal.driver)
    frames = signal[:, starts[:, None] + times]
    frames = frames if window is None else frames * window[:, None]
    roots = to_device(_roots_of_unity(length)[:parts], frames.dtype, driver=signal.driver)
    basis = roots[:, times[:, None] * times[:bins] % length].swapaxes(0, 1)
    spectra = frames.reshape(batch * count, length * parts) @ basis.reshape(length * parts, 2 * bins)
    return spectra.reshape(batch, count, bins, 2)


def _roots_of_unity(count: int) -> Any:
    """exp(−2πik / count) and i times that, each as a real and an imaginary part. Their zeros are exact."""
    angles = 2 * np.pi * np.arange(count) / count
    cos, sin = np.cos(angles).round(15), np.sin(angles).round(15)
    return np.stack([np.stack([cos, -sin], 1), np.stack([sin, cos], 1)])
