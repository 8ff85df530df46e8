"""The launch of a kernel on tiles, seen through a mock of the driver."""

import pytest

from support.kernels import KERNELS


@pytest.mark.parametrize(
    ("shared_kib", "outcome"),
    [
        (64, "returned None"),
        (48, "its tiles need 57120 bytes of shared memory, but on cuda:0 a block can have at most"),
    ],
)
def test_tiles_must_fit_the_cards_shared_memory(simulate, shared_kib, outcome):
    (line,) = simulate(
        f"""
        kernel = fk.load({str(KERNELS / "tiles.rs")!r}).last_rows
        report(lambda: kernel(fk.empty((71, 204), "f4"), fk.empty((3, 204), "f4")))
        """,
        SHARED_KIB=shared_kib,
        FERROKERN_DEVICE="cuda",
    )
    assert outcome in line
