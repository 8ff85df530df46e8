"""Tuning, against a mock of the driver in which each kernel takes as long as a test says."""

import json
import os
import pickle
import shutil
import textwrap
from pathlib import Path

import pytest

import ferrokern as fk
from ferrokern._cli import main
from support.driver import PRELUDE, UNSET
from support.mock_timing import LOOK_INSIDE
from support.process import run_python
from support.tuning import TUNED, cache_without_results

STORED = Path(__file__).parents[1] / "stored" / "format_1_tuning.json"

HELPERS = f"""
import pickle, threading, time, warnings

TUNED = {str(TUNED)!r}
module = fk.load(TUNED)
# The microseconds of each candidate, by the last part of its symbol.
times = {{"64": 30, "128": 10, "256": 20, "160": 5, "8": 9, "16": 7}}
log = []

def usual_time(symbol, parameters, can_print):
    log.append(symbol)
    return times.get(symbol.split("_")[-1], 1000)

time_kernels(usual_time)

def show(call):
    '''Prints whether any candidate was timed, and which one then ran.'''
    log.clear()
    call()
    own = [symbol for symbol in log if symbol.split("_")[0] in module.__all__]
    print("timed" if len(own) > 1 else "known", *own[-1:])

def bump(shape=100, dtype="f4", module=module, **keywords):
    module.bump(fk.empty(shape, dtype), fk.empty(1, "u4"), **{{"STEP": 1}} | keywords)

def mirror():
    module.mirror(fk.empty((64, 128), "f4"), fk.empty((64, 128), "f4"))

def noisy(twice=False, bias=None, limit=9, **keywords):
    module.noisy(limit, twice, bias, fk.empty(1, "u4"), **keywords)
"""


@pytest.fixture(scope="module", autouse=True)
def _compile_once():
    assert fk.load(TUNED).__native__.split_ptx


@pytest.fixture
def cache(tmp_path):
    return cache_without_results(tmp_path)


@pytest.fixture
def run(simulate, cache):
    def run(code, **env):
        env = {"FERROKERN_CACHE_DIR": cache, "FERROKERN_DEVICE": "cuda"} | env
        return simulate(HELPERS + textwrap.dedent(code), **env)

    return run


def test_the_first_call_of_each_class_is_timed(run):
    lines = run("""
        for shape in 100, 128, 65, 129:
            show(lambda: bump(shape))
        times["256"] = 1
        show(lambda: bump(dtype="f8"))
        show(lambda: bump(STEP=2, device="cuda:0"))
        show(lambda: bump(THREADS=64))
        show(lambda: bump(5000, block=64))
        counters = "launches", "questions", "loads", "look_ups", "allocations"
        before = [number(name) for name in counters]
        bump()
        print(*(number(name) - count for name, count in zip(counters, before)))
        print(fk.tuning.results(module.bump)[0])
        print(*(result.constants for result in fk.tuning.results(module)))
    """)
    assert lines == [
        *("timed bump_f32_1_128", "known bump_f32_1_128", "known bump_f32_1_128"),
        *("timed bump_f32_1_128", "timed bump_f64_1_256", "timed bump_f32_2_256"),
        *("known bump_f32_1_64", "timed bump_f32_1_64", "1 0 0 0 0"),
        "bump(T=f32, STEP=1, values=128, count=1) on Stand-in (sm_90, 132 SMs): THREADS=128",
        *("  THREADS=128: 10.0 us", "  THREADS=256: 20.0 us", "  THREADS=64: 30.0 us"),
        " ".join(str({"THREADS": threads}) for threads in (128, 128, 64, 256, 256)),
    ]


