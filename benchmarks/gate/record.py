"""What the gate knows of each kernel, and the committed record of that."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import toolchain
from benchmarks.gate import loops, sass

FILE = toolchain.ROOT / "testdata/gate.json"
RESOURCES = ("registers", "spill_bytes", "stack_bytes", "shared_bytes", "threads")


@dataclass
class Kernel:
    """One function of a cubin. Each line is of NAME=VALUE words."""

    sass: str
    resources: str  # with how it is launched
    decisions: str
    loops: list[str] = field(default_factory=list)


Kernels = dict[str, Kernel]  # of one case, by function


def words(values: Mapping[str, object]) -> str:
    spelled = {name: re.sub(r'[" ]', "", json.dumps(value)) for name, value in values.items()}
    return " ".join(f"{name}={value}" for name, value in spelled.items())


def decisions_of(artifact: Any) -> str:
    schedule, pipeline = artifact["schedule"], artifact["pipeline"] or {}
    more = {"plan": artifact["scheduler"]["selected"], "stages": pipeline.get("stages")}
    return f"{schedule['selected']} {words(more | schedule['order'])}"


def functions_of(artifact: Any) -> dict[str, Any]:
    """The part of an artifact that describes each function of its cubin."""
    functions = {}
    if "kernels" not in artifact:
        nests = artifact.get("nests", {}).get("kernels", [])
        functions = {one["name"]: one for one in (nests if len(nests) > 1 else [artifact])}
    parts = [*artifact.get("kernels", {}).values(), *artifact.get("alternatives", [])]
    for part in parts:
        functions |= functions_of(part)
    return functions


def describe(compiled: toolchain.Compiled) -> Kernels:
    """All but the loops, which take longer."""
    artifacts = functions_of(compiled.artifact())
    kernels = {}
    for function, digest in sass.hashes(compiled.cubin).items():
        artifact = artifacts[function]
        resources = {name: artifact["resources"][name] for name in RESOURCES} | artifact["launch"]
        kernels[function] = Kernel(digest, words(resources), decisions_of(artifact))
    return kernels


def add_loops(kernels: Kernels, cubin: Path) -> None:
    for function, code in sass.disassemble(cubin).items():
        kernels[function].loops = loops.count_opcodes(code)


def ptxas_version(dfc: Path) -> str:
    return "".join(re.findall(r"(?m)^ptxas (\S+)", toolchain.run(dfc, "--version").stdout))


@dataclass
class Record:
    ptxas: str
    cases: dict[str, Kernels]

    @staticmethod
    def load(path: Path = FILE) -> "Record":
        saved = json.loads(path.read_text())
        cases = {
            case: {function: Kernel(**kernel) for function, kernel in kernels.items()}
            for case, kernels in saved["cases"].items()
        }
        return Record(saved["ptxas"], cases)

    def save(self, path: Path = FILE) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")
