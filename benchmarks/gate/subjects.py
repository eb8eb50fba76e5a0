"""Compiles what the gate looks at: the benchmarks' cases, and random programs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks import catalog, toolchain
from benchmarks.catalog import Case
from benchmarks.gate import compare, record
from benchmarks.gate.record import Kernels
from benchmarks.toolchain import BuildError, Compiled, Program
from scripts.random_programs.check import without_refused
from scripts.random_programs.generate import generate

RANDOM_PROGRAMS = 200


def random_program(seed: int) -> Program:
    case = generate(seed)
    return Program(case.text, flags=[one for one in case.emulator_options if "--target" in one])


CASES = catalog.CASES | {
    f"random-{seed}": Case(f"random-{seed}", ("random",), partial(random_program, seed))
    for seed in range(RANDOM_PROGRAMS)
}


def compile_case(dfc: Path, case: Case, folder: Path, flags: Sequence[str] = ()) -> Compiled:
    """A random program loses the pins that dfc refuses, one at a time."""
    program = case.program()
    while True:
        try:
            return toolchain.compile_program(dfc, program, folder, ["--no-cache", *flags])
        except BuildError as error:
            lines = str(program.source).splitlines()
            if "random" not in case.groups or "schedule:" not in lines:
                raise
            text = "\n".join(without_refused(lines, str(error))) + "\n"
            program = Program(text, flags=program.flags)


def describe_beside(old: Kernels, compiled: Compiled) -> Kernels:
    """Disassembles only if the code is not that of `old`."""
    new = record.describe(compiled)
    if all(name in old and old[name].sass == kernel.sass for name, kernel in new.items()):
        for name, kernel in new.items():
            kernel.loops = old[name].loops
    else:
        record.add_loops(new, compiled.cubin)
    return new


def compare_builds(before: Compiled, after: Compiled) -> compare.Comparison:
    old = record.describe(before)
    new = describe_beside(old, after)
    if any(kernel.loops for kernel in new.values()):
        record.add_loops(old, before.cubin)
    return compare.compare(old, new)
