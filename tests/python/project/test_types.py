"""What a type checker makes of the public functions.

`make lint` has mypy check this file, and pytest runs it to see that those types are the real ones.
"""

from typing import TYPE_CHECKING, Any, assert_type

import numpy as np
from numpy.typing import ArrayLike, NDArray

import ferrokern as fk


def test_our_arrays_give_our_arrays() -> None:
    x = assert_type(fk.asarray([[1.0, 2.0], [3.0, 4.0]]), fk.Array)
    results = [
        assert_type(fk.asarray(np.ones(2, np.float32)), fk.Array),
        assert_type(fk.zeros((2, 2), fk.float32), fk.Array),
        assert_type(fk.empty(2, "int8"), fk.Array),
        assert_type(fk.ones_like(x), fk.Array),
        assert_type(fk.random.default_rng(0).normal(size=3), fk.Array),
        assert_type(fk.sin(x), fk.Array),
        assert_type(fk.add(x, 1), fk.Array),
        assert_type(fk.add([1, 2], x), fk.Array),
        assert_type(fk.where(x > 1, x, 0), fk.Array),
        assert_type(fk.matmul(x, x.T, precision="ieee"), fk.Array),
        assert_type(fk.sum(x, axis=0, dtype="float32"), fk.Array),
        assert_type(fk.argmax(x), fk.Array),
        assert_type(fk.std(x, correction=1), fk.Array),
        assert_type(fk.concat([x, x], axis=1), fk.Array),
        assert_type(fk.unique_counts(x).counts, fk.Array),
        assert_type(x[x == 1].mean(), fk.Array),
        *assert_type(fk.nonzero(x), tuple[fk.Array, ...]),
        *assert_type(fk.meshgrid(x[0], x[1]), list[fk.Array]),
    ]
    assert {type(result) for result in results} == {fk.Array}


def test_out_is_returned() -> None:
    out = np.zeros(2, np.float32)
    typed: NDArray[np.float32] = fk.add(fk.ones(2, "float32"), 1, out=out)
    assert typed is out


def test_a_structured_dtype_gives_structs() -> None:
    structs = assert_type(fk.zeros(2, [("mass", "f4")]), fk.StructArray)
    assert type(assert_type(fk.asarray(structs), fk.StructArray)) is fk.StructArray


def test_a_dtype_that_is_unknown_to_the_checker_can_give_either_kind() -> None:
    x, structs = fk.ones(2), fk.zeros(2, [("mass", "f4")])
    assert (fk.zeros(2, x.dtype) + 1).tolist() == [1, 1]
    again: fk.StructArray = fk.zeros(2, structs.dtype)
    assert type(again) is fk.StructArray


class OnlyDLPack:
    def __dlpack__(self, *, stream: int | None = None) -> object:
        raise NotImplementedError


if TYPE_CHECKING:

    def other_operands_are_taken(theirs: OnlyDLPack, anything: ArrayLike) -> None:
        assert_type(fk.sin(theirs), Any)
        assert_type(fk.sort(anything), Any)
        assert_type(fk.add(fk.ones(2), theirs), Any)
        assert_type(fk.from_dlpack(theirs), fk.Array)
        assert_type(fk.from_dlpack(np.ones(2)), fk.Array)

    def mistakes_are_found(x: fk.Array) -> None:
        """mypy fails on an `ignore` that it does not need, so each line must be an error."""
        fk.sin(None)  # type: ignore[call-overload]
        fk.add(x)  # type: ignore[call-overload]
        fk.sum(x, axis="rows")  # type: ignore[call-overload]
        fk.sort(x, reverse=True)  # type: ignore[call-overload]
        fk.matmul(x, x, precision="fast")  # type: ignore[call-overload]
        fk.zeros(2.5)  # type: ignore[call-overload]
        fk.sin(x).to_list()  # type: ignore[attr-defined]
        x + None  # type: ignore[operator]
