"""What a kernel does on its stack either works or is a panic, and the GPU stays usable."""

import re
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, SAXPY, panic_of
from support.ptxas import ptxas_report

SOURCE = KERNELS / "gpu_stack.rs"

# Each kind, a depth that fits in 8 KiB, and what the lines of its recursive calls have.
KINDS = {
    "direct": (200, "direct(depth - 1)"),
    "mutual": (200, "ng(depth - 1)"),
    "function pointer": (200, "next(depth - 1)"),
    "trait object": (100, "descend(next, depth - 1)"),
    "large frames": (8, "with_array::<LEN>(depth - 1)"),
    "frames larger than the stack": (None, "with_array::<LEN>(depth - 1)"),
    "formatting": (20, "write!("),
}


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", [kind for kind, (depth, _) in KINDS.items() if depth])
def test_shallow_recursion_works(kernels, device, kind):
    depth, out = KINDS[kind][0], np.zeros(1000, np.uint32)
    kernels.recurse(list(KINDS).index(kind), depth, out, device=device)
    assert (out == depth).all()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_deep_recursion_is_a_panic_at_the_call(kernels, kind):
    out = np.zeros(1000, np.uint32)
    panic = panic_of(kernels.recurse, list(KINDS).index(kind), 100_000, out, device="cuda")
    assert Path(panic.file).name == SOURCE.name
    assert KINDS[kind][1] in SOURCE.read_text().splitlines()[panic.line - 1]
    kernels.recurse(0, 5, out, device="cuda")
    assert (out == 5).all()
    assert "stack overflow" in panic.message


@pytest.mark.gpu
def test_the_kernels_own_frame_leaves_room_for_recursion(kernels):
    kernel, out = kernels.recurse_under_a_large_frame, np.zeros(100, np.uint32)
    kernel(200, out, device="cuda")
    assert (out == 200).all()
    assert "stack overflow" in panic_of(kernel, 100_000, out, device="cuda").message


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_atomics_work_on_a_threads_own_variables(kernels, device):
    counters, out = np.zeros(100, np.uint32), np.zeros((100, 3, 8), np.int64)
    kernels.local_atomics(1, counters, out, device=device)
    assert (out == [5, 5, 12, -4, 9, 201, 2, 4]).all()
    assert (~counters == 12).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_sorting(kernels, device):
    rows = np.random.default_rng(0).integers(100, size=(500, 50), dtype=np.uint32)
    expected = np.sort(rows)
    kernels.sort(rows, device=device)
    assert (rows == expected).all()


def test_no_atomic_instruction_can_reach_local_memory(kernels):
    lines = [line for line in kernels.local_atomics.ptx.splitlines() if "atom." in line]
    generic = [line for line in lines if not re.search(r"atom\S*\.(global|shared)", line)]
    assert generic
    assert all("@!%is_local atom." in line for line in generic)


def test_each_function_checks_the_stack_before_it_calls_another(kernels):
    functions = re.findall(
        r"^\.func[^;{]*\{$(.*?)^\}", kernels.recurse.ptx, re.MULTILINE | re.DOTALL
    )
    callers = [body for body in functions if re.search(r"\bcall\b", body)]
    assert len(callers) >= len(KINDS)
    assert all(re.search(r"stacksave|\bcall\b", body)[0] == "stacksave" for body in callers)


def test_an_overflow_is_reported_without_a_stack(kernels, tmp_path):
    path = tmp_path / "kernels.ptx"
    path.write_text(kernels.recurse.ptx)
    frames = re.findall(r"for (ferrokern_\w+)\s+(\d+) bytes stack", ptxas_report(path, "sm_90"))
    assert set(frames) == {("ferrokern_report_panic", "0"), ("ferrokern_stack_set_floor", "0")}


def test_a_kernel_without_recursion_has_no_check():
    assert not re.search(r"stack", fk.load(SAXPY).saxpy.ptx, re.IGNORECASE)


def test_reporting_an_overflow_passes_no_argument_on_the_stack(kernels):
    parameters = re.search(r"\.func ferrokern_report_panic\(([^)]*)\)", kernels.recurse.ptx)[1]
    # ptxas passes twelve 32-bit registers.
    assert 0 < sum(map(int, re.findall(r"\.param \.[bu](\d+)", parameters))) <= 12 * 32
