"""What promises to move 16 bytes at a time does so in its PTX, and indexing stays cheap."""

import re

import pytest

import ferrokern as fk
from support.kernels import KERNELS, launched_ptx


@pytest.fixture(scope="module")
def entries():
    entries = {}
    for name in "views.rs", "rows.rs":
        ptx = launched_ptx(fk.load(KERNELS / name))
        entries.update(text.split("(", 1) for text in ptx.split(".entry ")[1:])
    return entries


@pytest.mark.parametrize(
    ("kernel", "accesses"),
    [
        ("copy_vectors", "ld st"),
        ("reverse_each_vector", "ld st"),
        ("load_u8_16", "ld"),
        ("load_f32_4", "ld"),
        *((f"lower_{name}", "ld st") for name in ["f16", "bf16", "f32", "f64"]),
    ],
)
def test_it_has_accesses_of_16_bytes(entries, kernel, accesses):
    found = re.findall(r"\b(ld|st)\.global(?:\.nc)?\.(?:v4\.\w32|v2\.\w64)", entries[kernel])
    assert set(found) == set(accesses.split())


@pytest.mark.parametrize("kernel", ["copy_2", "copy_3", "copy_4", "box_sum"])
def test_the_fast_loop_over_several_axes_has_no_wide_arithmetic(entries, kernel):
    loops = re.findall(r"(?=(\$L__BB\w+):(.*?)bra(?:\.uni)?\s+\1;)", entries[kernel], re.DOTALL)
    copying = [body for _, body in loops if "ld.global" in body and "st.global" in body]
    # Comparing 64 bits would be a test for null, or a bounds check that was not narrowed.
    slow = r"\b(div|rem)\.|\b(mul\.lo|mad\.lo|setp\.\w+)\.\w64"
    assert any(not re.search(slow, body) for body in copying)
