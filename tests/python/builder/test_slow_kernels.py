"""The warnings about kernels that will be slow."""

import warnings
from pathlib import Path

import pytest

import ferrokern as fk
from ferrokern._cli import main
from support.kernels import KERNELS, SAXPY, line_of

SLOW = KERNELS / "slow.rs"
EXAMPLES = Path(__file__).parents[3] / "examples"

EXPECTED = [
    ("// called", "`calls`", "`kernels::large`", "`#[inline(always)]`"),
    ("// pointed at", "`calls_a_pointer`", "function pointer", "generic parameter"),
    ("// indexed", "`most_common` with N=32", "array of 128 bytes in local", "`#[unroll]`"),
]


def warnings_of(*arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fk.load(*arguments, **keywords)
    assert {(it.category, it.filename) for it in caught} <= {(fk.SlowKernelWarning, __file__)}
    return [str(it.message) for it in caught]


def assert_expected(messages):
    """Each slow line is named once. A call that was asked for, recursion and printing are not."""
    assert len(messages) == len(EXPECTED), messages
    for message, (comment, *phrases) in zip(messages, EXPECTED, strict=True):
        assert message.startswith(f"{line_of(SLOW, comment)}: ")
        assert [phrase for phrase in phrases if phrase not in message] == [], message


@pytest.fixture(autouse=True)
def _generate_at_once(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "cpu")


def test_every_load_warns_although_only_the_first_compiles():
    assert_expected(warnings_of(SLOW))
    assert_expected(warnings_of(SLOW))


def test_the_documented_filter_covers_a_generic_kernel():
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", ".*`most_common`", fk.SlowKernelWarning)
        fk.load(SLOW)
    assert len(caught) == len(EXPECTED) - 1


def test_what_is_said_of_arrays():
    arrays = KERNELS / "slow_arrays.rs"
    messages = warnings_of(arrays)

    def at(comment):
        (message,) = [it for it in messages if it.startswith(f"{line_of(arrays, comment)}: ")]
        return message

    assert "`Constant<T>`" in at("// parameter")
    assert "`Constant<T>`" not in at("// changed") + at("// shape")
    assert "32 bytes of arrays" in at("// sorted")
    assert f"here and at {line_of(arrays, '// first loop')}." in at("// second loop")
    assert len(messages) == 5, messages


def test_the_category_can_be_made_an_error():
    with warnings.catch_warnings(action="error", category=fk.SlowKernelWarning):
        fk.load(SAXPY)
        with pytest.raises(fk.SlowKernelWarning, match=r"slow\.rs"):
            fk.load(SLOW)


def test_ferrokern_build_prints_them_and_the_file_keeps_them(tmp_path, capsys):
    file = tmp_path / "slow.ptx"
    assert main(["build", str(SLOW), "-o", str(file)]) == 0
    lines = capsys.readouterr().err.splitlines()
    assert_expected([line.removeprefix("ferrokern build: warning: ") for line in lines])
    assert_expected(warnings_of(file))


@pytest.mark.parametrize(
    "path",
    [*sorted(EXAMPLES.glob("*.rs")), *sorted(EXAMPLES.glob("ladder/*.rs"))],
    ids=lambda it: it.name,
)
def test_no_example_is_slow(path):
    assert warnings_of(path) == []


class TestOnAGpu:
    LAUNCH = f"""
        import warnings
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, category, *_: print(category.__name__, message)
        module, x = fk.load({str(SLOW)!r}), fk.zeros(8, "uint32")
        for _ in range(2):
            print("launching")
            module.most_common(x, fk.zeros(8, "uint32"), N=32)
            module.asks_for_a_call(x)
        """

    def test_what_is_generated_late_warns_at_its_first_launch(self, simulate):
        # The kernel's own array, the frame of a call and a spill of 24 bytes give no more.
        first, warning, second = simulate(self.LAUNCH, LOCAL_BYTES=152, FERROKERN_DEVICE="cuda")
        assert first == second == "launching"
        assert warning.startswith(f"SlowKernelWarning {line_of(SLOW, '// indexed')}: ")
        assert "`most_common` with N=32" in warning

    def test_an_array_that_the_driver_has_moved_to_registers_gives_none(self, simulate):
        assert simulate(self.LAUNCH, LOCAL_BYTES=0, FERROKERN_DEVICE="cuda") == ["launching"] * 2

    def test_spills_warn_at_the_first_launch(self, simulate):
        _, _, spill, last = simulate(self.LAUNCH, LOCAL_BYTES=200, FERROKERN_DEVICE="cuda")
        assert spill.startswith("SlowKernelWarning the kernel `most_common` with N=32")
        assert "its 37 registers, and spills 72 bytes" in spill
        assert last == "launching"

    def test_a_launch_does_not_repeat_the_load(self, simulate):
        code = self.LAUNCH.replace("module, x =", f"fk.load({str(SLOW)!r}).calls.ptx; module, x =")
        *at_load, first, second = simulate(code, LOCAL_BYTES=128, FERROKERN_DEVICE="cuda")
        assert_expected([line.removeprefix("SlowKernelWarning ") for line in at_load])
        assert first == second == "launching"
