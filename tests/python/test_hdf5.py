"""Breakthrough Listen's filterbanks. What hodr has read is seen in a cut of the whole file."""

import itertools
import struct
import subprocess

import h5py
import numpy as np
import pytest
from exports import GLANCE, noise, only, read_fil

KEYS = {"fch1": 1500.0, "foff": -2.0, "tsamp": 1e-3, "tstart": 60000.5, "src_raj": 5.5, "src_dej": -0.5}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bitshuffle(chunk, block=256):
    """A chunk as the filter stores it. LZ4 may hold its bytes as they are, in one run of literals."""
    values = chunk.ravel()
    whole = values.size // 8 * 8
    out = struct.pack(">QI", values.nbytes, block * values.itemsize)
    for first in range(0, whole, block):
        own = values[first : min(first + block, whole)]
        bits = np.unpackbits(own.view(np.uint8).reshape(own.size, -1), axis=1, bitorder="little")
        planes = np.packbits(bits.T, axis=1, bitorder="little").tobytes()
        more, last = divmod(len(planes) - 15, 255)
        packed = (bytes([len(planes) << 4]) if more < 0 else b"\xf0" + b"\xff" * more + bytes([last])) + planes
        out += struct.pack(">I", len(packed)) + packed
    return out + values[whole:].tobytes()


def write_h5(path, data, chunks=None, compression=None, unwritten=None, **keys):
    with h5py.File(path, "w") as file:
        if compression == "bitshuffle":
            filter_ = {"compression": 32008, "compression_opts": (0, 5, data.itemsize, 0, 2)}
            stored = file.create_dataset(
                "data", data.shape, data.dtype, chunks=chunks, allow_unknown_filter=True, **filter_
            )
            padded = np.pad(data, [(0, size) for size in chunks])
            for corner in itertools.product(*map(range, (0, 0, 0), data.shape, chunks)):
                chunk = padded[tuple(slice(at, at + size) for at, size in zip(corner, chunks, strict=True))]
                if corner != unwritten:
                    stored.id.write_direct_chunk(corner, bitshuffle(chunk))
        else:
            stored = file.create_dataset("data", data=data, chunks=chunks, compression=compression)
        stored.attrs.update(KEYS | {"source_name": "Crab"} | keys)
    return path


def read_back(command, *files):
    command("search", *files, "-o", "run", *GLANCE)
    command("export", "run", "--to", "fil", "-o", "cut", "--at", "0.1,0,0.001", "--margin", 100)
    return read_fil(only("cut"))


@pytest.mark.parametrize(
    ("kind", "products", "chunks", "compression"),
    [
        ("f4", 1, None, None),
        (">f4", 1, (64, 1, 8), "gzip"),
        ("f4", 1, (128, 1, 32), "bitshuffle"),
        ("f4", 2, (77, 1, 13), "bitshuffle"),
        ("u2", 2, (501, 2, 5), "bitshuffle"),
        ("u1", 1, (99, 1, 31), "bitshuffle"),
    ],
)
def test_every_way_of_storing_gives_the_values(command, kind, products, chunks, compression):
    data = noise((501, products, 32), kind)
    header, values = read_back(command, write_h5("a.h5", data, chunks, compression, source_name=np.bytes_("Crab")))
    assert np.array_equal(values, data.sum(axis=1))
    assert [header[key] for key in ("fch1", "foff", "tstart", "source_name")] == [1500, -2, 60000.5, "Crab"]
    assert (header["src_raj"], header["src_dej"]) == (53000, -3000)


def test_a_chunk_that_was_never_written_is_zeros(command):
    data = noise((500, 1, 32), "f4")
    _, values = read_back(command, write_h5("a.h5", data, (50, 1, 16), "bitshuffle", unwritten=(400, 0, 16)))
    data[400:450, :, 16:] = 0
    assert np.array_equal(values, data[:, 0])


def test_a_folder_of_sub_bands_and_stretches_is_one_observation(command, tmp_path):
    data = noise((500, 1, 32), "f4")
    (tmp_path / "data").mkdir()
    for first, low in itertools.product((0, 250), (0, 16)):
        keys = {"fch1": 1500.0 - 2 * low, "tstart": 60000.5 + first / 86400e3}
        write_h5(
            f"data/{first}-{low}.h5", data[first : first + 250, :, low : low + 16], (64, 1, 16), "bitshuffle", **keys
        )
    with h5py.File("data/candidate.h5", "w") as file:
        file["data_freq_time"] = np.zeros(4)
    assert np.array_equal(read_back(command, "data")[1], data[:, 0])
    assert "no dataset 'data'" in command("info", "data/candidate.h5", status=1).stderr


def test_the_header_and_what_cannot_be_read(command):
    data = noise((100, 1, 32), "f4")
    assert "56.7, between" in command("info", write_h5("a.h5", data, refdm=56.7)).stdout
    for changed, said in [({"data": data[:, 0]}, "three axes"), ({"data": data.astype("f8")}, "64 bits")]:
        assert said in command("info", write_h5("a.h5", **changed), status=1).stderr
    assert "filter 32000" in command("info", write_h5("a.h5", data, compression="lzf"), status=1).stderr
    assert "sample time" in command("info", write_h5("a.h5", data, tsamp=0.0), status=1).stderr


def test_damaged_files_are_read_or_refused(program, tmp_path):
    whole = write_h5(tmp_path / "a.h5", noise((16, 1, 16), "f4"), (16, 1, 8), "bitshuffle").read_bytes()
    filled = np.flatnonzero(np.frombuffer(whole, np.uint8))
    random = np.random.default_rng(1)
    for number in range(300):
        damaged = bytearray(whole[: random.integers(len(whole))] if number % 20 == 0 else whole)
        if number % 20:
            damaged[min(random.choice(filled) + random.integers(2), len(whole) - 1)] ^= 1 << random.integers(8)
        (tmp_path / f"{number}.hdf5").write_bytes(damaged)
    words = [program, "info", "--no-join", *sorted(tmp_path.glob("*.hdf5"))]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, timeout=120)
    assert done.returncode == 1, done.stderr[-1000:]
    assert 0 < done.stdout.count("\nformat") == 300 - done.stderr.count("hodr: ")
    assert "compressed data" in done.stderr
