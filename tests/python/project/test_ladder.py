"""The ladder in examples/ladder: every step against its one reference, and the measuring script."""

import importlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import ferrokern as fk
from support.compare import full_name
from support.pages import ROOT, TUTORIAL, linked_files

LADDER = ROOT / "examples" / "ladder"
STEPS = sorted(path.stem for path in LADDER.glob("[0-9]*.py"))
ADDS, SUMS, PRODUCTS = STEPS[:3], STEPS[3:7], STEPS[7:]
TENSOR_CORES = PRODUCTS[-1]

only_on_sim = pytest.mark.parametrize("device", ["sim"])


@pytest.fixture
def ladder(device, monkeypatch):
    """Imports a module of the ladder, whose kernels then run on the device."""
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    monkeypatch.syspath_prepend(LADDER)
    return importlib.import_module


@pytest.fixture
def reference(ladder):
    return ladder("reference")


def solve(run, problem, place=fk.asarray):
    arrays = [place(array) for array in (*problem.inputs, problem.poisoned_output())]
    run(*arrays)
    problem.check(arrays[-1])


def dtype_of(step):
    return np.float16 if step == TENSOR_CORES else np.float32


def run_script(name, *arguments, device, cwd):
    return subprocess.run(
        [sys.executable, LADDER / f"{name}.py", *arguments],
        env={**os.environ, "FERROKERN_DEVICE": device},
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_tutorial_links_every_kernel():
    assert [int(step[:2]) for step in STEPS] == list(range(1, 12))
    linked = linked_files(TUTORIAL / "underneath.md")
    assert {path.resolve() for path in LADDER.glob("*.rs")} <= linked


@pytest.mark.parametrize("step", STEPS)
def test_a_script_runs_by_itself(step, device, tmp_path):
    result = run_script(step, device=device, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    [line] = result.stdout.splitlines()
    assert line.endswith(f" on {full_name(device)}")


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (8, 32), (9, 33), (67, 131)], ids=str)
@pytest.mark.parametrize("step", ADDS)
def test_an_addition_takes_any_shape(step, shape, ladder, reference):
    solve(ladder(step).add, reference.addition(*shape))


@pytest.mark.parametrize("length", [0, 1, 33, 1023, 1024, 1025, 4096, 9001])
@pytest.mark.parametrize("step", SUMS)
def test_a_sum_takes_any_length(step, length, ladder, reference):
    solve(ladder(step).sum_into, reference.summation(length))


@pytest.mark.parametrize(
    "sizes",
    [(0, 8, 8), (3, 0, 8), (3, 8, 0), (1, 8, 8), (128, 64, 128), (131, 136, 24), (5, 72, 264)],
    ids=str,
)
@pytest.mark.parametrize("step", PRODUCTS)
def test_a_product_takes_empty_whole_and_ragged_tiles(step, sizes, ladder, reference):
    solve(ladder(step).matmul, reference.product(*sizes, dtype_of(step)))


@pytest.mark.parametrize("sizes", [(1, 1, 1), (33, 35, 129)], ids=str)
@pytest.mark.parametrize("step", PRODUCTS[:-1])
def test_a_float32_product_takes_odd_sizes_and_transposes(step, sizes, ladder, reference):
    problem, matmul = reference.product(*sizes), ladder(step).matmul
    solve(matmul, problem)
    a, b = (fk.asarray(x.T.copy()).T for x in problem.inputs)
    c = problem.poisoned_output()
    matmul(a, b, c)
    problem.check(c)


@pytest.mark.parametrize("sizes", [(8, 9, 8), (8, 8, 12)], ids=str)
def test_tensor_cores_refuse_part_of_a_chunk(sizes, ladder, reference):
    with pytest.raises(ValueError, match="multiples of 8"):
        solve(ladder(TENSOR_CORES).matmul, reference.product(*sizes, np.float16))


@only_on_sim
@pytest.mark.parametrize("step", PRODUCTS)
def test_a_product_refuses_shapes_that_do_not_fit(step, ladder):
    matmul, a = ladder(step).matmul, np.ones((8, 16), dtype_of(step))
    with pytest.raises(fk.KernelPanic, match="the shapes do not fit"):
        matmul(a, a, np.empty((8, 16), np.float32))
    with pytest.raises((fk.KernelPanic, ValueError), match="shape"):
        matmul(a, a.T, np.empty((4, 16), np.float32))


