"""Interference that a search may take for a burst, and the lasting kinds that surround both. Times are in samples."""

from collections.abc import Callable

import numpy as np
from scene import Scene, Track, Values


def some_band(scene: Scene, least: float = 0.07, most: float = 1.2) -> tuple[float, float]:
    """Its top and its size, as shares of the whole."""
    size = scene.log_even(least, most)
    return scene.even(-0.05, max(1.05 - size, 0)), size


def envelope(scene: Scene, top: float, size: float) -> Values:
    """A transmitter's spectrum: mostly flat and cut off, but perhaps tapered, tilted or rippled."""
    along = (scene.place - top) / size
    taper = scene.log_even(0.03, 0.35) if scene.chance(0.3) else 1e-6
    shape = np.sin(np.clip(np.minimum(along, 1 - along) / taper, 0, 1) * np.pi / 2) ** 2
    if scene.chance(0.25):
        shape *= np.exp(scene.even(-1.2, 1.2) * np.clip(along, 0, 1))
    if scene.chance(0.2):
        shape *= 1 + scene.even(0.1, 0.7) * np.sin(scene.log_even(6, 60) * along + scene.even(0, 7))
    return np.asarray(shape)


def sweep_time(scene: Scene, size: float) -> float:
    """The length of a sweep through `size` of the band that looks dispersed."""
    return scene.sweep * size * (scene.even(0.02, 1) if scene.chance(0.5) else scene.log_even(0.01, 1))


def sweep_law(scene: Scene, top: float, size: float) -> Values:
    """When a sweep passes each channel, from 0 at the top of its band to 1 at the bottom. It is never dispersion."""
    along = np.clip((scene.place - top) / size, -0.1, 1.1)
    kind = scene.random.random()
    if kind < 0.5:
        return along
    if kind < 0.7:
        index = scene.even(-3, 0.8) if scene.chance(0.6) else scene.even(3.5, 7)
        law = scene.freq**-index
        first, last = np.interp([top, top + size], scene.place, law)
        return np.asarray(np.clip((law - first) / (last - first + 1e-300), -1, 2))
    if kind < 0.82:
        return np.asarray(along + scene.even(-0.95, 0.95) * along * (1 - along))
    turns = 1 if kind < 0.92 else scene.log_even(1.5, 6)
    return np.asarray(along + scene.even(-0.95, 0.95) * np.sin(2 * np.pi * turns * along) / (2 * np.pi * turns))


def tone_track(scene: Scene, arrival: Values, height: Values) -> Track:
    """A swept tone lasts in a channel as long as it takes to cross that, and its own width in frequency."""
    crossing = np.abs(np.gradient(arrival))
    crossing = np.minimum(crossing, 4 * np.median(crossing[height > 0]) if height.any() else 0)
    kind = scene.random.random()
    if kind < 0.25:
        return Track(arrival, height, box=crossing)
    own = (
        crossing * scene.channels * scene.log_even(0.003, 0.06) if kind < 0.65 else scene.width * scene.log_even(0.3, 5)
    )
    own = np.minimum(own, 12 * scene.width)
    if scene.chance(0.65):
        return Track(arrival, height, sigma=own / 2.355, box=crossing)
    return Track(arrival, height, box=np.hypot(own, crossing))


def chirp(scene: Scene, time: float) -> list[Track]:
    top, size = some_band(scene)
    arrival = time + sweep_time(scene, size) * sweep_law(scene, top, size)
    return [tone_track(scene, arrival, envelope(scene, top, size))]


def broad_chirp(scene: Scene, time: float) -> list[Track]:
    """It fades smoothly, so only its law gives it away."""
    top, size = some_band(scene, 0.5, 1.5)
    height = np.exp(-(((scene.place - top) / size - 0.5) ** 2) * scene.even(4, 14))
    return [tone_track(scene, time + scene.sweep * size * scene.even(0.2, 1) * sweep_law(scene, top, size), height)]


def near_miss(scene: Scene, time: float) -> list[Track]:
    """A burst in all but its law, which takes it a width or so from the nearest dispersed sweep."""
    top, size = some_band(scene, 0.4, 3)
    height = envelope(scene, top, size) if scene.chance(0.7) else np.exp(-(((scene.place - top) / size - 0.5) ** 2) * 8)
    index = scene.random.choice([-1, -1, scene.even(0.1, 1.3), scene.even(2.8, 5)])
    law = (scene.freq**-index - scene.freq[0] ** -index) / (scene.freq[-1] ** -index - scene.freq[0] ** -index)
    basis = np.stack([height, height * scene.delay], axis=1)
    bend = np.linalg.norm(height * law - basis @ np.linalg.lstsq(basis, height * law)[0]) / np.linalg.norm(height)
    sigma = scene.width * scene.log_even(0.3, 4) / 2.355
    length = min(sigma * scene.log_even(0.5, 2.5) / max(float(bend), 1e-9), scene.sweep)
    arrival = time + length * law
    return [Track(arrival, height, length * float(bend) / scene.log_even(0.5, 2.5), np.abs(np.gradient(arrival)))]


