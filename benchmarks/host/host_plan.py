"""Times dfc_plan for gqa_decode under each policy. It launches nothing, and needs no PyTorch."""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

from benchmarks import toolchain
from benchmarks.toolchain import ROOT, Program

POLICIES = ("cyclic", "capacity", "cluster_local", "minimax", "copacked")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dfc", type=Path, default=ROOT / "build/dfc", help="the compiler")
    parser.add_argument("--sequences", type=int, default=128, help="of log-normal lengths")
    options = parser.parse_args()
    draw = random.Random(1)
    lengths = [str(1 + int(draw.lognormvariate(7.7, 0.9))) for _ in range(options.sequences)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        library, timer = toolchain.build_library(folder), folder / "host_plan"
        for policy in POLICIES:
            for reduce in ("sliced", "tree"):
                pins = ("plan=host", f"policy={policy}", f"reduce={reduce}")
                flags = [f"--schedule={pin}" for pin in pins]
                program = Program(toolchain.example("gqa_decode"))
                cubin = toolchain.compile_program(options.dfc, program, folder, flags).cubin
                source = Path(__file__).with_suffix(".c")
                toolchain.compile_c(
                    f"-I{folder}", f"-I{ROOT / 'runtime'}", source, library, "-o", timer
                )
                time, used, size = subprocess.check_output(
                    [timer, cubin, *lengths], text=True
                ).split()
                print(f"{policy:<14}{reduce:<8}{time:>7} us  {used:>7} of {size} bytes")


if __name__ == "__main__":
    main()
