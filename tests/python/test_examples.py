"""The examples, run as a user would. Each checks its own result against NumPy."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from support.compare import full_name

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(device, tmp_path, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)

    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        assert result.stdout.endswith(f" on {full_name(device)}\n")
        return result.stdout

    return run


def chunks_of(png):
    signature, rest = png[:8], png[8:]
    assert signature == b"\x89PNG\r\n\x1a\n"
    while rest:
        end = 8 + int.from_bytes(rest[:4])
        assert int.from_bytes(rest[end : end + 4]) == zlib.crc32(rest[4:end])
        yield rest[4:8], rest[8:end]
        rest = rest[end + 4 :]


def test_add_lists(run_example):
    assert "= [11.0, 22.0, 33.0]" in run_example("add_lists.py")


def test_histogram(run_example):
    counts = [int(line.split()[1]) for line in run_example("histogram.py").splitlines()[:-1]]
    assert len(counts) == 16
    assert 99_900 < sum(counts) <= 100_000


def test_mandelbrot(run_example, tmp_path):
    run_example("mandelbrot.py", "set.png")
    chunks = dict(chunks_of((tmp_path / "set.png").read_bytes()))
    assert list(chunks) == [b"IHDR", b"IDAT", b"IEND"]

    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, 1 + 3 * width)
    pixels = rows[:, 1:].reshape(height, width, 3)
    assert not pixels[height // 2, 2 * width // 3].any(), "the set is black"
    assert len(np.unique(pixels[..., 2])) > 20
