"""Each instance of a kernel has its own PTX module and target, and is generated on demand."""

import os
import pickle
import re
import shutil

import numpy as np
import pytest

import ferrokern as fk
from benches.peaks import arch_in_use
from ferrokern._cli import main
from support import run_python
from support.kernels import KERNELS
from support.ptxas import ptxas_report

SOURCE = KERNELS / "architectures.rs"
LOAD = f"fk.load({str(SOURCE)!r})"
NO_RUST = {"PATH": os.devnull}

# `loaded` gives the target and the kernels of the one module that a call loads into the mock
# driver, and `entries` counts what the cache holds.
WATCH = r"""
import pickle
import re

def loaded(call, *arguments, **keywords):
    before = number("loads")
    call(*arguments, **keywords)
    if number("loads") == before:
        return "nothing"
    assert number("loads") == before + 1
    ptx = ctypes.c_char_p.in_dll(driver(), "last_ptx").value.decode()
    return " ".join(re.findall(r"^\.(?:target|visible \.entry) (\w+)", ptx, re.MULTILINE))

def entries():
    return len(os.listdir(os.environ["FERROKERN_CACHE_DIR"] + "/kernels"))

out = fk.empty(1, "u4")
"""

CALL_EACH = """
for n in 1, 2, 3:
    print(loaded(kernels.portable, out, N=n))
print(loaded(kernels.stated_hopper, out))
for fence in True, False:
    print(loaded(kernels.implied_hopper, out, FENCE=fence))
print(loaded(kernels.take_total, out))
print(loaded(kernels.add_to_total, 1, grid=1, block=1))
"""
EACH_ALONE = [
    "sm_75 portable_1",
    "sm_75 portable_2",
    "sm_75 portable_3",
    "sm_90a stated_hopper",
    "sm_90 implied_hopper_true",
    "sm_75 implied_hopper_false",
    "sm_75 add_to_total take_total",
    "nothing",
]


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


@pytest.fixture
def cache(tmp_path, toolchain):
    """A cache that has no kernels yet."""
    (tmp_path / "cache" / "kernels").mkdir(parents=True)
    (tmp_path / "cache" / "toolchain").symlink_to(toolchain)
    return tmp_path / "cache"


@pytest.fixture
def watch(simulate, cache):
    return lambda code, **env: simulate(WATCH + code, FERROKERN_CACHE_DIR=cache, **env)


def value_of(kernel, device, **constants):
    out = np.zeros(1, np.uint32)
    kernel(out, device=device, **constants)
    return out.item()


def test_a_call_generates_and_loads_only_its_own_instance(watch):
    code = f"""
kernels = {LOAD}
print(entries())
for n in 2, 2, 1:
    print(loaded(kernels.portable, out, N=n), entries())
"""
    assert watch(code) == ["1", "sm_75 portable_2 2", "nothing 2", "sm_75 portable_1 3"]
    # What was generated is cached, and the rest says what it needs.
    code = f"""
kernels = {LOAD}
print(loaded(kernels.portable, out, N=2))
report(lambda: kernels.portable(out, N=3))
"""
    cached, missing = watch(code, **NO_RUST)
    assert cached == "sm_75 portable_2"
    assert re.match(r"CompileError kernel `portable`: .*rustup toolchain install", missing)


def test_an_instance_that_multiplies_tiles_is_compiled_for_the_cpu_by_itself(cache, monkeypatch):
    monkeypatch.setenv("FERROKERN_CACHE_DIR", str(cache))
    source = """use ferrokern_std::prelude::*;
    #[kernel(N = [1, 2])] pub fn plain<const N: u32>(out: Output<u32>) {
        for (_, y) in out { *y = N }
    }
    #[kernel(N = [1, 2])] pub fn tiles<const N: u32>(out: Products<u32, 2, Shape2<64, 16>>) {
        for out in out { out.store(&Matrix::splat(N)) }
    }"""
    module, out = fk.load(source=source), np.zeros((1, 1), np.uint32)
    for kernel, n in (module.tiles, 2), (module.plain, 1), (module.plain, 2):
        kernel(out, N=n, device="cpu")
        assert out.item() == n
    entries = [path.read_bytes() for path in (cache / "kernels").iterdir()]
    symbols = [sorted(set(re.findall(rb"ferrokern_kernel_(\w+_\d)", it))) for it in entries]
    assert sorted(filter(None, symbols)) == [[b"plain_1", b"plain_2"], [b"tiles_2"]]


