"""A very long kernel takes its own way through the link step, and keeps every check."""

import re

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import function_in, panic_of
from support.ptxas import ptxas_report

LINES = 210
FIRST_LINE = 5
STEPS = "\n".join(f"sum += x[(i + {k}) % period];" for k in range(LINES))
SOURCE = f"""use ferrokern_std::prelude::*;
#[kernel] pub fn long(x: &[u32], period: usize, out: Output<u32>) {{
for (i, slot) in out {{
let mut sum = 0;
{STEPS}
*slot = sum;
}}
}}
#[kernel] pub fn short(x: &[u32], out: Output<u32>) {{
    for (i, slot) in out {{ *slot = x[i]; }}
}}
"""


@pytest.fixture(scope="module")
def kernels():
    return fk.load(source=SOURCE)


def test_the_result_is_right(kernels, device):
    x, out = np.arange(300, dtype=np.uint32) ** 2, np.zeros(100, np.uint32)
    kernels.long(x, 290, out, device=device)
    assert out.tolist() == [sum(x[(i + k) % 290] for k in range(LINES)) for i in range(100)]


def test_a_panic_names_its_own_line(kernels, device):
    x, out = np.ones(150, np.uint32), np.zeros(1, np.uint32)
    panic = panic_of(kernels.long, x, 1000, out, device=device)
    assert panic.line == FIRST_LINE + 150
    assert panic.message == "index out of bounds: the len is 150 but the index is 150"


def test_each_load_follows_its_check_and_no_panic_returns(kernels):
    ptx = function_in(kernels.long.ptx, "long")
    steps = "".join(word[0] for word in re.findall(r"setp\.[lg][te]\.u64|ld\.global", ptx))
    assert steps.count("l") == steps.count("sl") == LINES
    # The one further panic is for a period of zero.
    after_calls = re.findall(r"\bcall\.uni ferrokern_report_panic.*?\n\t(\w[^\n]*)", ptx, re.DOTALL)
    assert after_calls == ["exit;"] * (LINES + 1)


def test_the_ptx_assembles(kernels, tmp_path):
    ptx = kernels.long.ptx
    assert ".visible .func ferrokern_report_panic" in ptx, "the kernel is too short for this file"
    (tmp_path / "long.ptx").write_text(ptx)
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    assert "'short'" in ptxas_report(tmp_path / "long.ptx", target)


def test_the_arrays_of_a_row_stay_in_registers():
    sums = " + ".join(f"row.sum_of(x, |v| (v - {k}.0) * v)" for k in range(12))
    source = f"""use ferrokern_std::prelude::*;
    #[kernel] pub fn moments(x: View<f32, 2>, out: Rows<f32>) {{
        for row in out {{
            let x = x.row(row.index());
            let total = {sums};
            row.fill(x, |v| v * total);
        }}
    }}"""
    assert "__local_depot" not in fk.load(source=source).moments.ptx
