"""A small simulated observation, onto which bursts and interference are painted."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
DISPERSION = 4148.808


@dataclass
class Track:
    """A pulse in each channel, from the highest down: a bell, convolved with a boxcar and a tail. All in samples."""

    arrival: Values
    height: Values  #: its area
    sigma: Values | float = 0.0
    box: Values | float = 0.0
    tail: Values | float = 0.0


class Scene:
    """A random set-up, with unit noise. `width` is that of its usual pulse, and `sweep` its longest, in samples."""

    def __init__(self, random: np.random.Generator, noise: NDArray[np.float32], values: int) -> None:
        self.random = random
        self.channels = int(
            random.choice([1, 16, 32, 64, 96, 128, 256, 512], p=np.array([2, 2, 3, 22, 21, 28, 16, 6]) / 100)
        )
        top = self.log_even(150, 8000)
        self.freq = np.linspace(top, top / (1 + self.log_even(0.12, 1.3 if self.chance(0.9) else 4)), self.channels)
        self.place = (np.arange(self.channels) + 0.5) / self.channels  #: from 0 at the top to 1
        self.channel_mhz = float(self.freq[0] - self.freq[1]) if self.channels > 1 else 1.0
        self.tsamp = self.log_even(2e-4, 4e-3)
        self.delay = DISPERSION * (self.freq**-2 - top**-2) / self.tsamp  #: samples for each unit of DM
        self.smear = 2 * DISPERSION * self.channel_mhz / self.freq**3 / self.tsamp
        self.width = self.log_even(1.5, 9)
        self.sweep = self.width * min(self.log_even(60, 900), 3 * self.channels)
        if self.channels > 1 and self.sweep < 300 * self.delay[-1]:  # keeps the DMs well above those of interference
            self.freq *= (scale := np.sqrt(300 * self.delay[-1] / self.sweep))
            self.channel_mhz *= float(scale)
            self.delay /= scale**2
            self.smear /= scale**2
        self.dm_max = self.sweep / self.delay[-1] if self.channels > 1 else 0.0
        self.samples = min(values // self.channels, 150_000)
        start = random.integers(noise.size - self.samples * self.channels)
        self.data = noise[start : start + self.samples * self.channels].reshape(self.samples, self.channels).copy()

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def even(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def log_even(self, low: float, high: float) -> float:
        return float(np.exp(self.even(np.log(low), np.log(high))))

    def wander(self, count: int, length: float) -> Values:
        """Unit Gaussian noise that changes over `length` values."""
        knots = self.random.standard_normal(int(count / length) + 3)
        at = np.arange(count) / length + self.random.random()
        whole, part = at.astype(int), at % 1 * np.pi / 2
        return np.asarray(knots[whole] * np.cos(part) + knots[whole + 1] * np.sin(part))

    def paint(self, tracks: list[Track], snr: float) -> None:
        """Adds the tracks, scaled so that together they have this S/N."""
        drawn = [each for each in map(self._draw, tracks) if each[2].size]
        power = sum(float((values**2).sum()) for _, _, values in drawn)
        for times, channels, values in drawn if power > 0 else []:
            inside = (times >= 0) & (times < self.samples)
            self.data[times[inside], np.broadcast_to(channels, times.shape)[inside]] += (
                values[inside] * snr / power**0.5
            )

    def _draw(self, track: Track) -> tuple[NDArray[np.int64], NDArray[np.int64], Values]:
        lit = np.flatnonzero(track.height > 2e-3 * track.height.max())
        arrival, height, sigma, box, tail = (
            np.broadcast_to(values, self.channels)[lit, None].astype(np.float32)
            for values in (track.arrival % 1, track.height, track.sigma, track.box, track.tail)
        )
        sigma = np.hypot(sigma, 0.4)
        lead = np.ceil(4.5 * sigma + box / 2)
        length = min(16 * int((2 * lead + 8 * tail).max(initial=0) / 16 + 1), 2048)
        turn = (2 * np.pi * np.fft.rfftfreq(length)).astype(np.float32)
        size = height * np.exp(-((turn * sigma) ** 2) / 2) * np.sinc(turn * box / (2 * np.pi))
        phase = turn * (lead + arrival - 0.5)
        values = np.fft.irfft(size * (np.cos(phase) - 1j * np.sin(phase)) / (1 + 1j * turn * tail), length)
        times = (np.floor(track.arrival[lit, None]) - lead).astype(np.int64) + np.arange(length)
        return times, lit[:, None], values

    def write(self, path: Path) -> None:
        """As an 8-bit SIGPROC filterbank."""

        def text(word: str) -> bytes:
            return struct.pack("<i", len(word)) + word.encode()

        whole = {"data_type": 1, "nchans": self.channels, "nbits": 8, "nifs": 1}
        real = {"fch1": self.freq[0], "foff": -self.channel_mhz, "tstart": 60000, "tsamp": self.tsamp}
        self.data *= self.log_even(4, 20)
        self.data += 80.5
        with path.open("wb") as out:
            out.write(text("HEADER_START"))
            out.writelines(text(key) + struct.pack("<i", value) for key, value in whole.items())
            out.writelines(text(key) + struct.pack("<d", value) for key, value in real.items())
            out.write(text("HEADER_END"))
            np.clip(self.data, 0, 255, out=self.data).astype(np.uint8).tofile(out)