def test_each_instance_has_its_own_target_and_a_static_keeps_its_users_together(watch):
    assert watch(f"kernels = {LOAD}" + CALL_EACH) == EACH_ALONE


def test_editing_one_file_keeps_the_ptx_of_kernels_in_others(watch, tmp_path):
    (tmp_path / "root.rs").write_text(SOURCE.read_text() + "mod edited;")
    kernel = """use ferrokern_std::prelude::*;
        #[kernel] pub fn fill(out: Output<u32>) { for (_, slot) in out { *slot = %d } }"""
    code = f"""
for value in 1, 2:
    with open({str(tmp_path / "edited.rs")!r}, "w") as file:
        file.write({kernel!r} % value)
    kernels = fk.load({str(tmp_path / "root.rs")!r})
    for call in lambda: kernels.portable(out, N=1), lambda: kernels.fill(out):
        before = entries()
        call()
        print(entries() - before)
"""
    assert watch(code) == ["1", "1", "0", "1"]


@pytest.mark.parametrize("gpu", [{"ARCH": 80}, {"FERROKERN_ARCH": "sm_80"}], ids=str)
def test_an_a100_refuses_only_the_hopper_kernels(watch, gpu):
    code = f"""
kernels = {LOAD}
report(lambda: kernels.stated_hopper(out))
report(lambda: kernels.implied_hopper(out, FENCE=True))
print(loaded(kernels.implied_hopper, out, FENCE=False))
"""
    stated, implied, portable = watch(code, **gpu)
    assert stated.startswith(
        "ValueError the kernel `stated_hopper` needs sm_90a, and cuda:0 is sm_80"
    )
    assert implied.startswith("ValueError the kernel `implied_hopper` needs sm_90, and cuda:0")
    assert portable == "sm_75 implied_hopper_false"


def test_a_cache_from_a_machine_without_a_gpu_serves_every_instance(watch, cache):
    env = {"CUDA_VISIBLE_DEVICES": "", "FERROKERN_DEVICE": None, "FERROKERN_CACHE_DIR": cache}
    run_python(f"import ferrokern as fk; {LOAD}", **env)
    (cache / "toolchain").unlink()
    assert watch(f"kernels = {LOAD}" + CALL_EACH, **NO_RUST) == EACH_ALONE
    code = f"kernels = pickle.loads(pickle.dumps({LOAD}))"
    assert watch(code + CALL_EACH, **NO_RUST) == EACH_ALONE
    code = f"print({LOAD}.portable.ptx.count('.entry'))"
    assert watch(code, **NO_RUST) == ["8"]


def test_without_a_gpu_later_candidates_and_older_forms_wait_unless_asked_for(watch):
    source = """use ferrokern_std::prelude::*;
        #[kernel(V = [1, 2], tune(M = [64, 128]))]
        pub fn fill<const V: u8, const M: usize>(out: Products<u8, 2, Shape2<M, 32>>) {
            for out in out { out.store(&Matrix::splat(V)) }
        }"""
    load = f"kernels = fk.load(source={source!r}); print(entries())"
    # One entry is what rustc has made.
    assert watch(load, FERROKERN_DEVICE="cpu") == [str(1 + 2)]
    assert watch(load, FERROKERN_PRECOMPILE=1) == [str(1 + 2 * 2 * 3)]
    call = "\nprint(loaded(kernels.fill, fk.empty((16, 32), 'u1'), V=2, M=128))"
    assert watch(load + call, ARCH=80, **NO_RUST)[1] == "sm_80 fill_2_128"


