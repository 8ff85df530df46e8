"""The examples on tiles, at odd shapes and strides."""

import re

import ml_dtypes
import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same, full_name
from support.examples import EXAMPLES, each_layout, matrix

NAMES = ["transpose", "convolution", "stencil", "nbody", "layer_norm", "cumsum", "sampling"]


@pytest.mark.parametrize("name", NAMES)
def test_an_example_checks_itself(name, example, device, capsys):
    example(name).main()
    assert capsys.readouterr().out.endswith(f" on {full_name(device)}\n")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["linear", "linear_float8", "attention"])
def test_an_example_on_tensors_checks_itself(name, run_example):
    assert "float64" in run_example(f"{name}.py")


@pytest.mark.parametrize(
    ("name", "most"), [("transpose", 30), ("convolution", 40), ("linear", 35), ("attention", 80)]
)
def test_an_example_is_short(name, most):
    source = (EXAMPLES / f"{name}.rs").read_text(encoding="utf-8")
    assert len(re.findall(r"^ *[^/\s]", source, re.MULTILINE)) <= most


@each_layout
def test_transpose(layout, example, random):
    transpose = example("transpose")
    for shape, dtype in ((0, 3), "f4"), ((1, 1), "f8"), ((65, 128), "f4"), ((68, 67), "f2"):
        x, on_device = matrix(random, shape, layout, dtype)
        assert_same(transpose.transpose(x), x.T)
        if dtype == "f4":
            out = fk.full(shape, np.nan, dtype).T
            transpose.kernels.transpose(on_device, out)
            assert_same(out.numpy(), x.T)


@each_layout
def test_convolution(layout, example, random):
    convolution, weights = example("convolution"), random.random((7, 7), np.float32)
    for shape in (1, 1), (2, 5), (35, 132), (33, 129):
        x, on_device = matrix(random, shape, layout)
        exact, out = convolution.convolve_in_numpy(x, weights), fk.full(shape, np.nan, np.float32)
        convolution.kernels.convolve(on_device, weights, out)
        np.testing.assert_allclose(out.numpy(), exact, 3e-6)
    np.testing.assert_allclose(convolution.convolve(x, weights), exact, 3e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (66, 3, 8), (3, 17, 67)])
def test_stencil(shape, example, random):
    stencil, u = example("stencil"), random.random(shape, np.float32)
    for view in u, u.transpose(0, 2, 1)[::-1]:
        for weights in stencil.LAPLACIANS:
            exact = stencil.star_in_numpy(view, weights)
            np.testing.assert_allclose(stencil.star(view, weights), exact, rtol=0, atol=5e-6)


@pytest.mark.parametrize("count", [1, 257])
def test_nbody(count, example, random):
    nbody, bodies = example("nbody"), random.random((2 * count, 4), np.float32)[::2]
    exact = nbody.accelerations_in_numpy(bodies)
    np.testing.assert_allclose(nbody.accelerations(bodies), exact, 0, 1e-5 * abs(exact).max())


@each_layout
@pytest.mark.parametrize(
    ("shape", "dtype", "rounding"),
    [((1, 1), np.float32, 0), ((67, 33), np.float32, 0), ((3, 1028), ml_dtypes.bfloat16, 2**-8)],
)
def test_layer_norm(shape, dtype, rounding, layout, example, random):
    norm = example("layer_norm")
    (x, x_there), (dy, dy_there) = (matrix(random, shape, layout, dtype) for _ in range(2))
    weight = random.random(shape[1]).astype(dtype)
    found = norm.backward(x_there, dy_there, weight, norm.statistics_of(x))
    exact = norm.backward_in_numpy(*(it.astype(np.float64) for it in (x, dy, weight)))
    for gradient, values in zip(found, exact, strict=True):
        np.testing.assert_allclose(gradient.numpy().astype(np.float64), values, rounding, 2e-5)


@pytest.mark.parametrize("shape", [(35, 33), (3, 1028)])
def test_layer_norm_forwards_and_beside_a_residual_connection(shape, example, random):
    norm, (x, dy, skipped) = example("layer_norm"), random.random((3, *shape), np.float32)
    weight, bias = random.random((2, shape[1]), np.float32)
    y, statistics = np.empty_like(x), np.empty((shape[0], 2), np.float32)
    norm.kernels.forward(x, weight, bias, norm.EPSILON, y, statistics)
    mean, scale = norm.statistics_of(x).T[..., None]
    np.testing.assert_allclose(y, (x - mean) * scale * weight + bias, 0, 2e-5)

    width, rows = norm.tile_for(shape[1])
    dx, partials = skipped.copy(), np.empty((-(-shape[0] // rows), shape[1], 2), np.float32)
    norm.kernels.backward(x, dy, weight, statistics, dx, partials, WIDTH=width, ADDS=True)
    np.testing.assert_allclose(dx, skipped + norm.backward_in_numpy(x, dy, weight)[0], 0, 2e-5)


@pytest.mark.parametrize("length", [0, 1, 70_001])
def test_cumsum_has_the_same_bits_as_on_cpu(length, example, random):
    # Leaving out the first item makes the array unaligned.
    cumsum, x = example("cumsum").cumsum, random.random(1 + length, np.float32)
    out = cumsum(fk.asarray(x)[1:]).numpy()
    np.testing.assert_allclose(out, x[1:].cumsum(dtype=np.float64), 2e-6)
    assert_same(out, cumsum(fk.asarray(x[1:].copy(), device="cpu")).numpy())


@each_layout
def test_sampling(layout, example, random):
    sampling = example("sampling")
    for tokens, k, p in (1, 1, 1.0), (40, 64, 1.0), (4099, 50, 0.5):
        logits, on_device = matrix(random, (2, tokens), layout, ml_dtypes.bfloat16)
        draws = random.random(2, np.float32)
        exact = sampling.sample_in_numpy(logits, k, p, draws)
        assert_same(sampling.sample(on_device, k, p, draws).numpy(), exact)


@pytest.mark.parametrize("length", [0, 5, 9001])
def test_histogram(length, example, random):
    samples = np.append(random.integers(-70, 70, 2 * length) / 16, [np.nan, 0, -np.inf, 0])
    samples, bins = samples.astype(np.float32)[::2], np.zeros(256, np.uint32)
    fk.load(EXAMPLES / "histogram.rs").histogram(samples, -4, 4, bins)
    np.testing.assert_array_equal(bins, np.histogram(samples[samples < 4], 256, (-4, 4))[0])
