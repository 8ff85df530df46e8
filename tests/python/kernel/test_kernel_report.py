"""`kernel.report()`."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, SAXPY, line_of, refused

SLOW = KERNELS / "slow.rs"


@pytest.fixture(scope="module")
def module():
    return fk.load(SLOW)


@pytest.fixture
def report(capsys):
    def printed(kernel, *arguments, **keywords):
        assert kernel.report(*arguments, **keywords) is None
        return capsys.readouterr().out

    return printed


def rows(text, title):
    """The place and the text of each row under `title`."""
    section = text.split(f"\n{title}")[1].split("\n\n")[0]
    return re.findall(r"^  (\S+) +(.*)", section, re.MULTILINE)


def titles(text):
    return re.findall(r"^Kernel (.*)", text, re.MULTILINE)


def test_each_check_has_its_line_and_message(module, report, device):
    bounds = "index out of bounds: the len is _ but the index is _"
    assert rows(report(module.divides, device=device), "Checks that remain") == [
        (line_of(SLOW, "// numerator"), bounds),
        (line_of(SLOW, "// denominator"), bounds),
        (line_of(SLOW, "// asserted"), "seven is unlucky"),
        (line_of(SLOW, "// divided"), "attempt to divide by zero"),
    ]
    assert "Checks that remain: none" in report(module.calls, device=device)


def test_the_accesses_are_the_kernels_own_and_not_those_of_a_panic(module, report):
    assert rows(report(module.gathers), "Global memory accesses") == [
        (line_of(SLOW, "// gathered"), "1 x load of 1 B, 1 x store of 1 B")
    ]
    assert re.findall(r"1 x (\w+) of 16 B", report(module.copies_a_vector)) == ["load", "store"]


def test_the_accesses_of_a_vectorised_loop_keep_their_line(report):
    [(place, accesses)] = rows(report(fk.load(SAXPY).saxpy), "Global memory accesses")
    assert place == line_of(SAXPY, "*slot =")
    assert {"load", "store"} == set(re.findall(r"(\w+) of 16 B", accesses))


def test_it_says_whether_the_loop_over_an_output_is_vectorised(report):
    loops = fk.load(KERNELS / "loops.rs")
    assert re.search(r"output loop +vectorised, with 8 items", report(loops.halves))
    assert re.search(r"output loop +not vectorised", report(loops.with_position))
    assert "output loop" not in report(loops.add_to_rows)


def test_without_a_gpu_it_has_what_the_ptx_shows(module, report):
    text = report(module.most_common, N=32, device="cpu")
    assert re.search(r"registers +need a GPU.*\n  local memory +128 bytes", text)
    assert re.search(r"occupancy +needs a GPU", text)
    [(place, why)] = rows(text, "Local arrays and calls")[:1]
    assert (place, "array of 128 bytes" in why) == (line_of(SLOW, "// indexed"), True)
    text = report(module.reverses, device="cpu", shared_bytes=64)
    assert re.search(r"shared memory +256 static and 64 dynamic bytes", text)
    assert max(map(len, text.splitlines())) <= 100


def test_a_call_that_was_asked_for_is_listed(module, report):
    assert rows(report(module.asks_for_a_call), "Local arrays and calls") == [
        (
            line_of(SLOW, "// asked for"),
            "it calls `kernels::kept_apart`, which is `#[inline(never)]`",
        )
    ]


def test_an_instance_is_chosen_as_for_a_call(module, report):
    def chosen(kernel, *arguments, **keywords):
        return titles(report(kernel, *arguments, device="cpu", **keywords))

    out = np.ones(3)
    assert chosen(module.doubles) == ["doubles with T=f32", "doubles with T=f64"]
    assert chosen(module.doubles, out) == chosen(module.doubles, out=out) == ["doubles with T=f64"]
    assert out.tolist() == [1, 1, 1]
    assert chosen(module.most_common, N=16) == ["most_common with N=16"]
    with refused(ValueError, "N", "16, 32"):
        module.most_common.report(N=5)
    with refused(TypeError, "no instance"):
        module.doubles.report(np.ones(3, np.int8))
    with refused(ValueError, "block", "96"):
        module.doubles.report(block=32)


def test_older_ptx_does_not_pass_for_free_of_checks(module, report, tmp_path):
    file = tmp_path / "old.ptx"
    file.write_text(re.sub(r"// finding .*\n", "", module.divides.ptx))
    assert "Checks that remain: not recorded" in report(fk.load(file).divides)


def test_a_gpu_gives_registers_spills_and_occupancy(simulate):
    lines = simulate(
        f"""
        module = fk.load({str(SLOW)!r})
        module.doubles.report(fk.empty(4, "float32"))
        module.most_common.report(N=16, block=128, shared_bytes=100_000)
        print(number("launches"))
        """,
        LOCAL_BYTES=96,
        STATIC_SHARED=512,
    )
    lines = [" ".join(line.split()) for line in lines]
    assert lines[:5] == [
        "Kernel doubles with T=f32 on cuda:0",
        "registers 37 for each thread",
        "local memory 96 bytes for each thread, of which 96 are spills",
        "shared memory 512 bytes for each block",
        "occupancy 98%: 63 of 64 warps on each multiprocessor, in 21 blocks of 96 threads",
    ]
    assert "local memory 96 bytes for each thread, of which 32 are spills" in lines
    assert (
        "occupancy 12%: 8 of 64 warps on each multiprocessor, in 2 blocks of 128 threads" in lines
    )
    assert lines[-1] == "0"


@pytest.mark.gpu
def test_the_registers_are_those_of_the_real_driver(module, report):
    text = report(module.divides, device="cuda")
    assert re.search(rf"registers +{module.divides.registers} for each thread", text)
    assert 0 < int(re.search(r"occupancy +(\d+)%", text)[1]) <= 100
