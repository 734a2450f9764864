"""Bursts as the sky sends them: broad or narrow, scattered, scintillating, drifting, and of one or many parts."""

from dataclasses import dataclass

import numpy as np
from scene import Scene, Track, Values


@dataclass
class Part:
    """Where one component of a burst lies, in samples."""

    centre: Values  #: [channel]
    width: Values
    lit: Values  #: its height, as a share of the greatest


def scintillation(scene: Scene) -> Values:
    """Exponentially distributed gains, of which each channel may average several."""
    length = scene.log_even(0.002, 0.25) * scene.channels * 4
    gains = scene.wander(4 * scene.channels, length) ** 2 + scene.wander(4 * scene.channels, length) ** 2
    depth = 1 if scene.chance(0.7) else scene.even(0.3, 1)
    return np.asarray(1 - depth + depth * gains.reshape(-1, 4).mean(axis=1) / 2)


def add_burst(scene: Scene, time: float, dm: float, snr: float, smeared: bool) -> list[Part]:
    fwhm = scene.width * scene.log_even(0.15, 4)
    relative = scene.freq / scene.freq[scene.channels // 2]
    band = scene.log_even(0.06, 1.2) if scene.chance(0.6) and scene.channels > 1 else 0.0
    middle = scene.even(0, 1)
    roundness = 2 if scene.chance(0.9) else scene.even(1.3, 3.5)
    gains = relative ** (scene.even(-5, 2) if scene.chance(0.45) else 0)
    if scene.chance(0.25 if band else 0.45):
        gains = gains * scintillation(scene)
    tail = fwhm * scene.log_even(0.2, 8) * relative ** scene.even(-4.5, -3.3) if scene.chance(0.27) else 0 * relative
    tail = np.minimum(tail + (fwhm * scene.log_even(0.3, 2) if scene.chance(0.07) else 0), 25 * scene.width)
    drift = fwhm * scene.log_even(0.2, 4) / (band or 1) if scene.chance(0.35 if band else 0.08) else 0
    smear = scene.smear * dm * smeared
    count = int(scene.random.integers(2, 6)) if scene.chance(0.25) else 1
    step = band * scene.even(0.1, 0.8) * scene.chance(0.8)
    tracks, parts = [], []
    for _ in range(count):
        spectrum = gains * (0.5 ** np.abs(2 * (scene.place - middle) / band) ** roundness if band else 1)
        sigma = fwhm / 2.355 * relative ** (-1.0 if drift else 0.0) * (scene.even(0.6, 1.4) if count > 1 else 1)
        arrival = time + dm * scene.delay + drift * (scene.place - middle)
        tracks.append(Track(arrival, spectrum * scene.even(0.3, 1), sigma, smear, tail))
        width = np.sqrt((2.355 * sigma) ** 2 + smear**2 + (2 * tail) ** 2 + 1)
        parts.append(Part(arrival + tail / 2, width, spectrum / max(spectrum.max(), 1e-30)))
        time += fwhm * scene.log_even(0.8, 4)
        middle += step * scene.even(0.5, 1.5)
    scene.paint(tracks, snr)
    return parts


def burst_snr(scene: Scene) -> float:
    if scene.chance(0.3):
        return scene.even(7, 12)
    return scene.log_even(9, 120) if scene.chance(0.9) else scene.log_even(100, 3000)


def add_bursts(scene: Scene, time: float, room: float, smeared: bool) -> list[Part]:
    """Mostly one, but sometimes a close pair, or a pulsar's train."""
    dm = scene.dm_max * (scene.even(0.02, 1) if scene.chance(0.5) else scene.log_even(0.008, 1))
    parts = add_burst(scene, time, dm, burst_snr(scene), smeared)
    if scene.chance(0.12):
        period = min(scene.width * scene.log_even(5, 60), room / 2)
        for turn in range(1, 2 if scene.chance(0.6) else 4):
            parts += add_burst(scene, time + turn * period, dm, burst_snr(scene), smeared)
    return parts