def test_layouts_flags_and_given_constants_make_classes(run):
    lines = run("""
        bias = fk.empty((8, 8), "u4")
        for keywords in {}, {"limit": 7}, {"twice": True, "A": 1, "grid": 3}:
            noisy(**keywords)
        for view in bias[:5].T, bias[:, 1:], bias[:, ::2]:
            noisy(bias=view)
        print(*(result.call for result in fk.tuning.results(module)), sep="\\n")
        print(*fk.tuning.results(module)[0].seconds, sep="; ")
    """)
    assert lines == [
        "A=1, twice=true, bias=None, out=1, grid=4x1x1",
        "twice=false, bias=8x4 strided, out=1",
        "twice=false, bias=8x8 transposed, out=1",
        "twice=false, bias=8x8 unaligned, out=1",
        "twice=false, bias=None, out=1",
        "A=1, B=0; A=1, B=1",
    ]


def test_each_trial_writes_fresh_copies_with_the_same_alignment(run):
    lines = run("""
        values, count = fk.empty(100, "f4")[3:], fk.empty(1, "u4")
        seen = []
        def note(symbol, parameters, can_print):
            is_own = symbol.startswith("bump")
            seen.append((parameters[0][0], parameters[1][0]) if is_own else "copy")
            return 1
        time_kernels(note)
        used = fk.memory_info().used
        module.bump(values, count, STEP=1)
        *trials, real = seen
        (scratch,) = set(trials[2::3])
        print(real == (values._address, count._address), set(scratch) & set(real))
        print(scratch[0] % 256, set(trials[0::3] + trials[1::3]), fk.memory_info().used - used)
    """)
    assert lines == ["True set()", "12 {'copy'} 0"]


def test_a_clock_that_changes_does_not_decide(run):
    lines = run("""
        times.update({"64": 100, "128": 103, "256": 106})
        def with_clock(slowdown):
            def timed(symbol, *rest):
                return usual_time(symbol, *rest) * slowdown(sum("bump" in it for it in log))
            time_kernels(timed)
        with_clock(lambda run: 5 if run < 3 else 1)
        show(bump)
        with_clock(lambda run: 1 + 3 * 0.998**run)
        show(lambda: bump(1000))
        with_clock(lambda run: 50 if run % 7 == 0 else 1)
        show(lambda: bump(10000))
    """)
    assert lines == ["timed bump_f32_1_64"] * 3


def test_candidates_that_do_not_fit_are_skipped(run):
    lines = run(
        """
        show(mirror)
        (result,) = fk.tuning.results(module)
        print(*result.seconds, *result.skipped.values(), sep="\\n")
        report(lambda: module.roomy(fk.empty(1, "u8")))
        report(lambda: bump(grid=0))
        os.environ["cuModuleLoadDataEx"] = "218"
        report(lambda: bump(dtype="f8"))
        print(module.mirror.registers)
        """,
        SHARED_KIB=32,
    )
    assert lines[:3] == ["timed mirror_16", "ROWS=16", "ROWS=8"]
    assert "bytes of shared memory, but on cuda:0 a block can have at most 32768" in lines[3]
    assert "bytes of shared memory, but no GPU has" in lines[4]
    assert lines[5].startswith("ValueError kernel `roomy`: no candidate fits on cuda:0:   KIB=300")
    assert "KIB=40: `shared_bytes` is 40960, but on cuda:0 it can be at most 32768" in lines[5]
    assert lines[6].startswith("ValueError kernel `bump`: `grid` is (0, 1, 1), but")
    assert lines[7].startswith("CudaError")
    assert lines[8] == "37"


def test_trials_neither_print_nor_raise(run):
    lines = run("""
        printers, culprits = [], {"noisy_3_0", "noisy_1_0"}
        def misbehave(symbol, parameters, can_print):
            printers.extend([symbol] * can_print)
            if symbol in culprits:
                driver().panic_in(4, 9)
            return {"noisy_1_0": 1, "noisy_3_1": 2}.get(symbol, 3)
        time_kernels(misbehave)
        noisy()
        report(fk.synchronize)
        print(printers, fk.tuning.results(module)[0].skipped["A=1, B=0"])

        culprits |= {"noisy_3_1", "noisy_1_1"}
        noisy(twice=True)
        report(fk.synchronize)
        print(len(fk.tuning.results(module)))
        culprits.clear()
        noisy(twice=True)
        print(printers[1:], len(fk.tuning.results(module)))
    """)
    assert lines[0] == "returned None"
    assert lines[1].startswith("['noisy_3_1'] kernel `noisy` panicked at mock.rs:9")
    assert lines[2].startswith("KernelPanic kernel `noisy` panicked at mock.rs:9")
    assert lines[3:] == ["1", "['noisy_3_0', 'noisy_1_0'] 2"]


