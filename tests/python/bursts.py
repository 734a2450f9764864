"""Simulated bursts of several components, made in the Fourier domain, and how well a fit recovers them."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

K = 4148.808
FWHM = 2.35482
SEFD = 20


@dataclass
class Band:
    channels: int = 128
    top: float = 1500.0
    step: float = 3.0
    tsamp: float = 256e-6

    @property
    def freq(self):
        return self.top - self.step * np.arange(self.channels)

    @property
    def noise_jy(self):
        return SEFD / np.sqrt(2 * self.step * 1e6 * self.tsamp)


@dataclass
class Burst:
    """Each component is a dict of time_s, fwhm_s, centre_mhz, band_mhz and weight, and may have a slope or an index."""

    dm: float
    snr: float
    components: list
    scatter_s: float = 0
    gains: object = 1.0
    coherent_dm: float = 0
    truth: dict = field(default_factory=dict)

    def render(self, band):
        """Each channel's first sample, and its values in units of the noise. It notes the fluences and the peak."""
        f, fine = band.freq[:, None], 4
        smear = K * (self.dm - self.coherent_dm) * ((f - band.step / 2) ** -2 - (f + band.step / 2) ** -2)
        tail = self.scatter_s * (f / band.freq.mean()) ** -4
        reach = 6 * max(c["fwhm_s"] for c in self.components) + smear.max() + 4 * band.tsamp
        start, end = self.components[0]["time_s"] - reach, self.components[-1]["time_s"] + reach + 9 * tail.max()
        length = 32 * int((end - start) / band.tsamp / 32 + 1)
        delay = K * self.dm * (f**-2 - band.top**-2)
        first = np.floor((start + delay) / band.tsamp)
        nu = np.fft.rfftfreq(fine * length, band.tsamp / fine)
        transform = 0
        for c in self.components:
            x = f - c["centre_mhz"]
            shape = (
                (f / c["centre_mhz"]) ** c["index"] if "index" in c else np.exp(-0.5 * (FWHM * x / c["band_mhz"]) ** 2)
            )
            spectrum = c["weight"] * shape * self.gains
            c["fluence_jy_ms"] = spectrum.mean()
            arrival = c["time_s"] - start + c.get("slope", 0) * x.clip(-c["band_mhz"], c["band_mhz"])
            transform = transform + spectrum * np.exp(
                -2 * (np.pi * nu * c["fwhm_s"] / FWHM) ** 2 - 2j * np.pi * nu * arrival
            )
        transform = transform * np.sinc(nu * smear) * np.sinc(nu * band.tsamp) / (1 + 2j * np.pi * nu * tail)
        late = start + delay - (first + 0.5) * band.tsamp
        values = fine * np.fft.irfft(transform * np.exp(-2j * np.pi * nu * late))[:, ::fine]
        scale = self.snr / np.sqrt((values**2).sum())
        for c in self.components:
            c["fluence_jy_ms"] *= scale * band.noise_jy * band.tsamp * 1e3
        times, widths, centres = (
            np.array([c[key] for c in self.components]) for key in ("time_s", "fwhm_s", "centre_mhz")
        )
        self.truth = {
            "dm_structure": self.dm,
            "scatter_s": self.scatter_s or np.nan,
            "drift_mhz_per_ms": np.polyfit(1e3 * (times - times[0]), centres, 1)[0] if len(times) > 1 else np.nan,
            "duration_s": (times + widths / 2).max() - (times - widths / 2).min(),
            "fluence_jy_ms": sum(c["fluence_jy_ms"] for c in self.components),
            "peak_jy": scale * band.noise_jy * fine * np.fft.irfft(transform.mean(axis=0)).max(),
        }
        return first.astype(int), scale * values


