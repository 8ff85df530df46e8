"""The data races that `assert_race_free` finds by recording accesses, and those it must not."""

import re

import numpy as np
import pytest

import ferrokern as fk
from ferrokern.testing import assert_race_free
from support.kernels import KERNELS, line_of

SOURCE = KERNELS / "data_races.rs"

NO_FENCE, BLOCK_FENCE, DEVICE_FENCE, ACQ_REL = range(4)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


def words(count=1024):
    return np.zeros(count, np.uint32)


def report_of(kernel, *arguments, grid=1, **launch):
    with pytest.raises(AssertionError) as caught:
        assert_race_free(kernel, *arguments, grid=grid, **launch)
    return str(caught.value)


def assert_names(report, memory, *marks):
    """The report is about `memory`, and names exactly the lines with these comments."""
    assert f"has a race on {memory}" in report
    lines = [line_of(SOURCE, f"// {mark}\n") for mark in marks]
    assert sorted(re.findall(r" at (\S+:\d+):\d+\n", report)) == sorted(lines), report


class TestGlobalMemory:
    def test_the_whole_report(self, kernels):
        line = line_of(SOURCE, "// increment")
        assert report_of(kernels.increment, words(), block=(1, 2)) == (
            "kernel `increment` has a race on `p`, at byte 12 (item 3):\n"
            f"  block (0, 0, 0), thread (0, 0, 0) writes it at {line}:14\n"
            f"  block (0, 0, 0), thread (0, 1, 0) reads it at {line}:14\n"
            "No barrier comes between the two."
        )

    def test_between_blocks(self, kernels):
        assert_race_free(kernels.increment, words(), grid=1, block=1)
        report = report_of(kernels.increment, words(), grid=(1, 1, 2), block=1)
        assert_names(report, "`p`", "increment", "increment")
        assert re.findall(r"block (\(.*?\))", report) == ["(0, 0, 0)", "(0, 0, 1)"]
        assert "different blocks" in report

    def test_an_ordinary_launch_is_not_checked(self, kernels):
        counts = words()
        kernels.increment(counts, grid=2, block=3, device="sim")
        assert counts[3] == 6

    @pytest.mark.parametrize(
        ("case", "mark"),
        list(
            enumerate(
                [
                    "same value",
                    "overwrites",
                    "not needed",
                    "loop of stores",
                    "first twin",
                    "second twin",
                    "volatile",
                ]
            )
        ),
    )
    def test_the_optimiser_hides_nothing(self, kernels, case, mark):
        report = report_of(kernels.optimisable, case, words(), block=2)
        assert_names(report, "`p`, at byte 0", mark, "second thread")

    @pytest.mark.parametrize(
        ("case", "mark"),
        list(
            enumerate(
                [
                    "copy to",
                    "copy from",
                    "fill",
                    "three bytes",
                    "unaligned",
                    "compare",
                    "sort",
                    "not inlined",
                ]
            )
        ),
    )
    def test_copies_and_calls_are_exact_to_the_byte(self, kernels, case, mark):
        data = np.zeros(128, np.uint8)
        assert_race_free(kernels.copies, case, 42, data, grid=1, block=2)
        report = report_of(kernels.copies, case, 41, data, block=2)
        assert_names(report, "`bytes`, at byte 41", mark, "one byte")

    def test_threads_may_share_a_word(self, kernels):
        assert_race_free(kernels.own_bytes, np.zeros(105, np.uint8), grid=3, block=35)

    @pytest.mark.parametrize("writer", [0, 31, 40, 95])
    def test_one_unordered_reader_among_many(self, kernels, writer):
        in_warp, in_block = 0, 1
        assert_race_free(kernels.read_by_all, in_warp, writer % 32, words(), grid=1, block=32)
        assert_race_free(kernels.read_by_all, in_block, writer, words(), grid=1, block=96)
        for wait, grid, block in (in_warp, 1, 96), (in_block, 2, 48):
            report = report_of(kernels.read_by_all, wait, writer, words(), grid=grid, block=block)
            assert_names(report, "`p`", "all read", "one writes")

    def test_a_static(self, kernels):
        report = report_of(kernels.global_static, block=2)
        memory = "the static `global_static::COUNTS`, at byte 8"
        assert_names(report, memory, "global static", "global static")

    def test_the_heap_may_be_reused(self, kernels):
        assert_race_free(kernels.heap, words(100), grid=2, block=40)


@pytest.mark.parametrize(
    ("is_dynamic", "memory"),
    [(False, "the shared static `rotate::RING`"), (True, "dynamic shared memory")],
)
class TestSharedMemory:
    @pytest.mark.parametrize("live", [64, 33, 1])
    def test_barriers_exits_and_the_next_block(self, kernels, is_dynamic, memory, live):
        launch = {"grid": 3, "block": 64, "shared_bytes": 256}
        assert_race_free(kernels.rotate, 0b11, is_dynamic, live, words(), **launch)

    @pytest.mark.parametrize("barriers", [0b01, 0b10])
    def test_either_barrier_is_missed(self, kernels, is_dynamic, memory, barriers):
        launch = {"block": 64, "shared_bytes": 256}
        report = report_of(kernels.rotate, barriers, is_dynamic, 64, words(), **launch)
        assert_names(report, f"{memory}, at byte ", "fill the ring", "read the ring")
        writer = re.search(r"thread \((\d+), 0, 0\) writes", report)[1]
        assert f"at byte {4 * int(writer)}:" in report