def test_an_untimed_call_takes_the_result_or_else_the_first_that_fits(run):
    lines = run(
        """
        def captured():
            os.environ["CAPTURING"] = "1"
            show(mirror)
            del os.environ["CAPTURING"]
        def recorded():
            with fk.Graph():
                show(mirror)
        def reported():
            import contextlib, io
            with contextlib.redirect_stdout(io.StringIO()) as text:
                module.mirror.report(fk.empty((64, 128), "f4"), fk.empty((64, 128), "f4"))
            print(text.getvalue().split("ROWS=")[1].split()[0].strip(":,"))
        with fk.Stream():
            captured(), recorded(), reported(), show(mirror), captured(), reported()

        module = fk.load(TUNED)
        os.environ["FERROKERN_TUNE"] = "0"
        show(mirror), show(lambda: bump(module=module))
        os.environ["FERROKERN_TUNE"] = "off"
        report(lambda: bump(dtype="f8"))
        """,
        SHARED_KIB=64,
    )
    assert lines == [
        *("known mirror_8", "known", "8", "timed mirror_16", "known mirror_16", "16"),
        *("known mirror_16", "known bump_f32_1_64"),
        "ValueError FERROKERN_TUNE must be 0 or 1, not `off`",
    ]


def test_what_cannot_be_copied_is_not_timed_and_warns_once(run):
    lines = run(
        """
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, category, *_: print(category.__name__, message)
        for _ in range(2):
            show(lambda: bump(200_000))
        show(lambda: module.indirect({"address": 0}, grid=1, block=1))
        show(lambda: module.counted(fk.empty(1, "u4")))
        print(fk.tuning.results(module))
        """,
        FERROKERN_MEMORY_LIMIT=1 << 20,
    )
    assert lines[0].startswith(
        "SlowKernelWarning the kernel `bump` may be slow: it runs with THREA"
    )
    assert "its scratch copies do not fit (out of memory on cuda:0" in lines[0]
    assert lines[1:3] == ["known bump_f32_1_64"] * 2
    assert "because it may write through a pointer in a struct" in lines[3]
    assert "because it has a mutable static" in lines[5]
    assert [lines[4], *lines[6:]] == ["known indirect_1", "known counted_1", "[]"]


def test_large_scratch_copies_are_given_back(run):
    assert run("""
        values, count = fk.empty(20 << 20, "f4"), fk.empty(1, "u4")
        module.bump(values, count, STEP=1)
        print(len(fk.tuning.results(module)), fk.memory_info().cached)
    """) == ["1 0"]


def test_threads_share_one_search_and_ctrl_c_stops_one(run):
    lines = run("""
        launchers = set()
        def by_whom(symbol, *rest):
            if symbol == "bump_f32_1_64":
                launchers.add(threading.get_ident())
            return usual_time(symbol, *rest)
        time_kernels(by_whom)
        threads = [threading.Thread(target=bump) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(len(launchers), log[-1])

        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        driver().press_ctrl_c_in_next_kernel()
        try:
            bump(1000)
        except KeyboardInterrupt:
            print(len(fk.tuning.results(module)))
        time_kernels(usual_time)
        show(lambda: bump(1000))
    """)
    assert lines == ["1 bump_f32_1_128", "1", "timed bump_f32_1_128"]