def test_without_rust_the_command_writes_no_file_that_only_ferrokern_reads(watch, tmp_path):
    watch(LOAD, FERROKERN_DEVICE="cpu")
    output = tmp_path / "kernels.ptx"
    code = f"""
import sys
from ferrokern._cli import main

sys.stderr = sys.stdout
print(main(["build", {str(SOURCE)!r}, "-o", {str(output)!r}]))
"""
    *message, status = watch(code, **NO_RUST)
    assert "rustup toolchain install" in " ".join(message)
    assert status == "1"
    assert not output.exists()


def test_registers_are_those_of_the_instances_that_the_card_can_run(watch):
    code = f"""
kernels = {LOAD}
report(lambda: kernels.implied_hopper.registers)
report(lambda: kernels.stated_hopper.registers)
"""
    some, none = watch(code, ARCH=80)
    assert some == "returned 37"
    assert "needs sm_90a" in none


def test_a_closure_is_generated_before_any_worker_launches_it(watch):
    code = """
double = fk.elementwise("|x| x + x")
double(out)
before = entries()
double(fk.empty(8, "u4")[::2])
print(entries() - before)
"""
    assert watch(code) == ["0"]


def test_a_pickle_holds_the_instances_that_were_never_called(watch, cache, tmp_path):
    path = str(tmp_path / "kernels.pickle")
    watch(f"open({path!r}, 'wb').write(pickle.dumps({LOAD}))")
    shutil.rmtree(cache)
    code = f"kernels = pickle.load(open({path!r}, 'rb'))"
    assert watch(code + CALL_EACH, **NO_RUST) == EACH_ALONE


def test_loading_does_not_start_the_driver(simulate):
    code = f"""
        {LOAD}
        if os.fork() == 0:
            report(lambda: fk.empty(1, device="cuda").shape)
        else:
            os.wait()
    """
    assert simulate(code) == ["returned (1,)"]


def test_a_first_launch_can_be_recorded_or_captured(watch):
    code = f"""
kernels, double = {LOAD}, fk.elementwise("|x| x + x")
with fk.Graph():
    kernels.portable(out, N=1)
    double(out)
print(number("nodes"), number("launches"))
os.environ["CAPTURING"] = "1"
with fk.Stream():
    print(loaded(kernels.portable, fk.empty(1, "u4"), N=2))
print(number("mode_of_load"), number("capture_mode"))
"""
    assert watch(code) == ["2 0", "sm_75 portable_2", "2 0"]


def test_bools_are_still_normalised_by_the_kernel_itself(watch):
    source = """use ferrokern_std::prelude::*;
        #[kernel] pub fn idle() {}
        #[kernel] pub fn widen(x: &[bool], out: Output<u32>) {
            for (i, slot) in out { *slot = x[i].into() }
        }"""
    code = f"print(*kernels_of(lambda: fk.load(source={source!r}).widen(fk.empty(1, 'bool'), out)))"
    assert watch(code) == ["widen"]


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("pub fn k() { let _: u8 = 1.5; }", "mismatched types"),
        ('pub fn k() { unsafe extern "C" { safe fn absent(); } absent() }', "absent"),
        ("pub fn k() { core::hint::black_box(&mut [0u8; 600 << 10]); }", "local memory"),
        (
            "pub unsafe fn k(i: usize) { shared_array![u32; 12289].add(i).write_volatile(1) }",
            "static shared memory",
        ),
    ],
)
def test_errors_come_from_loading_where_there_is_a_gpu_too(watch, kernel, reason):
    source = (
        f"use ferrokern_std::{{prelude::*, *}}; #[kernel] pub fn idle() {{}} #[kernel] {kernel}"
    )
    (error,) = watch(f"report(lambda: fk.load(source={source!r}))")
    assert error.startswith("CompileError")
    assert reason in error


