"""Fencepost beside its peers, with every check on: python -m benchmarks [SECTION ...]"""

import functools
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import assembly
from benchmarks.processes import FENCEPOST, PYTHON, Measured, best, measure, table

ARCHITECTURES = ("sm_90a", "sm_80", "sm_100a", "sm_120a", "gfx1250")
KERNELS = {
    "our GEMM, 1024³": ("sm_90a", "sized", "gemm", 1024),
    "our attention, 2 heads of 1024": ("sm_100a", "sized", "attention", 1024),
    "our FP8 GEMM, 1024³": ("gfx1250", "sized", "gemm_fp8", 1024),
    "a `cta_group::2` GEMM, 512x256x4096": ("sm_100a", "two_ctas", "--large"),
}
SENTRYWARD = Path(PYTHON).with_name("sentryward")


def simulate(arch: str, module: str, *arguments: object, options=(), cores=1) -> Measured:
    command = (FENCEPOST, "run", "--arch", arch, *options, "-m", f"benchmarks.{module}")
    return measure(*command, *arguments, cores=cores)


@functools.cache
def interpret(module: str) -> Measured:
    return measure(PYTHON, "-m", f"benchmarks.{module}", "--large", TRITON_INTERPRET="1")


@functools.cache
def pytorch_mib() -> float:
    return measure(PYTHON, "-c", "import torch, triton").peak_mib


def beside_the_interpreter(module: str, architectures: tuple[str, ...]) -> None:
    peer = interpret(module).reported()
    rows: list[list[object]] = [["interpreter", *(f"{s:.3f} s" for s in peer.values()), "", ""]]
    for arch in architectures:
        simulate(arch, module)  # fills the caches
        run = simulate(arch, module, "--large")
        ours = run.reported()
        ratios = {name: peer[name] / ours[name] for name in peer}
        cells = [f"{ours[name]:.3f} s, {ratio:.1f}x" for name, ratio in ratios.items()]
        geomean = statistics.geometric_mean(ratios.values())
        rows.append([arch, *cells, f"{geomean:.1f}x", f"{run.peak_mib - pytorch_mib():.0f}"])
    table(
        f"{module}.py against Triton's interpreter",
        ["", *peer, "geomean", "MiB beyond PyTorch"],
        rows,
    )


def workloads(_: Path) -> None:
    beside_the_interpreter("workloads", ARCHITECTURES)


def untuned(folder: Path) -> None:
    beside_the_interpreter("untuned", ("sm_90a", "gfx1250"))
    rows: list[list[object]] = []
    for name, (arch, *program) in KERNELS.items():
        run = simulate(arch, *program)
        (seconds,), extra = run.reported().values(), run.peak_mib - pytorch_mib()
        rows.append([f"{name}, {arch}", f"{seconds:.3f}", f"{extra:.0f} beyond PyTorch"])
    files = (
        ("divergent loop, 65,536 threads", assembly.COLLATZ, 512),
        ("50,000 lines of PTX", assembly.long_file(50_000), 1),
    )
    for name, text, grid in files:
        (folder / "kernel.ptx").write_text(text)
        run = best(FENCEPOST, "check", folder / "kernel.ptx", "--grid", grid)
        rows.append([f"{name}, whole process", f"{run.seconds:.3f}", f"{run.peak_mib:.0f}"])
    table("Work that no peer runs", ["", "seconds", "MiB"], rows)


def saved_matmul(folder: Path, arch: str, *sizes: int) -> Path:
    folder = folder / f"{arch}-{sizes[0]}"
    if not folder.exists():
        simulate(arch, "sized", "matmul", *sizes, options=("--save", folder))
    return max(folder.glob("*.launch.json"))


