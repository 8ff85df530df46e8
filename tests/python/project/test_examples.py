"""The examples, run as a user would. Each checks its own result against NumPy.

Their functions are also called on awkward sizes and layouts.
"""

import struct
import sys
import zlib

import ml_dtypes
import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.examples import EXAMPLES, each_layout, matrix


def chunks_of(png):
    signature, rest = png[:8], png[8:]
    assert signature == b"\x89PNG\r\n\x1a\n"
    while rest:
        end = 8 + int.from_bytes(rest[:4])
        assert int.from_bytes(rest[end : end + 4]) == zlib.crc32(rest[4:end])
        yield rest[4:8], rest[8:end]
        rest = rest[end + 4 :]


def pixels_of(path):
    chunks = dict(chunks_of(path.read_bytes()))
    assert list(chunks) == [b"IHDR", b"IDAT", b"IEND"]

    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, 1 + 3 * width)
    return rows[:, 1:].reshape(height, width, 3)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.rs")), ids=lambda path: path.stem)
def test_a_kernel_is_safe_rust(path):
    source = path.read_text(encoding="utf-8")
    assert "#[kernel" in source
    assert "unsafe" not in source


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("name", "words"), [("rms_norm.py", "match PyTorch's"), ("train_digits.py", "accuracy is 9")]
)
def test_with_pytorch(run_example, name, words):
    assert words in run_example(name)


def test_add_lists(run_example):
    assert "= [11.0, 22.0, 33.0]" in run_example("add_lists.py")


def test_proof_of_work(run_example):
    assert " gives 0000" in run_example("proof_of_work.py")


def test_histogram(run_example):
    counts = [int(line.split()[1]) for line in run_example("histogram.py").splitlines()[:-1]]
    assert len(counts) == 16
    assert 99_900 < sum(counts) <= 100_000


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_cell_list(run_example):
    mean = float(run_example("cell_list.py").splitlines()[-1].split()[0])
    assert mean == pytest.approx(5 * np.pi, abs=0.05)


@pytest.mark.parametrize(("count", "side"), [(0, 3), (1, 3), (700, 3), (900, 17)])
def test_a_cell_list_finds_what_all_pairs_do(example, device, random, count, side):
    # On a lattice of sixteenths the distances are exact, so no pair is near the limit by rounding.
    points = random.integers(0, 16 * side, (count, 2)).astype(np.float32) / 16
    apart = abs(points[:, None] - points)
    expected = ((np.minimum(apart, side - apart) ** 2).sum(-1) < 1).sum(1) - 1
    counts = example("cell_list").count_neighbours(fk.asarray(points, device=device), side)
    assert_same(counts.numpy(), expected.astype(np.int32))


def test_mandelbrot(run_example, tmp_path):
    run_example("mandelbrot.py", "set.png")
    pixels = pixels_of(tmp_path / "set.png")
    height, width, _ = pixels.shape
    assert not pixels[height // 2, 2 * width // 3].any(), "the set is black"
    assert len(np.unique(pixels[..., 2])) > 20


@pytest.mark.parametrize(
    ("options", "shape"),
    [([], (200, 400)), (["--width=61", "--height=37", "--steps=23"], (37, 61))],
)
def test_heat(options, shape, run_example, tmp_path):
    run_example("heat.py", "plate.png", *options)
    pixels = pixels_of(tmp_path / "plate.png")
    assert pixels.shape == (*shape, 3)
    assert len(np.unique(pixels[..., 0])) > 100, "hot and cold have mixed"


@pytest.mark.parametrize("steps", [1, 20, 43])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (9, 1), (13, 36), (17, 31)])
def test_heat_takes_any_size_and_any_number_of_steps(shape, steps, example, random):
    heat, start = example("heat"), random.random(shape, np.float32)
    plate, exact = heat.diffuse(start, steps), heat.diffuse_in_numpy(start, steps)
    np.testing.assert_allclose(plate, exact, rtol=0, atol=steps * 2**-23)
    assert plate.mean() == pytest.approx(start.mean(), abs=steps * 2**-23), "no heat escapes"


@each_layout
@pytest.mark.parametrize("shape", [(13, 36), (13, 35)])
def test_heat_reads_any_layout(shape, layout, example, random):
    heat, (start, old) = example("heat"), matrix(random, shape, layout)
    new = fk.full(shape, np.nan, np.float32)
    heat.step(old, new)
    np.testing.assert_allclose(new.numpy(), heat.diffuse_in_numpy(start, 1), rtol=0, atol=2**-23)


def test_softmax(run_example):
    dtypes = [line.split()[0] for line in run_example("softmax.py").splitlines()[:-1]]
    assert dtypes == ["float16", "bfloat16", "float32", "float64"]


