"""The cell magic, in a real IPython kernel."""

import re
from types import SimpleNamespace

import pytest
from jupyter_client.manager import start_new_kernel

ROOTS = """%%ferrokern -d libm=0.2
use ferrokern_std::prelude::*;

#[kernel]
pub fn roots(x: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = libm::sqrtf(x[i]);
    }
}
"""
PLAIN = ROOTS.replace("-d libm=0.2", "cell").replace("libm::sqrtf", "f32::abs")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("notebook"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        manager, client = start_new_kernel(cwd=folder, startup_timeout=200)

    def run(cell):
        texts = []
        reply = client.execute_interactive(
            cell, timeout=280, output_hook=lambda it: texts.append(it["content"].get("text", ""))
        )["content"]
        traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply.get("traceback", [])))
        return SimpleNamespace(text="".join(texts), error=reply.get("ename"), traceback=traceback)

    assert run("%load_ext ferrokern\nimport numpy as np").error is None
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cell_defines_its_kernels_and_may_use_crates(run):
    assert run(ROOTS).traceback == ""
    assert "[2. 3.]\n" in run("out = np.empty(2, 'f4'); roots([4, 9], out); print(out)").text


def test_a_named_cell_defines_a_module_whose_panics_have_the_cells_lines(run):
    assert run(PLAIN).traceback == ""
    panic = run("cell.roots([4], np.empty(2, 'f4'))")
    assert panic.error == "KernelPanic"
    assert "cell.rs:7:" in panic.traceback


def test_a_compile_error_is_only_rustcs_message_with_the_cells_lines(run):
    failed = run(PLAIN.replace("x[i]", "y[i]"))
    assert failed.error == "CompileError"
    assert failed.traceback.startswith("compiling cell.rs failed:\nerror[E0425]")
    assert "--> cell.rs:7:" in failed.traceback


@pytest.mark.parametrize(
    ("line", "words"), [("-d glam", "glam=0.30"), ("a.b", "not a Python name"), ("-x", "-x")]
)
def test_a_wrong_option_shows_the_usage(run, line, words):
    refused = run(f"%%ferrokern {line}\n// Rust")
    assert refused.error == "UsageError"
    assert words in refused.text
    assert "usage: %%ferrokern" in refused.text
