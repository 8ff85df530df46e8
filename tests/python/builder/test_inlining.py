"""On a GPU, functions are inlined unless there is a reason not to."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, function_in


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "inlining.rs")


def callees(kernels, symbol):
    calls = re.findall(
        r"\bcall\.uni\s+(?:\(\w+\),\s+)?(\w+)", function_in(kernels.dropout.ptx, symbol)
    )
    return set(calls) - {"ferrokern_report_panic"}


@pytest.mark.parametrize("symbol", ["dropout_bf16", "dropout_f32", "helper_and_closure"])
def test_large_functions_leave_no_call_and_no_stack(kernels, symbol):
    assert callees(kernels, symbol) == set()
    assert ".local" not in function_in(kernels.dropout.ptx, symbol)


def test_inlined_functions_give_the_right_result(kernels, device):
    def smooth(x):
        return np.tanh(np.log(np.exp(x) + 1))

    x = np.random.default_rng(0).normal(size=(5, 16))
    out = np.zeros((5, 2, 16), np.float32)
    kernels.helper_and_closure(x.astype(np.float32), out, device=device)
    np.testing.assert_allclose(out[:, 0], smooth(smooth(x)), rtol=1e-5)
    np.testing.assert_allclose(out[3, 1], smooth(x[0]), rtol=1e-5)


def test_cold_functions_and_those_that_ask_for_it_stay_calls(kernels):
    names = " ".join(callees(kernels, "calls_on_request"))
    assert "never_inlined" in names
    assert "seldom_called" in names


def test_a_tree_of_calls_is_not_multiplied_out(kernels):
    assert any("level" in name for name in callees(kernels, "call_tree"))
    assert function_in(kernels.dropout.ptx, "call_tree").count("\n") < 50_000