def test_softmax_does_without_ml_dtypes(example, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    example("softmax").main()
    printed = capsys.readouterr().out
    assert printed.startswith("bfloat16 is left out")
    assert printed.count("is within") == 3


@each_layout
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_softmax_takes_any_size_and_layout(dtype, layout, example, random):
    softmax = example("softmax")
    for shape in [(1, 1), (3, 7), (5, 1027), (2, 4104)]:
        x, on_device = matrix(random, shape, layout, dtype)
        out = fk.full(shape, np.nan, dtype)
        softmax.kernels.softmax(on_device, out)
        softmax.check(x, out.numpy())
        with pytest.raises(AssertionError):
            softmax.check(x, out.numpy() * dtype(1.02))


def cluster_sizes(printed):
    return [int(line.split()[2]) for line in printed.splitlines() if line.startswith("cluster ")]


def test_kmeans(run_example):
    assert cluster_sizes(run_example("kmeans.py")) == pytest.approx([200] * 10, abs=20)


# A machine with a GPU need not have scikit-learn, and may skip no test of the GPU.
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_kmeans_on_the_digits(run_example):
    pytest.importorskip("sklearn")
    printed = run_example("kmeans.py", "--digits")
    assert sum(cluster_sizes(printed)) == 1797
    assert "Alpaydin" in printed


@pytest.mark.parametrize("device", ["cpu"])
def test_the_digits_ask_for_scikit_learn(example, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(SystemExit, match="pip install scikit-learn"):
        example("kmeans").digits()


@pytest.mark.parametrize(("count", "axes"), [(3, 4), (1001, 4), (259, 16), (131, 64)])
def test_kmeans_takes_any_size_and_leaves_an_empty_cluster_alone(count, axes, example, random):
    # Sums of whole numbers do not depend on the order of the atomics. The points are transposed.
    kmeans, points = example("kmeans"), random.integers(0, 17, (axes, count)).T
    start = np.vstack([points[:3], np.full(axes, 1000)])
    centres, labels, distances = kmeans.kmeans(points, start, 3)
    exact_centres, exact_labels, exact_distances = kmeans.kmeans_in_numpy(points, start, 3)
    assert_same(labels, exact_labels.astype(np.uint32))
    assert_same(centres, exact_centres.astype(np.float32))
    np.testing.assert_allclose(distances, exact_distances, rtol=1e-5)
    assert set(centres[-1]) == {1000}


def test_kmeans_takes_more_clusters_than_a_block_sums_for_itself(example, random):
    kmeans, points = example("kmeans"), random.integers(0, 1000, (700, 4))
    exact_centres, *_ = kmeans.kmeans_in_numpy(points, points[:90], 1)
    assert_same(kmeans.kmeans(points, points[:90], 1)[0], exact_centres.astype(np.float32))


@each_layout
def test_kmeans_reads_sums_of_any_layout(layout, example, random):
    kernels, (sums, on_device) = example("kmeans").kernels, matrix(random, (5, 7), layout)
    counts, centres = np.arange(1, 6, dtype=np.uint32), fk.full(sums.shape, np.nan, np.float32)
    kernels.recentre(on_device, counts, centres)
    assert_same(centres, sums / counts[:, None].astype(np.float32))


def test_blur(run_example):
    assert "fell from 74 to 20" in run_example("blur.py")


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 70), (37, 61), (30, 128)])
def test_blur_takes_any_size_and_layout(shape, example, random):
    blur, stored = example("blur"), random.integers(0, 256, (*shape, 3), np.uint8)
    for part in [np.s_[:], np.s_[::-1, ::2], np.s_[:, -1:]]:
        assert_same(blur.blur(fk.asarray(stored)[part]), blur.blur_in_numpy(stored[part]))
    transposed = stored.swapaxes(0, 1)
    out = np.zeros(transposed.shape, np.uint8)
    blur.kernels.blur(transposed, out)
    assert_same(out, blur.blur_in_numpy(transposed))


def test_spmv(run_example):
    assert "in 1001 rows" in run_example("spmv.py")


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 200), (37, 61), (259, 33)])
def test_spmv_takes_any_size_and_empty_rows(shape, example, random):
    # Whole numbers make every sum exact.
    spmv, density = example("spmv"), random.choice([0, 0.1, 1], (shape[0], 1))
    dense = random.integers(1, 99, shape) * (random.random(shape) < density) * 1.0
    x = random.integers(-99, 99, shape[1]) * 1.0
    np.testing.assert_array_equal(spmv.spmv(spmv.compress(dense), x), dense @ x)


@pytest.mark.parametrize("device", ["cpu"])
def test_spmv_takes_scipys_arrays(example, random):
    matrix = pytest.importorskip("scipy.sparse").random_array((70, 50), density=0.3, format="csr")
    x = random.random(50)
    np.testing.assert_allclose(example("spmv").spmv(matrix, x), matrix @ x, rtol=1e-14)


def test_option_price(run_example):
    assert "Black-Scholes 10.4506" in run_example("option_price.py")


@pytest.mark.parametrize("terms", [(42.0, 40.0, 0.1, 0.2, 0.5), (80.0, 100.0, 0.0, 0.5, 3.0)])
def test_other_options_agree_with_the_formula(terms, example):
    prices = example("option_price")
    option = prices.Option(*terms)
    price, error = prices.simulate(option, count=10_007, rounds=7)
    assert abs(price - prices.black_scholes(option)) <= 4 * error <= price / 25