def halting_sweep(scene: Scene, time: float) -> list[Track]:
    """It pauses, jumps in time or falls silent, and then goes on. Between those it may even follow dispersion."""
    top, size = some_band(scene, 0.2)
    length = sweep_time(scene, size)
    law = scene.delay / scene.delay[-1] / size if scene.chance(0.2) else sweep_law(scene, top, size)
    track = tone_track(scene, time + length * law, envelope(scene, top, size))
    for halt in range(scene.random.integers(2, 7)):
        place = top + size * scene.even(0.1, 0.9)
        if halt % 2 == 0:
            track.arrival = track.arrival + (scene.place > place) * scene.width * scene.log_even(1, 15)
        else:
            track.height = track.height * (np.abs(scene.place - place) > size * scene.even(0.03, 0.12))
    return [track]


def stepped_tone(scene: Scene, time: float) -> list[Track]:
    top, size = some_band(scene, 0.12)
    steps = int(scene.log_even(3, 24))
    dwell = min(sweep_time(scene, size) / steps, 10 * scene.width)
    step, within = np.divmod((scene.place - top) / size * steps, 1)
    filled = max(scene.log_even(0.15, 1.5), steps / size / scene.channels)
    height = envelope(scene, top, size) * (within < filled)
    return [Track(time + dwell * step, height, box=dwell * (1 if scene.chance(0.6) else scene.even(0.3, 1)))]


def patch(scene: Scene, time: float, top: float, size: float, length: float) -> Track:
    lit = (scene.place >= top) & (scene.place < top + max(size, 1 / scene.channels))
    return Track(np.full(scene.channels, time), np.where(lit, length * scene.log_even(0.5, 2), 0.0), box=length)


def hopping_tone(scene: Scene, time: float) -> list[Track]:
    top, size = some_band(scene, 0.12)
    dwell, own = scene.width * scene.log_even(0.5, 5), size * scene.log_even(0.03, 0.25)
    period = dwell * scene.log_even(0.3, 2)
    hops = range(scene.random.integers(6, 24))
    return [patch(scene, time + hop * period, top + scene.even(0, size - own), own, dwell) for hop in hops]


def aligned_patches(scene: Scene, time: float) -> list[Track]:
    """Unrelated transmitters that happen to lie near one sweep."""
    top, size = some_band(scene, 0.15)
    dm = sweep_time(scene, 1) / scene.delay[-1]
    length = scene.width * scene.log_even(0.7, 6)
    tracks = []
    for place in scene.random.uniform(top, top + size, scene.random.integers(2, 7)):
        when = time + dm * float(np.interp(place, scene.place, scene.delay)) + length * scene.even(-0.7, 0.7)
        tracks.append(patch(scene, when, place, scene.log_even(0.005, 0.07), length * scene.log_even(0.5, 2.5)))
    return tracks


def radar(scene: Scene, time: float) -> list[Track]:
    """A train of short pulses in one band, which a passing beam lights."""
    top, size = some_band(scene, 0.04, 0.5)
    length = scene.width * scene.log_even(0.5, 20)
    slope = length * scene.random.choice([1, 1, 0, -1])
    one = tone_track(scene, time + slope * (scene.place - top) / size, envelope(scene, top, size))
    period = max(length * scene.log_even(1, 4), 3 * scene.width)
    gains = np.exp(-(np.linspace(-1, 1, scene.random.integers(3, 8)) ** 2) * scene.even(0, 3))
    return [Track(one.arrival + i * period, one.height * gain, one.sigma, one.box) for i, gain in enumerate(gains)]


def sparks(scene: Scene, time: float) -> list[Track]:
    """Undispersed, each with a spectrum of its own, and perhaps ringing for longer at low frequencies."""
    tracks = []
    for _ in range(int(scene.log_even(1, 7))):
        height = np.exp(scene.even(0.3, 2) * scene.wander(scene.channels, scene.channels * scene.log_even(0.03, 0.6)))
        tail = scene.width * scene.log_even(0.1, 3) * np.exp(scene.even(0, 2.5) * scene.place)
        tracks.append(
            Track(np.full(scene.channels, time), height / height.max(), scene.width * scene.log_even(0.05, 1), 0, tail)
        )
        time += scene.width * scene.log_even(0.7, 10)
    return tracks


