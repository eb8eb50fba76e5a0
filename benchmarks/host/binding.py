"""Times the host's work for a model's decode step, through a binding from C, while one argument
changes with every launch."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import toolchain
from benchmarks.layers import programs as layers
from benchmarks.suite import programs as suite
from benchmarks.toolchain import ROOT, Compiled, Program

SIZES = {"T": 1, "PAGES": 64, "MAX_PAGES": 64}
# For each argument that changes, what it is.
SUITE_CHANGES = {
    "-": "nothing",
    "token": "a pointer of one step",
    "position": "a pointer of two steps a layer",
}
EXAMPLE_CHANGES = {
    "-": "nothing",
    "token": "a pointer of one step",
    "seed": "a scalar of one step",
    "table": "a pointer of two steps a layer",
    "cache": "the same, with tensor maps",
    "start": "a scalar of two steps a layer",
}
# The example has the position in a tensor. This makes it a scalar.
EDITS = {
    "start: i32[1]": "start: i32",
    "start[0]": "start",
    "start: [511]": "start: 511",
    "position: i32[1]": "position: i32",
    "position[0]": "position",
    "position: [512]": "position: 512",
}


def write_model(folder: Path) -> Path:
    shutil.copytree(ROOT / "examples/llama", folder)
    for path in folder.glob("*.yaml"):
        text = path.read_text()
        for old, new in EDITS.items():
            text = text.replace(old, new)
        path.write_text(text)
    return folder / "model.yaml"


def models(folder: Path) -> Iterator[tuple[str, Program, dict[str, str]]]:
    yield "examples/llama", Program(write_model(folder / "llama")), EXAMPLE_CHANGES
    for short, unrolled in layers.MODELS.items():
        yield unrolled, suite.program(unrolled), SUITE_CHANGES
        yield short, layers.program(short), SUITE_CHANGES


def report(timer: Path, name: str, model: Compiled, changes: dict[str, str]) -> None:
    shapes = " ".join(
        str(SIZES.get(extent, extent))
        for argument in model.artifact()["arguments"]
        for extent in argument.get("shape", ())
    )
    said = subprocess.check_output([timer, model.cubin, *changes], input=shapes, text=True)
    first, *rows = said.splitlines()
    print(f"{name}: {len(model.launches())} steps; the first launch takes {first} us")
    print(f"  {'us, when this changes':<34}{'host':>8}{'host, ahead':>13}{'to the end':>12}")
    for label, row in zip(changes.values(), rows, strict=True):
        host, ahead, whole = row.split()
        print(f"  {label:<34}{host:>8}{ahead:>13}{whole:>12}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dfc", type=Path, default=ROOT / "build/dfc", help="the compiler")
    dfc = parser.parse_args().dfc
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        library, timer = toolchain.build_library(folder), folder / "binding"
        toolchain.compile_c(Path(__file__).with_suffix(".c"), library, "-o", timer)
        for name, program, changes in models(folder):
            report(timer, name, toolchain.compile_program(dfc, program, folder / name), changes)


if __name__ == "__main__":
    main()
