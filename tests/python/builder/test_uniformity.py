"""Block-wide operations under branches that can differ between threads."""

import re
import warnings

import pytest

import ferrokern as fk
from support.kernels import KERNELS

BARRIERS = KERNELS / "divergent_barriers.rs"
TILES = KERNELS / "divergent_tiles.rs"


def marked(path, comment):
    """The line of each operation with this comment, and that of the branch that is to blame."""
    pairs, branch = [], None
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.endswith("// diverges"):
            branch = number + 1
        if line.endswith(f"// {comment}"):
            pairs.append((number, branch))
    assert pairs
    return pairs


def named(path, text):
    """The same, as the messages in `text` have them."""
    place = rf"{re.escape(path.name)}:(\d+)"
    found = re.findall(rf"{place}: .* the branch at {place} ", text)
    return sorted((int(operation), int(branch)) for operation, branch in found)


@pytest.fixture(autouse=True)
def _generate_at_once(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "cpu")


@pytest.fixture(scope="module")
def refusal():
    """One message has all of a file's errors, so it also shows which operations are accepted."""
    with pytest.raises(fk.CompileError) as caught:
        fk.load(TILES)
    return str(caught.value)


def test_exactly_the_tile_operations_under_divergent_branches_are_refused(refusal):
    assert named(TILES, refusal) == marked(TILES, "refused")
    assert refusal.count("must reach this operation") == len(marked(TILES, "refused"))


def test_the_threads_must_agree_on_the_tile(refusal):
    lines = re.findall(r":(\d+): all threads of a block must use the same tile", refusal)
    assert sorted(map(int, lines)) == [line for line, _ in marked(TILES, "differs")]


def test_the_error_names_the_cause_and_the_cure(refusal):
    for cause in ["the thread's position", "an atomic", "a warp operation", "the heap"]:
        assert re.search(f"`divergent_values` the branch at .* depends on {cause}", refusal)
    assert "help: move the operation out of the `if`" in refusal


def test_a_debug_build_refuses_the_same_operations(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEBUG", "1")
    with pytest.raises(fk.CompileError) as caught:
        fk.load(TILES)
    assert named(TILES, str(caught.value)) == marked(TILES, "refused")


def test_a_barrier_that_may_hang_gets_a_warning_with_both_lines():
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", fk.SlowKernelWarning)
        fk.load(BARRIERS)
    assert {(it.category, it.filename) for it in caught} == {(RuntimeWarning, __file__)}
    text = "\n".join(str(it.message) for it in caught)
    assert named(BARRIERS, text) == marked(BARRIERS, "hangs")
    assert len(caught) == len(marked(BARRIERS, "hangs"))
    assert re.search("`guarded` may hang: .* the thread's position, .* a neutral value", text)


def test_the_report_lists_it(capsys):
    with warnings.catch_warnings(action="ignore"):
        kernels = fk.load(BARRIERS)
    kernels.early_returns.report()
    assert "may hang" not in capsys.readouterr().out
    kernels.guarded.report()
    operation, _ = marked(BARRIERS, "hangs")[0]
    assert f"Barriers that may hang\n  {BARRIERS.name}:{operation} " in capsys.readouterr().out
