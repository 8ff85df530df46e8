"""The linear layer on 8-bit floats, against float64."""

import functools
import re

import pytest
import torch
import torch.nn.functional as F

from benches.examples.job import functions_of
from support.examples import EXAMPLES
from support.kernels import FORMS

example = functools.partial(functions_of, "linear_float8")


def normal(*shapes):
    """Rows of very different sizes, so that a scale in the wrong place shows."""
    torch.manual_seed(0)
    return [(torch.randn(it) * (torch.randn(*it[:-1], 1) * 2).exp()).bfloat16() for it in shapes]


def quantized_by_pytorch(x):
    scales = x.float().abs().amax(-1, keepdim=True) / 448
    return example().Quantized((x / scales).to(torch.float8_e4m3fn), scales)


def exactly(tensor):
    return tensor.values.cpu().double() * tensor.scales.cpu().double()


def assert_linear(found, x, w, bias, fast):
    x, w = exactly(x), exactly(w)
    exact = F.linear(x, w, None if bias is None else bias.cpu().double())
    # The result is rounded to bfloat16, and Hopper's tensor cores keep about 14 bits of a sum.
    tolerance = exact.abs() * 2**-8 + F.linear(x.abs(), w.abs()) * (2**-8 if fast else 2**-11)
    assert (found.shape, found.dtype) == (exact.shape, torch.bfloat16)
    assert ((found.cpu() - exact).abs() <= tolerance).all()


def check_every_candidate(target, fast):
    x, w, bias = normal((200, 144), (136, 144), (136,))
    x, w = quantized_by_pytorch(x), quantized_by_pytorch(w)
    arguments = x.values, w.values, x.scales[:, 0], w.scales[:, 0], bias
    source, launched = (EXAMPLES / "linear_float8.rs").read_text(encoding="utf-8"), 0
    for rows, columns in re.findall(r"\((\d+), (\d+)\)", source):
        out = bias.new_full((200, 136), torch.nan)
        constants = {"FAST": fast, "M": int(rows), "N": int(columns)}
        try:
            example().kernels.linear(*arguments, out, device=target, **constants)
        except ValueError as error:
            if "bytes of shared memory" not in str(error):
                raise
        else:
            assert_linear(out, x, w, bias, fast)
            launched += 1
    assert launched


def test_every_candidate_promotes_by_its_own_strips():
    check_every_candidate("sim", fast=False)


@pytest.mark.parametrize("target", [form for form in FORMS if form.values == ("cuda",)])
@pytest.mark.parametrize("fast", [False, True])
def test_every_candidate_on_a_gpu(target, fast):
    check_every_candidate(target, fast)


@pytest.mark.parametrize("per_row", [(True, True), (True, False), (False, True), (False, False)])
@pytest.mark.parametrize("shape", [(5,), (0, 8), (3, 0), (2, 3, 33), (300, 400)], ids=str)
def test_any_shape_strides_and_scaling(place, shape, per_row):
    x, w, bias = normal((*shape[:-1], shape[-1] + 1), (shape[-1], 77), (154,))
    x = example().quantize(x.to(place)[..., 1:], per_row=per_row[0])
    w = example().quantize(w.to(place).T, per_row=per_row[1])
    for given, fast in (None, False), (bias.to(place)[::2], False), (None, True):
        assert_linear(example().linear(x, w, given, fast=fast), x, w, given, fast)


def test_promoted_sums_keep_small_terms_beside_a_large_one(place):
    # Each later term is 2^-16 of the first, so sums of 14 bits would lose all of them.
    values = torch.ones(1, 8192, device=place)
    values[0, :128] = 0
    values[0, 0] = 256
    x = example().Quantized(values.to(torch.float8_e4m3fn), torch.ones(1, device=place))
    assert example().linear(x, x).item() == (values @ values.T).bfloat16().item()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("per_row", [False, True])
def test_quantisation_fills_the_range_and_rounds_to_nearest(place, dtype, per_row):
    x = normal((2, 9, 301))[0].to(dtype)
    x[0, 1] = 0
    found = example().quantize(x.to(place), per_row=per_row)
    largest = x.float().abs().amax(-1, keepdim=True) if per_row else x.float().abs().max()
    torch.testing.assert_close(found.scales.cpu(), largest / 448, rtol=1e-6, atol=2e-38)
    # Half a step is at most 2^-4 of a value, and 2^-10 among the subnormals.
    half_step = torch.maximum(x.double().abs() * 2**-4, found.scales.cpu().double() * 2**-10)
    assert ((exactly(found) - x).abs() <= half_step * 1.0001).all()


def test_a_nan_or_an_infinity_spoils_only_its_own_row(place):
    x, w = (it.to(place) for it in normal((4, 40), (8, 40)))
    x[1, 3], x[2, 5] = torch.nan, torch.inf
    found = example().linear(example().quantize(x), example().quantize(w))
    assert found.isnan().sum(1).tolist() == [0, 8, 8, 0]


def test_wrong_shapes_are_refused():
    x, wide = (example().quantize(it) for it in normal((4, 8), (4, 9)))
    with pytest.raises(ValueError, match=r"but they are \(4, 8\), \(4, 9\)$"):
        example().linear(x, wide)
    with pytest.raises(ValueError, match=r"\(4, 8\), \(4, 8\), \(3,\)$"):
        example().linear(x, x, torch.zeros(3).bfloat16())
    with pytest.raises(ValueError, match=r"`w` needs one scale, or \(4, 1\) .* has \(1, 4\)"):
        example().linear(x, x._replace(scales=x.scales.T))
