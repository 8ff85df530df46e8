"""Which call raises a panic on a GPU, seen with a mock driver whose kernels panic on request."""

import textwrap

import pytest

from support.kernels import SAXPY

PRELUDE = f"""
import threading, time

saxpy, x = fk.load({str(SAXPY)!r}).saxpy, fk.empty(3, "f4")

def new():
    return fk.empty(3, "f4")

class Foreign:
    def __init__(self, stream=None):
        self.memory = (ctypes.c_float * 3)()
        self.__cuda_array_interface__ = dict(
            shape=(3,), typestr="<f4", data=(ctypes.addressof(self.memory), False), version=3,
            stream=stream and stream.handle,
        )

def good(out):
    saxpy(2.0, x, x, out)
    return out

def bad(out, line=1):
    driver().panic_in(6, line)
    return good(out)

def foreign_wait():
    driver().wait_for_kernels(ctypes.c_long(-1))

def outcome(call):
    try:
        call()
    except fk.KernelPanic as panic:
        assert type(panic) is fk.KernelPanic
        return panic.line
    return 0

def show(*calls):
    print(*map(outcome, calls))

def in_thread(call):
    thread = threading.Thread(target=call)
    thread.start()
    return thread
"""

NOTHING_MORE = """
time.sleep(0.15)
fk.synchronize()
assert number("timeouts") == 0
"""


@pytest.fixture
def run(simulate):
    return lambda code, **env: simulate(PRELUDE + textwrap.dedent(code) + NOTHING_MORE, **env)


class TestOurWaits:
    def test_the_report(self, run):
        (line,) = run("bad(new(), 12); report(fk.synchronize)")
        assert line.startswith("KernelPanic kernel `saxpy` panicked at mock.rs:12")
        assert line.endswith(": 7 of 3, {}")

    def test_a_read_raises_only_for_what_it_depends_on(self, run):
        lines = run("""
            first, second = fk.Stream(), fk.Stream()
            with first:
                earlier = good(new())
                broken = bad(new())
            with second:
                show(good(new()).numpy, earlier.numpy, second.synchronize)
                show(broken.numpy, broken.numpy)
            with first:
                broken = bad(new(), 2)
            with second:
                derived = (broken + 1)[1:] * 2
            show(new().numpy, derived.numpy)
            with first:
                broken = bad(new(), 3)
            with second:
                broken + 1
            show(second.synchronize)
            with first:
                bad(new(), 4)
            second.wait_for(first)
            show(second.synchronize, first.synchronize)
            assert number("holds") == 0
        """)
        assert lines == ["0 0 0", "1 0", "0 2", "3", "4 0"]

    @pytest.mark.parametrize(
        ("stream", "out", "wait"),
        [
            ("fk.Stream()", "new()", "stream.synchronize"),
            ("fk.Stream()", "Foreign(stream)", "stream.synchronize"),
            ("shared", "new()", "out.numpy"),
        ],
    )
    def test_each_thread_gets_its_own(self, run, stream, out, wait):
        lines = run(f"""
            shared, counts = fk.Stream(), {{}}

            def work(launch):
                with {stream} as stream:
                    outs = (launch({out}) for stream in [stream] * 300)
                    counts[launch] = sum(outcome({wait}) for out in outs)

            for thread in [in_thread(lambda: work(bad)), in_thread(lambda: work(good))]:
                thread.join()
            print(counts[bad], counts[good])
        """)
        assert lines == ["300 0"]

    def test_another_threads_is_raised_if_that_thread_does_not_wait(self, run):
        lines = run("""
            in_thread(lambda: bad(new())).join()
            show(new().numpy, fk.synchronize)
        """)
        assert lines == ["0 1"]

    def test_short_lived_streams_do_not_use_up_pinned_memory(self, run):
        lines = run("""
            out = new()
            for round in range(2):
                before = number("allocations")
                for _ in range(200):
                    with fk.Stream():
                        good(out)
            print(number("allocations") - before)
        """)
        assert lines == ["0"]


