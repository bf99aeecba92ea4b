"""examples/big_file.py."""

import re
import sys

import big_file
import numpy as np
import pytest


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["big_file.py", *map(str, arguments)])
    big_file.main()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint16", "uint8", ">f4", ">i2"])
def test_it_agrees_with_numpy(dtype, device, tmp_path):
    array = np.random.default_rng(0).normal(100, 20, (300, 70)).astype(dtype, order="F")
    if array.dtype.kind == "f":
        array += 1e5
        array[:, :9], array[5, 30], array[:, 40:50] = np.nan, -np.inf, np.inf
    np.save(tmp_path / "values.npy", array)
    values = big_file.open_values(tmp_path / "values.npy")
    assert isinstance(values, np.memmap) and not values.flags.owndata

    found, counts = big_file.describe(values, 13, chunk_bytes=4000, devices=[device])
    finite = array[np.isfinite(array)].astype(np.float64)
    expected = (finite.size, finite.mean(), finite.var(), finite.min(), finite.max())
    assert found == pytest.approx(expected, rel=1e-10)
    assert counts.tolist() == np.histogram(finite, 13)[0].tolist()


def test_it_makes_a_sample_without_a_file(monkeypatch, capsys):
    monkeypatch.setattr(big_file, "SAMPLE_VALUES", 50_000)
    run(monkeypatch, "--bins=7")
    printed = capsys.readouterr().out
    assert "50,000 are finite" in printed
    assert "#" * big_file.BAR in printed


@pytest.mark.parametrize(
    ("values", "bins"),
    [
        (60_000.01 + np.linspace(0, 0.002, 500), 20),
        (1_700_000_000_000_000_001 + 1001 * np.arange(500), 20),
        (np.full(500, 60_000.01), 1),
    ],
)
def test_labels_differ_and_every_value_is_counted(values, bins, monkeypatch, capsys, tmp_path):
    np.save(tmp_path / "values.npy", values)
    run(monkeypatch, tmp_path / "values.npy")
    rows = re.findall(r"^ *(\S+) +(\d+) #*$", capsys.readouterr().out, re.MULTILINE)
    assert len({label for label, _ in rows}) == len(rows) == bins
    assert sum(int(count) for _, count in rows) == len(values)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (None, "No such file"),
        (b"not an array at all", "it is not a .npy file"),
        ({"x": np.ones(3)}, "it is a .npz archive. Unzip it"),
        (np.array(["text"]), "must hold real numbers"),
        (np.ones((0, 3)), "it is empty"),
        (np.full(3, np.nan), "no finite value"),
    ],
)
def test_a_file_that_it_cannot_use_gets_one_line(array, message, monkeypatch, tmp_path):
    path = tmp_path / "values.npy"
    if isinstance(array, bytes):
        path.write_bytes(array)
    elif isinstance(array, dict):
        with path.open("wb") as file:
            np.savez(file, **array)
    elif array is not None:
        np.save(path, array)
    with pytest.raises(SystemExit, match=f"big_file: cannot use .*{message}"):
        run(monkeypatch, path)
