"""The benchmark's rows for the examples: what their checks catch, and how twins are launched."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk
from benches.examples import example_rows, job, kmeans, option_price
from ferrokern._bench.peers import Peer, find_peers
from support import bench

ROWS = {row.id: row for row in example_rows(quick=True)}
C_TYPES = {"float": "float32", "int": "int32", "unsigned": "uint32", "unsigned long long": "uint64"}
each_row = pytest.mark.parametrize("name", ROWS)


def measure(name, *peers, device="cpu"):
    return bench.measure(ROWS[name], *peers, device=device)


def prepare(name):
    """A function that makes our call and copies its outputs, and their check."""
    arrays, check = ROWS[name].job.prepare(np.random.default_rng(0))
    call = ROWS[name].job.ours([fk.asarray(x, device="cpu", copy=True) for x in arrays])
    return lambda: [job.to_host(output, "cpu").copy() for output in call()], check


def cupy_with(launch):
    """A peer whose kernels call `launch(source, name, grid, block, arguments)`."""
    peer = Peer()
    peer.name = "CuPy"
    peer.module = SimpleNamespace(RawKernel=lambda *kernel: lambda *given: launch(*kernel, *given))
    return peer


@each_row
def test_a_right_result_passes_and_is_timed_against_its_own_peer_alone(name):
    result = measure(name, "NumPy", "PyTorch")
    assert (result.check, result.notes) == ("ok", [])
    assert result.peers == {}


@each_row
def test_one_wrong_element_of_any_output_fails(name):
    run, check = prepare(name)
    outputs = run()
    assert check(*outputs) is None
    for output in outputs:
        right = output.flat[-1]
        for wrong in [right * 1.0001, np.nan] if output.dtype.kind == "f" else [right ^ 1]:
            output.flat[-1] = wrong
            assert check(*outputs).startswith("1 of ")
        output.flat[-1] = right


@each_row
def test_kernels_that_write_nothing_fail(name, monkeypatch):
    # Undoing a patch of `Kernel.__call__` would leave all later calls going through Python.
    def load_idle(path, load=fk.load):
        return SimpleNamespace(**dict.fromkeys(load(path).__all__, lambda *_, **__: None))

    monkeypatch.setattr(fk, "load", load_idle)
    result = measure(name)
    assert result.check == "failed"
    assert re.fullmatch(r"(\d+) of \1 .* are wrong or NaN", result.notes[0])


def test_a_missing_replay_fails():
    heat = ROWS["heat-graph"].job
    arrays, check = heat.prepare(np.random.default_rng(0))
    shorter = type(heat)(heat.shape, heat.recorded_steps, heat.replays - 1)
    (plate,) = shorter.ours([fk.asarray(x, device="cpu") for x in arrays])()
    assert "elements are wrong" in check(plate.numpy())


def test_every_call_does_the_same_round_of_kmeans():
    run, check = prepare("kmeans")
    first, second = run(), run()
    assert check(*second) is None
    assert all(map(np.array_equal, first, second))


@pytest.mark.parametrize(("second_centre", "is_right"), [(-1 - 2**-23, True), (-1.0001, False)])
def test_only_a_near_tie_may_fall_either_way(second_centre, is_right):
    points, centres = np.zeros((1, 1), np.float32), np.float32([[1], [second_centre]])
    problem = kmeans.check_labels(points, centres, np.uint32([1]), centres[1] ** 2)
    assert problem == (None if is_right else "1 of 1 labels are wrong or NaN")


def test_the_closed_form_is_the_integral_of_the_payoff():
    shocks, step = np.linspace(-10, 10, 200_001, retstep=True)
    weights = np.exp(-(shocks**2) / 2) * step / np.sqrt(2 * np.pi)
    prices = option_price.SPOT * np.exp(option_price.DRIFT + option_price.SPREAD * shocks)
    payoffs = option_price.DISCOUNT * np.maximum(prices - option_price.STRIKE, 0)
    mean = weights @ payoffs
    deviation = np.sqrt(weights @ (payoffs - mean) ** 2)
    assert option_price.closed_form() == pytest.approx((mean, deviation))


def test_estimates_that_are_not_repeated_are_held_to_the_closed_form(monkeypatch):
    monkeypatch.setattr(option_price, "REPEATED", 2)
    run, check = prepare("option-price")
    (estimates,) = run()
    estimates[1:-1] *= 1.2
    assert check(estimates).startswith("the price is")


@each_row
def test_a_twin_that_writes_nothing_is_left_out(name):
    result = measure(name, cupy_with(lambda *_: None))
    assert (result.check, result.peers) == ("ok", {})
    assert re.fullmatch("CuPy is left out: .* are wrong or NaN", result.notes[0])


@each_row
def test_a_twin_is_given_the_types_that_it_declares(name):
    launches = []
    measure(name, cupy_with(lambda *launch: launches.append(launch)))
    assert launches
    for source, kernel, _, _, arguments in launches:
        parameters = re.search(rf"void {kernel}\((.*?)\)", source, re.DOTALL)[1].split(",")
        declared = ["*" if "*" in p else C_TYPES[" ".join(p.split()[:-1])] for p in parameters]
        assert declared == ["*" if x.ndim else x.dtype.name for x in arguments]


@pytest.mark.gpu
@each_row
def test_the_peer_passes_the_same_check(name):
    peers, _ = find_peers("cuda")
    result = measure(name, *peers, device="cuda:0")
    assert (result.check, result.notes, list(result.peers)) == ("ok", [], ["CuPy"])
