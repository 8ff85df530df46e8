"""The benchmark's rows for the Array API standard run, and their checks can fail."""

from dataclasses import replace

import pytest
import torch

import ferrokern as fk
from benches.arrays import ArrayRow, FirstArrayCall, array_rows
from support.bench import measure

ROWS = {row.id: row for row in array_rows(quick=True)}
COMPARISONS = [name for name, row in ROWS.items() if isinstance(row, ArrayRow)]


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_right_result_passes_and_one_wrong_element_fails(name):
    torch.manual_seed(0)
    row = ROWS[name]
    result = measure(row, "PyTorch", "NumPy")
    assert (result.check, result.notes, list(result.peers)) == ("ok", [], ["PyTorch", "NumPy"])

    def spoiled(module, *operands):
        found = row.function(module, *operands)
        if module is fk:
            first = found.reshape(-1)[:1]
            first[...] = first + abs(first) * 1e-4 + 1e-3 if found.dtype.kind in "fc" else ~first
        return found

    assert measure(replace(row, function=spoiled), "PyTorch").notes == ["1 elements are wrong"]


def test_a_first_call_is_checked():
    assert measure(ROWS["first-sort"], "NumPy").check == "ok"
    # This overflows in float32, and not in the reference.
    assert FirstArrayCall("first-exp", "exp", 100).run("cpu")[1] is False
