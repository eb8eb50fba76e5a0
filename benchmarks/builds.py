"""The ways in which a run compiles each case: by two compilers, under several schedules, traced."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import toolchain
from benchmarks.catalog import CASES, Case
from benchmarks.results import Role
from benchmarks.tuned.programs import WRITTEN_FOLDS


@dataclass
class Build:
    role: Role
    name: str
    dfc: Path
    flags: Sequence[str]
    compiled: toolchain.Compiled | None = None
    failure: str = ""

    @property
    def label(self) -> str:
        return f"{self.role} {self.name}"

    def compile(self, case: Case, folder: Path) -> None:
        place = folder / case.name / file_name(self.label)
        flags = ["--no-cache", "-W", "perf", *self.flags]
        if self.role == "baseline":
            case = CASES[WRITTEN_FOLDS.get(case.name, case.name)]
        try:
            self.compiled = toolchain.compile_program(self.dfc, case.program(), place, flags)
        except toolchain.BuildError as error:
            self.failure = str(error)


def file_name(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", text)


def pins(schedule: str) -> list[str]:
    """The flags for settings such as "warps=8,stages=4"."""
    settings = [] if schedule == "auto" else schedule.replace(",", " ").split()
    return [f"--schedule={setting}" for setting in settings]