def test_only_a_slow_search_shows_progress(mock_driver, cache):
    code = """
        def driver():
            return ctypes.CDLL("libcuda.so.1")
    """
    slow = """
        bump()
        pauses = [2.2]
        time_kernels(lambda *all: time.sleep(pauses.pop() if pauses else 0) or usual_time(*all))
        bump(1000)
    """
    code = PRELUDE + textwrap.dedent(code) + LOOK_INSIDE + HELPERS + textwrap.dedent(slow)
    env = UNSET | {"LD_LIBRARY_PATH": mock_driver, "FERROKERN_CACHE_DIR": cache}
    *_, progress, end = lines = run_python(code, **env).stderr.splitlines()
    subject = "ferrokern: tuning bump(T=f32, STEP=1, values=1024, count=1): "
    assert (progress, end) == (subject + "round 1, candidate 1 of 3", subject + "chose THREADS=128")
    assert not any("values=128," in line for line in lines)


class TestStore:
    def test_results_outlast_the_process_for_the_same_card(self, run):
        assert run("show(bump)") == ["timed bump_f32_1_128"]
        assert run("show(bump); print(number('loads'))") == ["known bump_f32_1_128", "1"]
        assert run("show(bump)", FERROKERN_ARCH="sm_80") == ["timed bump_f32_1_128"]

    def test_a_damaged_or_unwritable_cache_is_no_error(self, run, cache):
        lines = run(f"""
            from pathlib import Path
            import shutil
            again = lambda: show(lambda: bump(module=fk.load(TUNED)))
            folder = Path({str(cache)!r}, "tuning")
            again()
            (file,) = folder.glob("*/*")
            file.write_bytes(file.read_bytes().replace(b"THREADS=128", b"THREADS=256", 1))
            again(), again()
            shutil.rmtree(folder)
            folder.write_text("No folder can be made here.")
            again(), again()
            print(len(fk.tuning.results(module)))
        """)
        timed, known = "timed bump_f32_1_128", "known bump_f32_1_128"
        assert lines == [timed, timed, known, timed, known, "1"]

    def test_the_builds_that_were_loaded_longest_ago_make_room(self, run, cache):
        run("bump()")
        (own,) = (cache / "tuning").iterdir()
        others = [own.with_name(f"{number:x}") for number in range(1000)]
        for age, folder in enumerate([own, *others]):
            folder.mkdir(exist_ok=True)
            (folder / "result").touch()
            os.utime(folder, (age, age))
        # Loading makes the oldest the newest.
        assert run("show(bump)") == ["known bump_f32_1_128"]
        run("""
            source = "#[ferrokern_std::kernel(tune(N = [1, 2]))] pub fn idle<const N: u8>() {}"
            fk.load(source=source).idle(grid=1, block=1)
        """)
        assert [folder for folder in [own, *others] if not folder.exists()] == others[:2]
        assert len(list(own.parent.iterdir())) == 1000

    def test_of_two_processes_the_first_to_finish_decides(self, run, cache):
        run("times['256'] = 1; bump(); bump(1000)")
        (folder,) = (cache / "tuning").iterdir()
        theirs = folder.rename(cache / "theirs")
        lines = run(f"""
            def meanwhile(*launch):
                if os.path.exists({str(theirs)!r}):
                    os.rename({str(theirs)!r}, {str(folder)!r})
                return usual_time(*launch)
            time_kernels(meanwhile)
            show(bump), show(lambda: bump(10)), show(lambda: bump(1000))
        """)
        assert lines == ["timed bump_f32_1_256", "timed bump_f32_1_128", "known bump_f32_1_256"]
        assert len(list(folder.iterdir())) == 3