class TestAnotherLibrarysWait:
    @pytest.mark.parametrize(
        "launch",
        [
            "bad(Foreign())",
            "out = new(); out.__cuda_array_interface__; bad(out)",
            "bad(new()).__cuda_array_interface__",
            "fk.add(bad(new()), 1, out=Foreign())",
            "[bad(Foreign(), line) for line in range(1, 102)]",
        ],
        ids=["foreign", "exported", "exported later", "derived", "many"],
    )
    def test_it_raises_once(self, run, launch):
        lines = run(f"""
            def launch_and_wait():
                {launch}
                foreign_wait()

            show(launch_and_wait)
            in_thread(lambda: show(launch_and_wait)).join()
        """)
        assert lines == ["1", "1"]

    def test_a_panic_in_our_own_arrays_neither_interrupts_nor_hides_one_that_does(self, run):
        lines = run("""
            broken = bad(new(), 1)
            good(Foreign())
            show(lambda: time.sleep(0.2), lambda: (bad(Foreign(), 2), foreign_wait()), broken.numpy)
        """)
        assert lines == ["0 2 1"]

    def test_our_own_wait_comes_first(self, run):
        lines = run("""
            for _ in range(20):
                bad(Foreign())
                show(fk.synchronize)
        """)
        assert lines == ["1"] * 20

    @pytest.mark.parametrize("wait", ["foreign_wait", "fk.synchronize"])
    @pytest.mark.parametrize(
        "elsewhere",
        ["_thread.start_new_thread(launch, ())", "pool.submit(launch)"],
        ids=["as autograd", "a pool"],
    )
    def test_a_workers_panic_goes_to_the_thread_that_uses_its_stream(self, run, elsewhere, wait):
        lines = run(f"""
            import _thread
            from concurrent.futures import ThreadPoolExecutor

            pool, launched = ThreadPoolExecutor(1), threading.Event()

            def launch():
                bad(Foreign())
                launched.set()

            def step():
                good(Foreign())
                {elsewhere}
                launched.wait()
                {wait}()

            in_thread(lambda: show(step)).join()
            print(pool.submit(int, "5").result(timeout=10))
        """)
        assert lines == ["1", "5"]

    def test_between_a_notebooks_cells_it_is_printed(self, run):
        lines = run("""
            import io, sys, types

            sys.modules["IPython"] = types.SimpleNamespace(get_ipython=object)
            sys.stderr = io.StringIO()
            show(lambda: (bad(Foreign()), foreign_wait(), time.sleep(0.2)))
            print(sys.stderr.getvalue().split(" panicked")[0])
        """)
        assert lines == ["0", "ferrokern.KernelPanic: kernel `saxpy`"]


class TestGraphs:
    @pytest.mark.parametrize(
        ("out", "wait"), [("new()", "out.numpy"), ("Foreign()", "foreign_wait")]
    )
    def test_a_panic_goes_to_the_thread_that_replays(self, run, out, wait):
        lines = run(f"""
            out = {out}
            with fk.Graph() as graph:
                bad(out)

            def replay():
                with fk.Stream():
                    graph.replay()
                {wait}()

            for _ in range(2):
                in_thread(lambda: show(replay)).join()
        """)
        assert lines == ["1", "1"]

    @pytest.mark.parametrize(
        ("out", "wait"), [("new()", "fk.synchronize"), ("Foreign(stream)", "foreign_wait")]
    )
    def test_any_later_replay_of_another_librarys_graph(self, run, out, wait):
        lines = run(f"""
            with fk.Stream() as stream:
                out = {out}
                fk.synchronize()
                os.environ["CAPTURING"] = "1"
                bad(out)
                del os.environ["CAPTURING"]
            for _ in range(2):
                show(fk.synchronize, lambda: (driver().replay_may_panic(0), {wait}()))
        """)
        assert lines == ["0 1", "0 1"]


@pytest.mark.parametrize("out", ["new()", "Foreign()"])
def test_a_panic_that_nothing_has_raised_fails_the_process(simulate, out):
    message = r"(?s)status 1\n.*no call has raised this panic: kernel `saxpy` panicked at mock.rs:9"
    with pytest.raises(AssertionError, match=message):
        simulate(PRELUDE + f"bad({out}, 9)")


def test_a_fault_names_a_kernel_that_cannot_panic(simulate):
    (line,) = simulate(
        """
        source = "#[ferrokern_std::kernel] pub unsafe fn poke(p: *mut u8) { unsafe { *p = 1 } }"
        fk.load(source=source).poke(None, grid=1, block=1)
        os.environ["cuCtxSynchronize"] = "700"
        report(fk.synchronize)
        del os.environ["cuCtxSynchronize"]
        """
    )
    assert "The kernels that were launched last: `poke`" in line
