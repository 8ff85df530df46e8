"""Assembles the library's PTX with ptxas, and fails on what would be slow or wrong on a GPU.

usage: check_ptx.py MESSAGES    a file with the JSON messages of the Cargo build of the library
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NEWEST_PTX = (8, 0)

# What must not be in ptxas's report.
SPILLS = {
    "spills registers": r"[1-9]\d* bytes spill",
    "uses a stack": r"[1-9]\d* bytes stack frame",
}
COMPLAINTS = {
    **SPILLS,
    "has serialised wgmma": r"wgmma.*serialized",
    "loses its setmaxnreg": r"setmaxnreg.*ignored",
    "has an unresolved symbol": r"[Uu]nresolved extern",
}

# These wait on memory, so a multiprocessor must hold two blocks of 256 threads or more.
MEMORY_BOUND = ("map_", "reduce_")
MOST_REGISTERS = 128

# A launch that can panic is tracked, which would add to the cost of the most frequent calls.
WITHOUT_PANICS = (*MEMORY_BOUND, "matmul_", "forward_panic")

# The producer of a kernel that multiplies tiles has 32 or 40 registers. It is one thread that runs
# ahead of the consumers, so it may keep this much on a stack. The consumers may keep nothing there.
MOST_PRODUCER_BYTES = 80


def find_ptxas() -> str:
    """The one in NVIDIA's `nvidia-cuda-nvcc` wheel, or else the one on PATH."""
    in_wheel = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas")
    ptxas = next(map(str, in_wheel), None) or shutil.which("ptxas")
    if ptxas is None:
        sys.exit("ptxas was not found: pip install nvidia-cuda-nvcc")
    return ptxas


def assemble(ptx: str, ptxas: str, arch: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [ptxas, "--verbose", f"--gpu-name={arch}", "--output-file", os.devnull, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def only_the_producer_spills(ptx: str, report: str, ptxas: str, arch: str) -> bool:
    """Whether the stack is small, and gone once the producer is given more registers."""
    stack = max(map(int, re.findall(r"(\d+) bytes stack frame", report)), default=0)
    if "\n// pipelined " not in ptx or stack > MOST_PRODUCER_BYTES:
        return False
    run = assemble(re.sub(r"(setmaxnreg\.dec\S* )\d+", r"\g<1>96", ptx), ptxas, arch)
    return run.returncode == 0 and not any(re.search(it, run.stderr) for it in COMPLAINTS.values())


def problems_of(path: Path, ptxas: str) -> list[str]:
    ptx = path.read_text()
    header = re.search(r"^\.version (\d+)\.(\d+)\s+\.target (\w+)", ptx, re.MULTILINE)
    if header is None:
        return ["has no .version and .target"]
    problems = []
    if (int(header[1]), int(header[2])) > NEWEST_PTX:
        problems.append(f"needs PTX {header[1]}.{header[2]}")
    if "FERROKERN_FAULT" in ptx and path.name.startswith(WITHOUT_PANICS):
        problems.append("can panic")
    # The driver compiles for the card it finds: check the oldest that can run this, and Hopper.
    for arch in [header[3]] if header[3].startswith("sm_90") else [header[3], "sm_90"]:
        run = assemble(ptx, ptxas, arch)
        found = [name for name, sign in COMPLAINTS.items() if re.search(sign, run.stderr)]
        if found and only_the_producer_spills(ptx, run.stderr, ptxas, arch):
            found = [name for name in found if name not in SPILLS]
        registers = max(map(int, re.findall(r"Used (\d+) registers", run.stderr)), default=0)
        if path.name.startswith(MEMORY_BOUND) and registers > MOST_REGISTERS:
            found.append(f"takes {registers} registers")
        if run.returncode != 0:
            found.append(f"does not assemble ({run.stderr.strip()})")
        problems += [f"{name} on {arch}" for name in found]
    return problems


def embedded_modules(messages: Path) -> list[Path]:
    """The files that the build script gave the library. Generating them again takes minutes."""
    folders = [json.loads(line).get("out_dir") for line in messages.read_text().splitlines()]
    tables = [table for folder in folders if folder for table in Path(folder).glob("builtin.rs")]
    return sorted(path for table in tables for path in table.parent.glob("*/ptx/*.ptx"))


def main(paths: list[Path]) -> int:
    if not paths:
        sys.exit("the build has no PTX files")
    ptxas = find_ptxas()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(lambda path: problems_of(path, ptxas), paths))
    for path, problems in zip(paths, reports, strict=True):
        if problems:
            print(f"{path.name}: {'; '.join(problems)}")
    faulty = sum(map(bool, reports))
    print(f"ptxas: {len(paths) - faulty} of {len(paths)} modules are clean")
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main(embedded_modules(Path(sys.argv[1]))))
