"""`#[kernel(fast_math)]` relaxes the arithmetic of one kernel, and of nothing else."""

import re
from collections import Counter

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, function_in, refused

ARITHMETIC = r"^\s((?:add|sub|mul|fma|div|rcp|sqrt|rsqrt)\.\S*f\d\d)\s"


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "fast_math.rs")


@pytest.fixture(scope="module")
def ptx(kernels):
    return kernels.classify.ptx


def arithmetic(ptx):
    return Counter(re.findall(ARITHMETIC, ptx, re.MULTILINE))


def positive(dtype, seed):
    return np.random.default_rng(seed).uniform(0.01, 100, 1000).astype(dtype)


@pytest.mark.parametrize("ty", ["f32", "f64"])
def test_one_over_the_root_of_a_helper_is_one_instruction(ptx, ty):
    found = arithmetic(function_in(ptx, f"inverse_length_{ty}"))
    copies = found[f"rsqrt.approx.{ty}"]  # The loop is vectorised.
    assert found == dict.fromkeys([f"mul.{ty}", f"fma.rn.{ty}", f"rsqrt.approx.{ty}"], copies)


def test_only_a_root_that_cannot_be_subnormal_has_a_version_that_flushes(ptx):
    def roots(kernel):
        return {name for name in arithmetic(function_in(ptx, kernel)) if name.startswith("rsqrt")}

    assert roots("softened") == {"rsqrt.approx.f32", "rsqrt.approx.ftz.f32"}
    assert roots("shifted") == {"rsqrt.approx.f32"}


def test_nothing_needs_an_argument_once_it_may_have_been_rescaled(ptx):
    blocks = re.split(r"\$L__BB\w+:", function_in(ptx, "stepping"))
    for update in r"rsqrt\.approx\.f32\s+%r\d+, (%r\d+);", r"selp\.f32\s+%r\d+, %r\d+, (%r\d+),":
        found = [match for block in blocks for match in re.finditer(update, block)]
        assert found
        assert not any(re.search(rf"{it[1]}\b", it.string[it.end() :]) for it in found)


def test_such_an_argument_keeps_its_value_for_its_other_uses(kernels, device):
    starts, out = np.float32([2.0**-140, 4]), np.zeros((2, 2), np.float32)
    kernels.stepping(-130, starts, out, device=device)
    assert out.tolist() == [[2.0**70, 2.0**-130], [0.5, 4]]


@pytest.mark.parametrize("epsilon", [1.0, 2.0**-126, 2.0**-130, 0.0, -(2.0**-142)])
def test_a_softened_root_is_right_for_any_epsilon(kernels, device, epsilon):
    x, out = np.float32([3, 2.0**-70]), np.zeros(2, np.float32)
    kernels.softened(epsilon, x, x, out, device=device)
    np.testing.assert_allclose(out, (2 * x.astype(np.float64) ** 2 + epsilon) ** -0.5, rtol=1e-6)


def test_only_floats_get_the_approximate_division_and_root(ptx):
    single, double = (function_in(ptx, f"root_and_quotient_{ty}") for ty in ("f32", "f64"))
    assert set(arithmetic(single)) == {"div.approx.f32", "sqrt.approx.f32"}
    assert set(arithmetic(double)) == {"div.rn.f64", "sqrt.rn.f64"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_results_are_close(kernels, device, dtype):
    x, y = positive(dtype, 0), positive(dtype, 1)
    lengths, pairs = np.zeros_like(x), np.zeros((len(x), 2), dtype)
    kernels.inverse_length(x, y, lengths, device=device)
    kernels.root_and_quotient(x, y, pairs, device=device)
    x, y, tolerance = x.astype(np.longdouble), y.astype(np.longdouble), 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(lengths, 1 / np.hypot(x, y), rtol=tolerance)
    np.testing.assert_allclose(pairs, np.stack([np.sqrt(x), x / y], 1), rtol=tolerance)


def test_two_kernels_of_one_module_each_call_their_own_copy_of_a_helper(ptx):
    def helper_of(kernel):
        (name,) = re.findall(r"\bcall\b[^;]*?(_R\w*shared_helper\w*)", function_in(ptx, kernel))
        return function_in(ptx, name)

    exact, fast = helper_of("shares_exact"), helper_of("shares_fast")
    assert set(arithmetic(exact)) == {"mul.rn.f32", "add.rn.f32", "div.rn.f32"}
    assert set(arithmetic(fast)) == {"fma.rn.f32", "div.approx.f32"}
    (static,) = re.findall(r"^\.global .* (\S*CALLS\S*)\[", ptx, re.MULTILINE)
    assert static in exact
    assert static in fast


def test_the_exact_kernel_of_that_module_rounds_each_operation(kernels, device):
    x, y = positive(np.float32, 0), positive(np.float32, 1)
    out = np.zeros_like(x)
    kernels.shares_exact(x, y, out, device=device)
    assert out.tobytes() == ((x * x + y) / y).tobytes()


def test_the_math_library_keeps_its_instructions(ptx):
    exact = arithmetic(function_in(ptx, "library_exact"))
    assert exact.total() > 20
    assert arithmetic(function_in(ptx, "library_fast")) == exact


def test_the_math_library_keeps_its_results(kernels, device):
    x = positive(np.float32, 0)
    fast, exact = np.zeros((2, len(x), 5), np.float32)
    kernels.library_fast(x, fast, device=device)
    kernels.library_exact(x, exact, device=device)
    assert fast.tobytes() == exact.tobytes()
    np.testing.assert_allclose(fast[:, 1], np.log(x.astype(np.float64)), rtol=1e-6)


def test_nan_and_infinity_can_still_be_told(kernels, device):
    x, y = np.array([[2, 1e30, np.inf, np.nan], [3, -1e30, 0, 1]], np.float32)
    out = np.zeros(4, np.uint32)
    kernels.classify(x, y, np.array([10, 11, 12], np.uint32), out, device=device)
    assert out.tolist() == [10, 11, 12, 12]


def test_the_ptx_still_tests_for_nan_and_infinity(ptx):
    tests = re.findall(r"setp\.(\w+)\.f32\s+([^;]*)", function_in(ptx, "classify"))
    assert any(name in ("nan", "num") for name, _ in tests)
    assert any("0f7F800000" in operands for _, operands in tests)


def test_the_option_takes_no_value():
    source = "use ferrokern_std::prelude::*; #[kernel(fast_math = false)] pub fn idle() {}"
    with refused(fk.CompileError, "fast_math", "takes no value"):
        fk.load(source=source)
