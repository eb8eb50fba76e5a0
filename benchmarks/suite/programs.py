"""How each case of the suite is compiled. This needs no PyTorch."""

import re
from pathlib import Path

from benchmarks.suite.sizes import SHAPES, Sizes
from benchmarks.suite.workloads import WORKLOADS
from benchmarks.toolchain import ROOT, Program

FOLDER = Path(__file__).resolve().parent / "cases"
SERVING = ROOT / "examples/serving"  # has the programs of the serve_ cases


def source(name: str) -> Path:
    return (SERVING if name.startswith("serve_") else FOLDER) / f"{name}.yaml"


def fixed_and_open(name: str, sizes: Sizes) -> tuple[dict[str, int], dict[str, int]]:
    """Of the sizes that the program names: those for `-D`, and those for the workload."""
    words = set(re.findall(r"\w+", re.sub(r"#.*", "", source(name).read_text())))
    fixed = {size: value for size, value in sizes.items() if size in words}
    left_open = {size: fixed.pop(size) for size in SHAPES[name].open}
    return fixed, left_open


def program(name: str) -> Program:
    sizes = SHAPES[name].full
    fixed, left_open = fixed_and_open(name, sizes)
    tensors = WORKLOADS[name](sizes) if name in WORKLOADS else {}
    return Program(source(name), fixed, {**left_open, **tensors})


def small_options(name: str) -> list[str]:
    """For `dfc check` or `dfc run`. NAME.small.yaml has what random data would not make valid."""
    fixed, left_open = fixed_and_open(name, SHAPES[name].small)
    options = [f"-D{size}={value}" for size, value in fixed.items()]
    options += [f"--arg={size}={value}" for size, value in left_open.items()]
    workload = FOLDER / f"{name}.small.yaml"
    return [*options, f"--workload={workload}"] if workload.exists() else options
