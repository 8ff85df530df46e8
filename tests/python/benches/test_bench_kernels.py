"""The benchmark's rows for plainly written kernels: that they run, and what their checks catch."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from benches.kernels import kernel_rows, twins
from benches.kernels.case import Data
from benches.kernels.twins import Cuda, Eager
from ferrokern._bench.peers import find_peers
from support.bench import measure

ROWS = {row.id: row for row in kernel_rows(quick=True)}
each_row = pytest.mark.parametrize("name", ROWS)

# An error of this share of an element's size must show. Each is a few times what a check allows.
SLIGHT_ERRORS = {torch.bfloat16: 2**-6, torch.float16: 2**-9, torch.float32: 1e-4}


def set_up(name):
    torch.manual_seed(0)
    row = ROWS[name]
    return row.set_up(Data(torch, "cpu", row.dtype, row.shape))


def measure_with(name, choose_twins):
    case = set_up(name)
    case = replace(case, twins=choose_twins(case))
    return measure(replace(ROWS[name], set_up=lambda _: case), "PyTorch")


def twin(call):
    return SimpleNamespace(peer="twin", bind=lambda: call)


# This loads every kernel, so under FERROKERN_PRECOMPILE it fills the cache for a GPU machine.
@each_row
def test_a_right_result_passes(name):
    result = measure_with(name, lambda case: [t for t in case.twins if isinstance(t, Eager)])
    assert (result.check, result.notes) == ("ok", [])
    assert result.ours > 0


@each_row
def test_one_wrong_element_of_any_output_fails(name):
    case = set_up(name)
    assert case.find_problem(case.ours) is None
    # A gradient of attention also depends on the rounded result of the forward pass.
    roundings = 2 if name.startswith("backward-") else 1
    for output in case.outputs:
        elements, largest = output.tensor.view(-1), output.exact.abs().argmax()
        right = elements[largest].item()
        if elements.is_floating_point():
            wrong_values = [right * (1 + roundings * SLIGHT_ERRORS.get(elements.dtype, 1e-12))]
            wrong_values.append(math.nan)
        else:
            wrong_values = [right - 1]
        for wrong in wrong_values:
            elements[largest] = wrong
            assert output.count_wrong(output.tensor) == 1
    assert case.find_problem(lambda: None).endswith("elements are wrong or NaN")


def test_a_wrong_loss_fails_though_the_gradient_is_right():
    case = set_up("user-cross-entropy-32000")
    losses = case.outputs[1].tensor

    def call():
        case.ours()
        losses[-1] += 1e-4

    assert case.find_problem(call) == f"1 of {len(losses)} elements are wrong or NaN"


def test_a_wrong_kernel_fails_its_row():
    case = replace(set_up("user-loop-u8"), ours=lambda: None, twins=[])
    result = measure(replace(ROWS["user-loop-u8"], set_up=lambda _: case), "PyTorch")
    assert (result.check, result.notes) == ("failed", ["1024 of 1024 elements are wrong or NaN"])


@pytest.mark.parametrize("wrong", [lambda: None, lambda: torch.zeros(1024), lambda: 1 / 0])
def test_a_twin_that_is_wrong_or_raises_is_left_out(wrong):
    result = measure_with("saxpy", lambda case: [twin(wrong), case.twins[-1]])
    assert (result.check, list(result.peers)) == ("ok", ["PyTorch"])
    assert result.notes[0].startswith("twin is left out")


def test_the_fastest_of_a_peers_twins_is_timed():
    def choose(case):
        slow = twin(lambda: time.sleep(0.01) or case.ours())
        return [slow, twin(case.ours)]

    assert measure_with("saxpy", choose).seconds["twin"] < 0.01


def test_without_pytorch_a_row_is_left_out():
    result = measure(ROWS["saxpy"], "NumPy")
    assert (result.check, result.notes) == ("skipped", ["left out: it needs PyTorch"])


def test_a_cuda_twin_gets_c_types_and_enough_threads(monkeypatch):
    launches = []
    module = SimpleNamespace(get_function=lambda _: lambda *launch: launches.append(launch))
    monkeypatch.setattr(twins, "cuda_module", lambda _: module)
    x = torch.ones(3)
    Cuda("", "kernel", (257, 8), (256, 4), 0.5, x, 3).bind()()
    ((grid, block, arguments),) = launches
    assert (grid, block, arguments) == ((2, 2), (256, 4), (0.5, x.data_ptr(), 3))
    assert [argument.dtype for argument in arguments] == ["float32", "uint64", "int32"]


@pytest.mark.gpu
@each_row
def test_every_twin_passes_the_same_check(name):
    result = measure(ROWS[name], *find_peers("cuda")[0], device="cuda:0")
    assert (result.check, result.notes) == ("ok", [])
    assert result.peers.keys() == {twin.peer for twin in set_up(name).twins}
