"""FETCH's images, against a plain reference, a published file and your_candmaker.py."""

import h5py
import numpy as np
import pytest
from exports import GLANCE, K, correlation, noise, only, readers, run_reader, table, write_fil

NAMES = ("data_freq_time", "data_dm_time")


def images(path):
    with h5py.File(path) as file:
        return [file[name][:] for name in NAMES]


def reference(data, freqs, sample, dm, width):
    """The images of [time][channel] data with 1 ms samples, before the band is resized."""
    delays = dm * K * (freqs**-2 - freqs.max() ** -2) / 1e-3
    factor = max(width // 2, 1)
    reach = delays.max() + width
    more = max(256 * factor - int(2 * reach), 0)
    first, count = int(sample - reach) - more // 2, int(2 * reach) + more
    window = np.tile(data.mean(axis=0, dtype=np.float64), (count, 1))
    times = np.arange(max(first, 0), min(first + count, len(data)))
    window[times - first] = data[times]
    sums = np.vstack([np.zeros(len(freqs)), np.cumsum(np.tile(window, (3, 1)), axis=0)])
    edges = (-(-count // factor) // 2 - 128 + np.arange(257)) * factor

    def spectrum(share):
        return np.diff(np.take_along_axis(sums, edges[:, None] + np.round(share * delays).astype(int), 0), axis=0)

    return spectrum(1), np.array([spectrum(share).sum(axis=1) for share in np.linspace(0, 2, 256)])


def fetch(command, folder, data, at, *words):
    if not (folder / "run").exists():
        command("search", data, "-o", folder / "run", *GLANCE)
    out = folder / f"out{len(list(folder.iterdir()))}"
    command("export", folder / "run", "--to", "fetch", "-o", out, "--at", at, *words)
    return only(out)


# Type, channels, step in frequency, spectra, sample, DM, width, and the least correlation.
CASES = [
    (np.uint8, 256, -1, 3000, 1500, 500, 1, 0.9999),
    (np.uint8, 256, 1, 3000, 1500, 0, 4, 0.9999),
    (np.uint16, 37, -12, 20000, 9001, 2900, 8, 0.9999),  # several pieces
    (np.float32, 70, -4, 12000, 6003, 900, 64, 0.9999),
    (np.uint8, 256, -1, 900, 30, 700, 2, 0.99),  # beyond both ends
    (np.uint8, 33, -8, 70000, 35000, 2000, 512, 0.98),  # rounded delays
]


def case_file(folder, kind, channels, step, spectra):
    data = noise((spectra, channels), kind)
    position = {"src_raj": 10.0, "src_dej": 10.0} if step < 0 else {}
    return data, write_fil(folder / "noise.fil", data, foff=float(step), **position)


@pytest.mark.parametrize("case", CASES)
def test_images_match_the_reference(command, tmp_path, case):
    _, channels, step, _, sample, dm, width, least = case
    data, path = case_file(tmp_path, *case[:4])
    at = f"{(sample + 0.25) * 1e-3},{dm},{width * 1e-3}"
    made = images(fetch(command, tmp_path, path, at, "--device", "cpu"))
    freq_time, dm_time = reference(data, 1500.0 + step * np.arange(channels), sample, dm, width)
    assert correlation(made[1], dm_time) > least
    if channels == 256:
        assert correlation(made[0], freq_time[:, :: -np.sign(step)]) > least
    for image in made:
        assert (image.shape, image.dtype) == ((256, 256), np.float32)
        assert (np.median(image), image.std()) == pytest.approx((0, 1), abs=1e-4)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("gpu")
def test_the_gpu_writes_the_same_file(command, tmp_path, case):
    path = case_file(tmp_path, *case[:4])[1]
    at = f"{case[4] * 1e-3},{case[5]},{case[6] * 1e-3}"
    on_cpu, on_gpu = (fetch(command, tmp_path, path, at, "--device", device) for device in ("cpu", "cuda"))
    assert on_cpu.read_bytes() == on_gpu.read_bytes()


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_packed_values_give_the_images_of_whole_bytes(command, tmp_path, bits):
    data = np.random.default_rng(bits).integers(0, 2**bits, (2000, 72), np.uint8)
    packed = (data.reshape(2000, -1, 8 // bits) << np.arange(0, 8, bits)).sum(axis=2).astype(np.uint8)
    made = []
    for values, fields in ((data, {}), (packed, {"nbits": bits, "nchans": 72})):
        folder = tmp_path / str(len(made))
        folder.mkdir()
        made.append(images(fetch(command, folder, write_fil(folder / "a.fil", values, **fields), "1.003,900,0.004")))
    assert np.array_equal(*made)


def test_masked_and_broken_channels_carry_nothing(command, tmp_path):
    data = noise((1000, 256), np.float32)
    data[:, 7] *= 1000
    data[::5, 20] = np.nan
    data[500, 30] = np.inf
    command("search", write_fil(tmp_path / "bad.fil", data), "-o", tmp_path / "run", *GLANCE, "--zap", 7)
    masked = fetch(command, tmp_path, None, "0.5,50,0.002")
    assert all(np.isfinite(image).all() for image in images(masked))
    assert np.ptp(images(masked)[0][:, 7]) == 0
    with h5py.File(masked) as file:
        assert file.attrs["kill_mask"][7]
        assert not file.attrs["kill_mask"][8]
    assert images(fetch(command, tmp_path, None, "0.5,50,0.002", "--no-mask"))[0][:, 7].std() > 1


@pytest.mark.parametrize("name", ["your/28.fil", "your/28.fits"])
def test_the_burst_in_28_matches_the_published_file(command, recording, tmp_path, name):
    command("search", recording(name), "-o", tmp_path / "run", "--dm-max", 600, "--bands", 1, "--device", "cpu")
    path = fetch(command, tmp_path, None, "2.02888,475.284,0.00253")
    for made, published in zip(images(path), images(recording("your/test.h5")), strict=True):
        assert correlation(made, published) > 0.95
    with h5py.File(path) as file:
        assert path.stem == file.attrs["cand_id"]
        assert path.stem.startswith("cand_tstart_58682.620316710")
        assert [file.attrs[key] for key in ("tcand", "dm", "width")] == pytest.approx([2.02888, 475.284, 2], abs=1e-5)
        assert [axis.label for name in NAMES for axis in file[name].dims] == ["time", "frequency", "dm", "time"]


def test_your_reads_the_table_and_the_cuts_and_makes_the_same_images(command, tmp_path):
    script = readers() / "bin/your_candmaker.py"
    # Channels, step in frequency, type, DM and width. The first is read in place, and the others through cuts.
    cases = [(600, -1, np.uint8, 40, 1), (48, 8, np.uint16, 1500, 4), (64, 4, np.float32, 200, 2)]
    lines, ours = [], []
    for index, (channels, step, kind, dm, width) in enumerate(cases):
        folder = tmp_path / f'="a, {index}'
        folder.mkdir()
        at = f"2.0002,{dm},{width * 1e-3}"
        ours.append(fetch(command, folder, case_file(folder, kind, channels, step, 4000)[1], at))
        command("export", folder / "run", "--to", "your", "-o", folder, "--at", at)
        assert table(folder / "your.csv")[0]["file"] == str(folder / ("noise_0.fil" if step > 0 else "noise.fil"))
        lines += (folder / "your.csv").read_text().splitlines()[1 if lines else 0 :]
    (tmp_path / "all.csv").write_text("\n".join(lines))
    run_reader(script, "-c", tmp_path / "all.csv", "-o", tmp_path, "-n", "1")
    for case, path in zip(cases, ours, strict=True):
        theirs = only(tmp_path, f"*_dm_{case[3]}.0*.h5")
        for made, wanted in zip(images(path), images(theirs), strict=True):
            assert correlation(made, wanted) > 0.999
        with h5py.File(path) as a, h5py.File(theirs) as b:
            start_a, start_b = ((f.attrs["tstart"] - 60000.5) * 86400 + f.attrs["tcand"] for f in (a, b))
            assert start_a == pytest.approx(start_b, abs=1e-6)
            assert set(a.attrs) >= set(b.attrs)
            if case[1] < 0:
                for key in ("format", "dtype", "npol", "native_nchans", "native_nspectra", "tstart_utc", "poln_order"):
                    assert a.attrs[key] == b.attrs[key]
                assert (a.attrs["gl"] - 180, a.attrs["gb"]) == pytest.approx((b.attrs["gl"], b.attrs["gb"]), abs=1e-3)