@only_on_sim
@pytest.mark.parametrize("step", [*SUMS[1:3], *PRODUCTS[1:]])
def test_a_kernel_with_shared_memory_refuses_another_block(step, ladder):
    kernels = ladder(step).kernels
    if step in SUMS:
        kernel, arguments = kernels.sum, (fk.ones(8, "float32"), fk.zeros(1, "float32"))
    else:
        a = fk.ones((8, 1, 8) if step == TENSOR_CORES else (8, 8), dtype_of(step))
        kernel, arguments = kernels.matmul, (a, a, fk.zeros((8, 8), "float32"))
    with pytest.raises(fk.KernelPanic, match="a block must have"):
        kernel(*arguments, grid=1, block=(64, 2))


@only_on_sim
@pytest.mark.parametrize("step", STEPS)
def test_a_step_is_race_free(step, ladder, reference, monkeypatch):
    module = ladder(step)
    if step in ADDS:
        name, run, problem = "add", module.add, reference.addition(9, 33)
    elif step in SUMS:
        # Its sums are exact, so the order of the atomics does not show.
        name, run, problem = "sum", module.sum_into, reference.summation(4100)
    else:
        # More than one tile deep, or the barrier between tiles would not be needed.
        name, run, problem = "matmul", module.matmul, reference.product(70, 72, 40, dtype_of(step))
    kernel = getattr(module.kernels, name)

    def launch(*arguments, **options):
        fk.testing.assert_race_free(kernel, *arguments, **options)
        kernel(*arguments, **options)

    monkeypatch.setattr(module.kernels, name, launch)
    solve(run, problem, place=np.asarray)


@only_on_sim
@pytest.mark.parametrize("error", [1e-3, np.nan, np.inf])
@pytest.mark.parametrize(
    ("kind", "sizes"), [("addition", (30, 40)), ("summation", (1000,)), ("product", (30, 20, 40))]
)
def test_the_reference_catches_one_wrong_element(kind, sizes, error, reference):
    problem = getattr(reference, kind)(*sizes)
    output = problem.exact.astype(np.float32)
    problem.check(output)
    output.flat[-1] += error
    with pytest.raises(AssertionError, match=f"^1 of {output.size} elements are wrong"):
        problem.check(output)


@only_on_sim
def test_the_reference_catches_an_unwritten_output_and_a_wrong_shape(reference):
    problem = reference.addition(1, 7)
    with pytest.raises(AssertionError, match="7 of 7 elements"):
        problem.check(problem.poisoned_output())
    with pytest.raises(AssertionError, match="shape"):
        problem.check(problem.exact[0])


@only_on_sim
def test_a_long_sum_stays_exact_in_the_worst_order(reference):
    problem = reference.summation(10_000_000)
    problem.check(np.cumsum(problem.inputs[0], dtype=np.float32)[-1:])


@only_on_sim
def test_a_wrong_step_is_not_timed(ladder, reference):
    with pytest.raises(AssertionError, match="elements are wrong"):
        ladder("measure").measure("idle", lambda *arrays: None, reference.addition(4))


def test_every_step_is_measured_and_saved(device, tmp_path):
    result = run_script("measure", "--json=figures.json", device=device, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text(encoding="utf-8"))
    names = [rung["name"] for family in figures["families"] for rung in family["rungs"]]
    expected = [*ADDS, "fk.add", *SUMS, "fk.sum", *PRODUCTS, "fk.matmul"]
    assert names == [name.replace("_", " ") for name in expected]
    assert all(name in result.stdout for name in names)
    assert result.stdout.endswith(f"measured on {figures['card']}\n")


def test_saved_figures_are_drawn(tmp_path):
    rungs = [{"name": "slow step", "seconds": 0.5}, {"name": "fk.fast", "seconds": 0.125}]
    family = {"title": "made up", "unit": "GB/s", "work": 100, "rungs": rungs}
    figures = {"card": "No Such Card", "families": [family] * 3}
    (tmp_path / "figures.json").write_text(json.dumps(figures), encoding="utf-8")

    arguments = "--from=figures.json", "--plot=ladder.svg"
    result = run_script("measure", *arguments, device="cpu", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    picture = (tmp_path / "ladder.svg").read_text(encoding="utf-8")
    assert all(words in picture for words in ["No Such Card", "slow step", "800  (4.00x)"])


def test_a_file_without_figures_is_refused(tmp_path):
    (tmp_path / "other.json").write_text("[]", encoding="utf-8")
    result = run_script("measure", "--from=other.json", device="cpu", cwd=tmp_path)
    assert result.returncode == 2
    assert "other.json has no figures" in result.stderr