def flashes(scene: Scene, time: float) -> list[Track]:
    """Wide-band packets, each lower in frequency than the last, which may overlap."""
    top, size = some_band(scene, 0.05, 0.6)
    length = scene.width * scene.log_even(0.5, 8)
    tracks = []
    for _ in range(scene.random.integers(1, 4)):
        tracks.append(patch(scene, time, top, size, length))
        time += length * scene.even(0.1, 1.2)
        top += size * scene.even(0.3, 1.5)
        size *= scene.log_even(0.3, 2)
    return tracks


def swell(scene: Scene, time: float) -> list[Track]:
    """The gain rises and falls, a little later in some channels than in others."""
    sigma = scene.width * scene.log_even(2, 12)
    lag = sigma * scene.even(0, 1.2) * scene.wander(scene.channels, scene.channels * scene.log_even(0.1, 1))
    height = np.exp(scene.even(0, 1) * scene.wander(scene.channels, scene.channels * scene.log_even(0.05, 1)))
    return [Track(time + lag, height, sigma)]


#: Each kind, and how often it comes.
KINDS: dict[Callable[[Scene, float], list[Track]], float] = {
    chirp: 10,
    broad_chirp: 1.5,
    near_miss: 4,
    halting_sweep: 2.5,
    stepped_tone: 3,
    hopping_tone: 1.5,
    aligned_patches: 4,
    radar: 1,
    sparks: 4,
    flashes: 2,
    swell: 2,
}


def add_interference(scene: Scene, time: float) -> str:
    """Returns the name of its kind."""
    shares = np.array(list(KINDS.values()))
    kind = list(KINDS)[scene.random.choice(len(shares), p=shares / shares.sum())]
    tracks = kind(scene, time)
    scene.paint(tracks, scene.log_even(10, 120 if scene.chance(0.85) else 800) * len(tracks) ** 0.25)
    return kind.__name__


def add_storm(scene: Scene) -> None:
    """Loud impulses and patches, so many that every burst crosses some."""
    for time in scene.random.integers(scene.samples, size=int(scene.samples / scene.width / scene.log_even(8, 60))):
        is_impulse = scene.chance(0.5)
        top, size = some_band(scene, 0.2, 3) if is_impulse else some_band(scene, 0.004, 0.08)
        length = int(scene.width * (scene.log_even(0.2, 3) if is_impulse else scene.log_even(1, 60))) + 1
        first = int(max(top, 0) * scene.channels)
        count = int(size * scene.channels) + 1
        height = scene.log_even(0.3, 8) / (length * (count / 8 if is_impulse else 0.3)) ** 0.3
        scene.data[time : time + length, first : first + count] += height


def add_surroundings(scene: Scene) -> None:
    """What lasts: gain noise, hum, transmitters that fade or send packets, dead channels, and level steps."""
    data, samples, channels = scene.data, scene.samples, scene.channels

    def some_channels(most: float) -> slice:
        top, size = some_band(scene, 0.004, most)
        first = int(max(top, 0) * channels)
        return slice(first, first + int(size * channels) + 1)

    if scene.chance(0.6):
        gain = sum(scene.wander(samples, length) * (length / 30) ** -0.1 for length in (30, 150, 800, 4000))
        gain = gain * scene.log_even(0.05, 1.5) / np.sqrt(channels)
        gain += scene.chance(0.3) * np.sin(np.arange(samples) / scene.log_even(3, 60)) / np.sqrt(channels)
        gain += scene.chance(0.3) * (np.arange(samples) / scene.log_even(1000, 20000) % 1 < 0.3) * scene.even(0.05, 0.5)
        data += np.outer(gain.astype(np.float32), np.exp(0.3 * scene.wander(channels, channels / 3)).astype(np.float32))
    for _ in range(scene.random.integers(5)):
        data[:, some_channels(0.1)] += scene.log_even(0.1, 3) * scene.wander(samples, scene.log_even(10, 3000))[:, None]
    for _ in range(scene.random.integers(5)):
        length = int(scene.width * scene.log_even(0.7, 20))
        busy = np.abs(scene.wander(samples // length + 1, scene.log_even(5, 500))) > scene.even(0, 1.5)
        packets = (
            busy
            * (scene.random.random(busy.size) < scene.log_even(0.01, 0.3))
            * scene.random.exponential(size=busy.size)
        )
        data[:, some_channels(0.06)] += (
            scene.log_even(0.5, 8) / length**0.3 * np.repeat(packets, length)[:samples, None]
        )
    if scene.chance(0.25):
        add_storm(scene)
    for _ in range(scene.random.integers(4) * scene.chance(0.5)):
        data[:, some_channels(0.15)] = 0