def interfaces(folder: Path) -> None:
    peer, arch = interpret("workloads").reported()["matmul"], "sm_90a"
    test = ("-m", "pytest", "-qs", f"--fencepost={arch}", "benchmarks/interfaces.py")
    runs = {
        "fencepost run": simulate(arch, "workloads", "--large", "matmul"),
        "Python API": measure(PYTHON, "-m", "benchmarks.interfaces", arch),
        "pytest": measure(PYTHON, *test),
        "fencepost check": best(FENCEPOST, "check", saved_matmul(folder, arch, 1024, 1024, 1024)),
    }
    rows: list[list[object]] = []
    for name, run in runs.items():
        launch = run.reported().get("matmul")
        cell = f"{launch:.3f} s, {peer / launch:.1f}x" if launch else ""
        rows.append([name, cell, f"{run.seconds:.2f} s", f"{run.peak_mib:.0f}"])
    table("The large matmul through each interface", ["", "launch", "whole process", "MiB"], rows)


def sentryward(launch_file: Path) -> Measured:
    launch = json.loads(launch_file.read_text())
    values = {int(index): value for index, value in launch["args"].items()}
    pointers = [n for n, value in values.items() if isinstance(value, dict) or not int(value, 0)]
    shape = {"grid_dim": launch["grid"], "block_dim": launch["block"]}
    described = {
        "schema": "spverify.kernel-input/v1",
        "launch": shape | {"dynamic_shared_bytes": launch["smem"]},
        "declarations": [
            {"parameter": n, "type": "pointer", "space": "global", "object": f"buffer{n}"}
            for n in pointers
        ],
        "arguments": [
            {"parameter": n, "type": "u32", "value": int(value, 0)}
            for n, value in values.items()
            if n not in pointers
        ],
    }
    path = launch_file.with_name("sentryward.input")
    path.write_text(json.dumps(described))
    ptx = launch_file.with_name(launch["assembly"])
    return best(SENTRYWARD, ptx, "--input", path, "--timeout", 200)


def verifier(folder: Path) -> None:
    rows: list[list[object]] = []
    for arch in ("sm_80", "sm_100a"):
        launch = saved_matmul(folder, arch, 128, 128, 512)
        ours, peer = best(FENCEPOST, "check", launch), sentryward(launch)
        cells = [f"{run.seconds:.2f} s, {run.peak_mib:.0f} MiB" for run in (ours, peer)]
        rows.append(
            [
                arch,
                *cells,
                f"{peer.seconds / ours.seconds:.1f}x",
                f"{ours.peak_mib / peer.peak_mib:.2f}",
            ]
        )
    header = ["", "Fencepost", "SentryWard", "speed", "share of its memory"]
    table("One 128x128x512 CTA, as a whole process", header, rows)


def start(folder: Path) -> None:
    check = (FENCEPOST, "check", saved_matmul(folder, "sm_90a", 128, 128, 512))
    runs = {
        "--help": best(FENCEPOST, "--help"),
        "check of one 128x128x512 CTA on sm_90a": best(*check),
        "the same with an empty cache": measure(*check, FENCEPOST_CACHE=str(folder / "empty")),
    }
    table("Starting", ["", "seconds"], [[name, f"{run.seconds:.2f}"] for name, run in runs.items()])


def scaling(_: Path) -> None:
    rows: list[list[object]] = []

    def time_of(*work: object, jobs: int = 1, beside: float = 0) -> float:
        run = simulate("sm_90a", "sized", *work, options=("--jobs", jobs), cores=jobs)
        seconds, name = run.reported()[str(work[0])], " ".join(map(str, work))
        ratio = f"{seconds / beside:.2f}" if beside else ""
        rows.append([name, jobs, f"{seconds:.2f}", ratio, f"{run.peak_mib - pytorch_mib():.0f}"])
        return seconds

    base = time_of("matmul", 2048, 2048, 4096)
    time_of("matmul", 2048, 2048, 40960, beside=base)
    time_of("matmul", 20480, 2048, 4096, beside=base)
    base = time_of("matmul", 4096, 4096, 4096)
    time_of("matmul", 4096, 4096, 4096, jobs=2, beside=base)
    table("Scaling", ["", "jobs", "seconds", "times the base", "MiB beyond PyTorch"], rows)


SECTIONS = {f.__name__: f for f in (workloads, interfaces, verifier, start, untuned, scaling)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section](Path(scratch))