class TestWarps:
    @pytest.mark.parametrize(
        ("operation", "flip", "block"),
        [(0, 31, 64), (0, 1, 34), (1, 16, 64), (2, 5, 64), (3, 15, 64)],
    )
    def test_an_operation_orders_its_lanes(self, kernels, operation, flip, block):
        assert_race_free(kernels.swap_in_warp, operation, flip, words(), grid=2, block=block)

    @pytest.mark.parametrize(("operation", "flip"), [(0, 32), (1, 32), (3, 16), (4, 1)])
    def test_it_orders_no_others(self, kernels, operation, flip):
        report = report_of(kernels.swap_in_warp, operation, flip, words(), block=64)
        assert_names(report, "the shared static", "write a lane", "read a lane")


class TestAtomics:
    WRITES = ("atomic add", "atomic maximum", "atomic float", "atomic store")
    READS = ("atomic load", "failed exchange")

    @pytest.mark.parametrize(("operation", "mark"), list(enumerate(WRITES + READS)))
    def test_with_a_plain_access(self, kernels, operation, mark):
        report = report_of(kernels.mixed, True, operation, words(), block=3)
        assert_names(report, "`p`", "plain write", mark)
        assert "atomically" in report
        if mark in self.READS:
            assert_race_free(kernels.mixed, False, operation, words(), grid=1, block=3)
        else:
            report = report_of(kernels.mixed, False, operation, words(), block=3)
            assert_names(report, "`p`", "plain read", mark)

    @pytest.mark.parametrize("fences", [(DEVICE_FENCE, DEVICE_FENCE), (ACQ_REL, NO_FENCE)])
    def test_the_last_block_may_read_all_parts(self, kernels, device, fences):
        parts, done = words(), words(1)
        assert_race_free(kernels.last_block_done, *fences, parts, done, grid=9, block=40)
        kernels.last_block_done(*fences, parts, done, grid=9, block=40, device=device)
        assert done[0] == 360

    @pytest.mark.parametrize("weak", [NO_FENCE, BLOCK_FENCE])
    def test_it_needs_both_fences(self, kernels, weak):
        for fences in (weak, DEVICE_FENCE), (DEVICE_FENCE, weak):
            report = report_of(kernels.last_block_done, *fences, words(), words(), grid=3, block=40)
            assert_names(report, "`parts`", "write a part", "read a part")

    def test_so_does_a_total_that_atomics_have_made(self, kernels):
        kernel, launch = kernels.last_block_reads_total, {"grid": 5, "block": 1}
        assert_race_free(kernel, DEVICE_FENCE, words(), words(), **launch)
        report = report_of(kernel, NO_FENCE, words(), words(), **launch)
        assert_names(report, "`total`", "add to the total", "read the total")

    @pytest.mark.parametrize(("fence", "grid"), [(BLOCK_FENCE, 1), (DEVICE_FENCE, 2)])
    def test_a_fence_releases_only_what_came_before(self, kernels, fence, grid):
        launch = {"grid": grid, "block": 2}
        assert_race_free(kernels.broadcast, fence, False, words(1), words(), **launch)
        report = report_of(kernels.broadcast, fence, True, words(1), words(), **launch)
        assert_names(report, "`values`", "late message", "receive")

    def test_a_lock(self, kernels):
        assert_race_free(kernels.locked, True, words(1), words(1), grid=20, block=50)
        report = report_of(kernels.locked, False, words(1), words(1), block=2)
        assert_names(report, "`count`", "under the lock", "under the lock")


def test_an_asynchronous_copy_writes_until_its_wait(kernels):
    launch = {"grid": 2, "block": 64, "shared_bytes": 256}
    assert_race_free(kernels.copy_async, True, words(), words(), **launch)
    report = report_of(kernels.copy_async, False, words(), words(), **launch)
    assert_names(report, "dynamic shared memory", "late wait", "read the copy")


def test_a_race_in_a_dependency_of_a_crate_is_reported_at_its_call(tmp_path):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2024"\n[dependencies]\n'
    files = {
        "app/Cargo.toml": package.format("app")
        + 'ferrokern-std = "0.1"\ncounting = { path = "../counting" }',
        "app/src/lib.rs": "#[ferrokern_std::kernel]\n"
        "pub unsafe fn count(p: *mut u32) {\n    counting::bump(p);\n}",
        "counting/Cargo.toml": package.format("counting"),
        "counting/build.rs": "fn main() {}",
        "counting/src/lib.rs": "#![no_std]\n"
        "#[inline(never)]\npub unsafe fn bump(p: *mut u32) { unsafe { *p += 1 } }",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    report = report_of(fk.load(tmp_path / "app").count, words(), block=2)
    assert report.count(" at src/lib.rs:3:5\n") == 2, report
