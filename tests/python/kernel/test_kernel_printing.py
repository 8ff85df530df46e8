"""`print!` and `println!`, with the values that the host formats."""

import contextlib
import io
import re
import sys

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, launched_ptx, panic_of
from support.process import run_python
from support.ptxas import ptxas_report

PRELUDE = "use ferrokern_std::prelude::*;\n"
HELLO = PRELUDE + '#[kernel] pub fn hello(x: f32) { println!("{} {x:.2}", thread::index_1d()); }'
ONE_THREAD = {"grid": 1, "block": 1}


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "printing.rs")


@pytest.fixture(scope="module")
def hello():
    return fk.load(source=HELLO).hello


def printed_by(kernel, *arguments, device, **launch):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        kernel(*arguments, device=device, **launch)
        fk.synchronize(device)
    return output.getvalue()


def test_the_text_is_what_rust_gives(kernels, device):
    random = np.random.default_rng(0)
    integers = np.array([0, -1, 127, 1500, -(2**63), *random.integers(-(2**63), 2**63, 5)])
    special = [0, -0.0, 0.5, -2.5, 1e-7, 1e300, 5e-324, np.inf, -np.inf, np.nan]
    floats = np.array([*special, *random.normal(0, 100, 5)])
    expected = printed_by(kernels.every_format, True, integers, floats, device="cpu", **ONE_THREAD)
    found = printed_by(kernels.every_format, False, integers, floats, device=device, **ONE_THREAD)
    assert found.split("\n") == expected.split("\n")
    assert '\n2 1 1 2 "3" 3\n   1.5|2.250000|   3.12|0001.5|   1|\n' in found
    assert found.endswith("\n3 calls\n6 with no newline\n")


@pytest.mark.parametrize("length", [0, 100], ids=["short", "several chunks"])
def test_many_threads_lose_nothing_and_mix_no_lines(kernels, device, length):
    """On a GPU these lines are more than the ring holds."""
    threads, count = (512, 20) if device == "cuda" or length == 0 else (128, 4)
    values = np.arange(length, dtype=np.uint32)
    text = printed_by(kernels.chatter, count, values, grid=threads // 64, block=64, device=device)
    # The sort is stable, so this also checks the order of each thread's own lines.
    lines = sorted(text.splitlines(), key=lambda line: int(line.split()[0]))
    assert lines == [f"{i} {n} {values.tolist()}" for i in range(threads) for n in range(count)]


@pytest.mark.gpu
def test_every_resident_thread_can_wait_for_room(hello):
    lines = printed_by(hello, 1.0, grid=2048, block=256, device="cuda").splitlines()
    assert sorted(lines) == sorted(f"{i} 1.00" for i in range(2048 * 256))


def test_launches_of_different_modules_stay_in_order(kernels, hello, device, capsys):
    for width in 2, 3:
        kernels.padded(width, device=device, **ONE_THREAD)
        hello(width, device=device, **ONE_THREAD)
    fk.synchronize(device)
    assert capsys.readouterr().out == " 1|\n0 2.00\n  1|\n0 3.00\n"


def test_text_before_a_panic_is_shown(kernels, device, capsys):
    panic = panic_of(kernels.last_words, np.zeros(2, np.uint32), device=device, **ONE_THREAD)
    assert "index out of bounds" in panic.message
    assert capsys.readouterr().out == "about to read item 2\n"


def test_a_width_that_rust_refuses_is_a_panic(kernels, device):
    panic = panic_of(kernels.padded, 70_000, device=device, **ONE_THREAD)
    assert panic.message == "Formatting argument out of range"


def test_each_replay_of_a_graph_prints(hello, device, capsys):
    with fk.Graph() as graph:
        hello(0.5, device=device, **ONE_THREAD)
    fk.synchronize(device)
    assert capsys.readouterr().out == ""
    graph.replay(3)
    fk.synchronize(device)
    assert capsys.readouterr().out == "0 0.50\n" * 3


def test_it_is_written_at_exit(hello, device):
    code = f"""
        import ferrokern as fk
        print("first")
        fk.load(source={HELLO!r}).hello(2, grid=1, block=1, device={device!r})
    """
    assert run_python(code).stdout == "first\n0 2.00\n"


def test_an_output_that_is_closed_or_missing_does_not_fail_the_launch(hello, monkeypatch):
    closed, errors = io.StringIO(), []
    closed.close()
    monkeypatch.setattr(sys, "unraisablehook", errors.append)
    for output in None, closed:
        with contextlib.redirect_stdout(output):
            hello(1, device="cpu", **ONE_THREAD)
    assert [error.exc_type for error in errors] == [ValueError]


def test_mistakes_get_the_errors_of_rustc():
    mistakes = {
        '"{} {}", 1': "2 positional arguments in format string, but there is 1 argument",
        '"{}", 1, 2': "argument never used",
        '"{:y}", 1': "unknown format trait `y`",
        '"{", 1': "invalid format string",
        '"{missing}"': "cannot find value `missing`",
        '"{}", [1]': "doesn't implement `Display`",
        "1": "format argument must be a string literal",
    }
    body = "".join(f"println!({mistake});\n" for mistake in mistakes)
    with pytest.raises(fk.CompileError) as caught:
        fk.load(source=f"{PRELUDE}#[kernel] pub fn wrong() {{\n{body}}}")
    errors = str(caught.value).split("\nerror")
    for line, words in enumerate(mistakes.values(), 3):
        assert any(words in error and f"source.rs:{line}:" in error for error in errors), words


def test_no_formatter_gets_into_the_ptx(kernels, hello):
    assert ".callprototype" not in launched_ptx(kernels)
    assert len(hello.ptx) < 20_000


def test_it_fits_the_stack_that_the_driver_reserves_anyway(hello, tmp_path):
    path = tmp_path / "hello.ptx"
    path.write_text(hello.ptx.replace("//with a ticket: ", ""))
    stack = re.search(r"(\d+) bytes cumulative stack size", ptxas_report(path, "sm_90"))
    assert int(stack[1]) < 512


@pytest.mark.gpu
def test_the_first_launch_takes_little_gpu_memory(hello):
    """It needs a new process, because a larger stack would stay for good."""
    code = f"""
        import ferrokern as fk
        hello = fk.load(source={HELLO!r}).hello
        (fk.ones(1, device="cuda") + 1).item()
        before = fk.memory_info("cuda").free
        hello(1, grid=1, block=1, device="cuda")
        fk.synchronize()
        print(before - fk.memory_info("cuda").free)
    """
    line, taken = run_python(code).stdout.splitlines()
    assert line == "0 1.00"
    assert int(taken) < 64 << 20