def draw(rng, time_s, band, dm=None, count=None, snr=None, scattered=0.25):
    """One to four components that step down in frequency, 1.2 to 3.5 widths apart."""
    span = band.channels * band.step
    fwhm, width = 1e-3 * 3 ** rng.uniform(), span * rng.uniform(0.2, 0.6)
    steps = np.cumsum(rng.uniform(1.2, 3.5, count or rng.integers(1, 5)))
    steps -= steps[0]
    centre, fall = band.top - span * rng.uniform(0.1, 0.5), span * rng.uniform(0.01, 0.04)
    components = [
        {
            "time_s": time_s + step * fwhm,
            "fwhm_s": fwhm * rng.uniform(0.75, 1.1),
            "centre_mhz": centre - fall * step,
            "band_mhz": width * rng.uniform(0.8, 1.2),
            "weight": rng.uniform(0.5, 1),
        }
        for step in steps
    ]
    scatter_s = fwhm * rng.uniform(0.5, 2) if rng.uniform() < scattered else 0
    return Burst(dm or rng.uniform(60, 150), snr or 20 * 10 ** rng.uniform(), components, scatter_s)


def write(path, data, band, bits=32, **more):
    def text(word):
        return struct.pack("<i", len(word)) + word.encode()

    numbers = {"nchans": band.channels, "nbits": bits, "fch1": float(band.top), "foff": -float(band.step)}
    numbers |= {"tsamp": band.tsamp, "tstart": 60000.0, "src_raj": 53158.7, "src_dej": 330852.5} | more
    header = b"".join(text(key) + struct.pack("<i" if isinstance(n, int) else "<d", n) for key, n in numbers.items())
    Path(path).write_bytes(text("HEADER_START") + header + text("HEADER_END") + data.tobytes())


def observe(path, bursts, band, seconds, seed=0, self_noise=0, alter=None, **more):
    """Writes floats. With `self_noise`, a signal of one sigma raises the noise by that share."""
    data = np.random.default_rng(seed).standard_normal((round(seconds / band.tsamp), band.channels), np.float32)
    for burst in bursts:
        first, values = burst.render(band)
        at = first + np.arange(values.shape[1])
        channel, column = np.nonzero((at >= 0) & (at < len(data)))
        cells, own = (at[channel, column], channel), values[channel, column]
        data[cells] = data[cells] * (1 + self_noise * own) + own
    write(path, alter(data) if alter else data, band, **more)


def digitiser(bits, packed=True):
    """The keywords with which `observe` writes so many bits, packed or one value to a byte."""

    def digitise(data):
        per_sigma = {1: 1, 2: 1.004, 4: 2.983, 8: 16}[bits]
        levels = np.clip(data * per_sigma + 2 ** (bits - 1), 0, 2**bits - 1).astype(np.uint8)
        if not packed:
            return levels
        return (levels.reshape(-1, 8 // bits) << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8)

    return {"alter": digitise, "bits": bits if packed else 8}


def score(bursts, fit):
    """Which bursts got their number of components; and for those, each column's misses in errors and ratios to the truth."""
    right, pulls, ratios, claimed = [], {}, {}, []
    for burst in bursts:
        middle = np.mean([c["time_s"] for c in burst.components])
        row = fit.bursts[np.nanargmin(abs(fit.bursts["time_s"] - middle))]
        right.append(row["components"] == len(burst.components) and abs(row["time_s"] - middle) < 0.05)
        ratios.setdefault("fluence", []).append(row["fluence_jy_ms"] / burst.truth["fluence_jy_ms"])
        if burst.scatter_s == 0:
            claimed.append(row["scatter_s"] > 0)
        if not right[-1]:
            continue
        own = fit.components[fit.components["id"] == row["id"]]
        for prefix, fitted, truth in [
            ("", row, burst.truth),
            *(("component ", *p) for p in zip(own, burst.components, strict=True)),
        ]:
            for name in truth.keys() & set(fitted.dtype.names):
                pull = (fitted[name] - truth[name]) / fitted[name + "_error"] if fitted[name + "_error"] > 0 else np.nan
                if np.isfinite(pull):
                    pulls.setdefault(prefix + name, []).append(pull)
    return (
        np.array(right),
        {name: np.array(own) for name, own in sorted(pulls.items())},
        np.array(ratios["fluence"]),
        np.array(claimed),
    )
