"""Whisper's log-mel spectrogram."""

from functools import cache

import numpy as np

_HIGHEST_HZ = 8000
# Slaney's scale is linear up to this knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27
_DECADES_KEPT = 8


def log_mel(samples: np.ndarray, rate: int, bands: int, window: int, hop: int) -> np.ndarray:
    """Bands by frames, with one frame for each `hop` samples."""
    padded = np.pad(samples.astype(np.float64), window // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop][: samples.size // hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    # A matrix product would wake BLAS's threads, which then spin beside the measurement.
    levels = np.log10(np.maximum(np.einsum("bf,tf->bt", _filters(rate, bands, window), power), 1e-10))
    return ((np.maximum(levels, levels.max() - _DECADES_KEPT) + 4) / 4).astype(np.float32)


@cache
def _filters(rate: int, bands: int, window: int) -> np.ndarray:
    """Triangles of equal area."""
    mels = np.linspace(0, _KNEE_MEL + np.log(_HIGHEST_HZ / _KNEE_HZ) / _LOG_STEP, bands + 2)
    edges = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL)))
    low, peak, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hz = np.linspace(0, rate // 2, window // 2 + 1)
    return np.maximum(0, np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak))) * 2 / (high - low)