class TestExport:
    def test_results_travel_in_files_pickles_and_ptx(self, run, cache, tmp_path):
        file, ptx, pickled = (tmp_path / name for name in ("t.json", "t.ptx", "t.pickle"))
        run(f"bump(); fk.tuning.export(module, {str(file)!r})")
        shutil.rmtree(cache / "tuning")
        run(f"times['256'] = 1; bump(); fk.tuning.export(module, {str(file)!r})", ARCH=80)
        shutil.rmtree(cache / "tuning")
        results = json.loads(file.read_text())["results"]
        assert [result["choice"] for result in results] == ["THREADS=256", "THREADS=128"]

        shipped = fk.load(TUNED, tuning=file)
        assert main(["build", str(TUNED), "-o", str(ptx), "--tuning", str(file)]) == 0
        assert fk.tuning.results(fk.load(ptx)) == fk.tuning.results(shipped)
        pickled.write_bytes(pickle.dumps(shipped))
        lines = run(f"""
            times["64"] = 1
            show(bump)
            for shipped in (
                fk.load(TUNED, tuning={str(file)!r}),
                fk.load({str(ptx)!r}),
                fk.load({str(ptx)!r}, tuning={str(file)!r}),
                pickle.load(open({str(pickled)!r}, "rb")),
            ):
                show(lambda: bump(module=shipped))
            module = fk.load({str(ptx)!r})
            show(mirror)
        """)
        assert lines == ["timed bump_f32_1_64", *["known bump_f32_1_128"] * 4, "timed mirror_160"]

    def test_format_1_holds_until_the_kernel_is_edited(self, run, tmp_path):
        file = shutil.copy(STORED, tmp_path)
        source = STORED.with_suffix(".rs").read_text()
        same, edited = source.replace("\n", "\r\n"), source.replace("1.0", "2.0")
        lines = run(f"""
            warnings.showwarning = lambda message, *_: print(message)
            call = lambda module: show(lambda: module.bump(fk.empty(100, "f4")))
            call(fk.load(source={same!r}))
            call(fk.load(source={same!r}, tuning={file!r}))
            edited = fk.load(source={edited!r}, tuning={file!r})
            call(edited)
            fk.tuning.export(edited, {file!r})
            call(fk.load(source={edited!r}, tuning={file!r}))
        """)
        assert lines[:2] == ["timed bump_128", "known bump_64"]
        assert lines[2].startswith(f"the tuning results in {file} are not used, because")
        assert lines[3:] == ["timed bump_128", "known bump_128"]

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ('"ferrokern_tuning": 1', '"ferrokern_tuning": 2', "format 2, .* upgrade ferrokern"),
            ('"ferrokern_tuning"', '"name"', "missing field `ferrokern_tuning`"),
            ("[", "", "not a valid file of tuning results: .* line \\d+"),
        ],
    )
    def test_a_file_that_cannot_be_read_is_refused_and_kept(self, tmp_path, old, new, message):
        file, text = tmp_path / "t.json", STORED.read_text().replace(old, new)
        file.write_text(text)
        with pytest.raises(ValueError, match=rf"t\.json: .*{message}"):
            fk.load(TUNED, tuning=file)
        with pytest.raises(ValueError, match=rf"t\.json: .*{message}"):
            fk.tuning.export(fk.load(TUNED), file)
        assert file.read_text() == text

    def test_other_mistakes_name_their_cause(self, tmp_path):
        module, file = fk.load(TUNED), tmp_path / "t.json"
        with pytest.raises(FileNotFoundError, match=r"t\.json"):
            fk.load(TUNED, tuning=file)
        with pytest.raises(FileNotFoundError, match="nowhere"):
            fk.tuning.export(module, tmp_path / "nowhere" / "t.json")
        with pytest.raises(TypeError, match="takes a module"):
            fk.tuning.export(module.bump, file)
        fk.tuning.export(module, file)
        result = {"kernel": "bump", "card": "", "call": "", "choice": "THREADS=32"}
        contents = json.loads(file.read_text()) | {"results": [result]}
        file.write_text(json.dumps(contents), encoding="utf-8-sig")
        with pytest.raises(ValueError, match="no kernel `bump` with the candidate `THREADS=32`"):
            fk.load(TUNED, tuning=file)