def test_an_error_that_only_generating_finds_comes_from_the_call(watch):
    source = """#![feature(core_intrinsics)]
        use ferrokern_std::prelude::*;
        #[kernel] pub fn idle() {}
        #[kernel] pub fn grow(x: f32, out: Output<u32>) {
            for (_, slot) in out { *slot = core::intrinsics::expf32(x).to_bits() }
        }"""
    code = f"""
kernels = fk.load(source={source!r})
report(lambda: kernels.grow(1.0, out))
print(loaded(kernels.idle, grid=1, block=1))
"""
    error, neighbour = watch(code)
    assert error.startswith("CompileError kernel `grow`: generating PTX failed")
    assert neighbour == "sm_75 idle"


class TestBuiltFiles:
    @pytest.fixture
    def build(self, tmp_path):
        def build(*options):
            assert main(["build", str(SOURCE), "-o", str(tmp_path / "built.ptx"), *options]) == 0
            return tmp_path / "built.ptx"

        return build

    def test_one_target_gives_plain_ptx(self, build):
        report = ptxas_report(build("--min-arch", "sm_90a"), "sm_90a")
        assert report.count("Compiling entry function") == 8

    def test_several_targets_give_a_module_for_each(self, build, watch):
        path = build()
        assert re.findall(r"^\.target (\w+)", path.read_text(), re.MULTILINE) == [
            "sm_75",
            "sm_90",
            "sm_90a",
        ]
        code = f"""
kernels = fk.load({str(path)!r})
print(*sorted(loaded(kernels.portable, out, N=1).split()))
report(lambda: kernels.stated_hopper(out))
"""
        portable, hopper = watch(code, ARCH=80, **NO_RUST)
        assert portable == (
            "add_to_total implied_hopper_false portable_1 portable_2 portable_3 sm_75 take_total"
        )
        assert "needs sm_90a" in hopper

    def test_instances_keep_their_order(self, build):
        kernels = fk.load(build())
        assert "N is one of 3, 1, 2" in kernels.portable.__doc__
        assert "FENCE is one of True, False" in kernels.implied_hopper.__doc__

    def test_a_missing_module_is_refused(self, build):
        path = build()
        path.write_text(path.read_text().rpartition("// ferrokern-ptx")[0])
        with pytest.raises(ValueError, match="none of its modules has the kernel `stated_hopper`"):
            fk.load(path)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_the_portable_kernels_run_and_share_their_static(kernels, device, is_pickled):
    kernels = pickle.loads(pickle.dumps(kernels)) if is_pickled else kernels
    assert [value_of(kernels.portable, device, N=n) for n in (1, 2, 3)] == [1, 2, 3]
    assert value_of(kernels.implied_hopper, device, FENCE=False) == 7
    kernels.add_to_total(5, grid=2, block=32, device=device)
    assert value_of(kernels.take_total, device) == 5 * 2 * 32


@pytest.mark.gpu
def test_the_hopper_kernels_run_on_hopper(kernels):
    if arch_in_use("cuda") == 90:
        assert value_of(kernels.stated_hopper, "cuda") == 90
        assert value_of(kernels.implied_hopper, "cuda", FENCE=True) == 7
    else:
        with pytest.raises(ValueError, match="needs sm_90a"):
            value_of(kernels.stated_hopper, "cuda")


@pytest.mark.gpu
@pytest.mark.environment(FERROKERN_ARCH="sm_80")
def test_a_gpu_that_is_held_to_ampere_runs_the_portable_kernel():
    kernels = fk.load(SOURCE)
    with pytest.raises(ValueError, match="needs sm_90a"):
        value_of(kernels.stated_hopper, "cuda")
    assert value_of(kernels.portable, "cuda", N=2) == 2
