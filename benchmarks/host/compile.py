"""Times dfc compile on this machine: cold, through the cache, and a rebuild with nothing to do."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.toolchain import ROOT

KERNELS = 100
Command = Sequence[str | Path]


@dataclass
class Cost:
    milliseconds: float
    processor_milliseconds: float
    megabytes: float  # of the largest of the process and its children


def run(command: Command) -> Cost:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], tuple(command), os.environ), 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    elapsed, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Cost(elapsed * 1e3, busy * 1e3, usage.ru_maxrss * 1024 / 1e6)


def measure(label: str, commands: Sequence[Command], runs: int) -> None:
    """The first run is not counted: it fills the system's caches, and dfc's if that is used."""
    costs = [[run(command) for command in commands] for _ in range(runs + 1)][1:]
    times = [sum(cost.milliseconds for cost in each) for each in costs]
    busy = statistics.median(sum(cost.processor_milliseconds for cost in each) for each in costs)
    details = f"least {min(times):.1f}, processor {busy:.1f}, {runs} runs"
    print(f"{label:<44}{statistics.median(times):8.1f} ms  ({details})", flush=True)


def measure_memory(dfc: Path, cold: Command, folder: Path) -> None:
    """dfc waits for ptxas, so the two add up."""
    largest = run([*cold, "--emit=ptx"]).megabytes
    ptxas = re.findall(
        r"ptxas \S+ \((.*)\)", subprocess.check_output([dfc, "--version"], text=True)
    )
    ptx = next(folder.glob("*.ptx"))
    alone = run([ptxas[0], "-arch=sm_90a", ptx, "-o", folder / "alone.cubin"]).megabytes
    print(f"{'peak memory, at most':<44}{largest + alone:8.1f} MB  (ptxas has {alone:.1f} of that)")


def write_copies(program: Path, folder: Path) -> list[Path]:
    copies = [folder / f"kernel{number}.yaml" for number in range(KERNELS)]
    for copy in copies:
        copy.write_text(re.sub(r"(?m)^name: .*", f"name: {copy.stem}", program.read_text()))
    return copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=ROOT / "examples/gqa_decode.yaml")
    parser.add_argument("--dfc", type=Path, default=ROOT / "build/dfc", help="the compiler")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        common = [options.dfc, "compile", "--quiet", "--target=sm_90a", "-o", folder]
        cold = [*common, "--no-cache", options.program]
        cached = [*common, f"--cache-dir={folder / 'cache'}"]
        measure("cold compile", [cold], 11)
        measure_memory(options.dfc, cold, folder)
        measure("cache hit", [[*cached, options.program]], 101)

        copies = write_copies(options.program, folder)
        measure(f"{KERNELS} unchanged kernels, in one command", [[*cached, *copies]], 5)
        measure(f"{KERNELS} unchanged kernels, a command each", [[*cached, x] for x in copies], 5)


if __name__ == "__main__":
    main()
