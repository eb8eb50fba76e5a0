"""Builds what the benchmarks and GPU tests need, given only a dfc, a C compiler and cuda.h."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RUNTIME_FOLDERS = ("runtime", "runtime/plan", "runtime/graph")
FLOOR_SOURCES = (
    "device/cuda_session.c",
    "timing/floor.c",
    "timing/floor_kernels.c",
    "timing/timing.c",
)


class BuildError(Exception):
    """A tool failed; the message is what it said."""


@dataclass(frozen=True)
class Program:
    source: str | Path  # its text, or its file
    defines: Mapping[str, object] = field(default_factory=dict)
    workload: Mapping[str, object] = field(default_factory=dict)
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Compiled:
    cubin: Path
    dependent_launch: bool
    seconds: float
    warnings: Sequence[str]

    def artifact(self) -> Any:
        return json.loads(self.cubin.with_suffix(".json").read_text())

    def launches(self) -> list[Any]:
        """The artifact of each program that a call runs: the one, or a graph's, in order."""
        artifact = self.artifact()
        if "graph" not in artifact:
            return [artifact]
        kernels, nodes = artifact["kernels"], artifact["graph"]["nodes"]
        return [kernels[node["program"]] for node in nodes if node.get("program") in kernels]

    def code(self) -> list[str | None]:
        """The hash of each program's code, or None from a compiler that is too old to give it."""
        return list(dict.fromkeys(launch.get("code") for launch in self.launches()))

    def modelled_microseconds(self) -> float | None:
        """None where a pin kept the compiler from pricing a program, or it is too old to."""
        times = [launch.get("nests", {}).get("cost_us") for launch in self.launches()]
        return round(sum(times), 2) if all(times) else None

    def facts(self) -> dict[str, object]:
        artifact = self.artifact()
        return {
            "seconds": round(self.seconds, 2),
            "warnings": self.warnings,
            "code": self.code(),
            "cost_model": artifact["configuration"]["cost_model"],
            "modelled_microseconds": self.modelled_microseconds(),
            **artifact.get("resources", {}),
        }


def _edited(path: Path, edits: Mapping[str, str] | None) -> str:
    text = path.read_text()
    for old, new in (edits or {}).items():
        if old not in text:
            raise ValueError(f"{path.name} no longer contains '{old}'")
        text = text.replace(old, new)
    return text


def example(name: str, edits: Mapping[str, str] | None = None) -> str:
    """The text of an example, with each key of `edits` replaced by its value."""
    return _edited(ROOT / "examples" / f"{name}.yaml", edits)


def written_fold(name: str, edits: Mapping[str, str] | None = None) -> str:
    """The same for an example of attention, with a fold in place of its softmax."""
    return _edited(ROOT / "testdata" / "folds" / f"{name}.yaml", edits)


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(error) from error
    if done.returncode != 0:
        raise BuildError(done.stderr.strip() or f"{command[0]} ended with {done.returncode}")
    return done


def cuda_include() -> Path:
    tools = [Path(tool).resolve() for tool in map(shutil.which, ("nvcc", "ptxas")) if tool]
    homes = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), *(t.parents[1] for t in tools)]
    homes += [home for folder in sys.path for home in sorted(Path(folder).glob("nvidia/cu*"))]
    headers = [home / "include/cuda.h" for home in homes]
    headers += Path(os.environ.get("DFC_TOOLS", ROOT / ".tools")).glob("**/include/cuda.h")
    for header in headers:
        if header.is_file():
            return header.parent
    raise BuildError("cuda.h was not found: set CUDA_HOME")


def compile_c(*arguments: str | Path) -> None:
    flags = ("-std=c11", "-D_DEFAULT_SOURCE", "-O2", f"-I{ROOT}", "-isystem", cuda_include())
    run(os.environ.get("CC", "gcc"), *flags, *arguments, "-ldl", "-lm")


def build_library(folder: Path) -> Path:
    """libdfcrt, with the floors of `dfc bench` beside it."""
    library = folder / "libdfcrt.so"
    sources = [path for part in RUNTIME_FOLDERS for path in sorted((ROOT / part).glob("*.c"))]
    sources += [ROOT / "cmd/common" / source for source in FLOOR_SOURCES]
    compile_c("-shared", "-fPIC", *sources, "-o", library)
    return library


def install_package(folder: Path) -> Path:
    """Builds the Python package without the compiler, into a folder to put on the path."""
    settings = ("DFC_RUNTIME_ONLY=1", f"CUDA_HOME={cuda_include().parent}")
    options = ("--no-index", "--no-build-isolation", "--target", folder / "site")
    run("env", *settings, sys.executable, "-m", "pip", "install", *options, ROOT)
    return folder / "site"


def write_program(program: Program, folder: Path) -> list[str]:
    """Writes the files that it needs, and returns the words that give it to a command of dfc."""
    folder.mkdir(parents=True, exist_ok=True)
    source = program.source
    if isinstance(source, str):
        (folder / "program.yaml").write_text(source)
        source = folder / "program.yaml"
    words = [str(source), *(f"-D{name}={value}" for name, value in program.defines.items())]
    if program.workload:
        workload = folder / "workload.yaml"
        workload.write_text(json.dumps(program.workload))
        words.append(f"--workload={workload}")
    return [*words, *program.flags]


def compile_program(
    dfc: Path, program: Program, folder: Path, flags: Sequence[str] = ()
) -> Compiled:
    """Compiles into a folder that holds no other kernel."""
    words, start = write_program(program, folder), time.perf_counter()
    said = run(dfc, "compile", *words, "-o", folder, "--emit", "ptx", *flags).stderr
    seconds, cubin = time.perf_counter() - start, next(folder.glob("*.cubin"))
    dependent = "griddepcontrol" in cubin.with_suffix(".ptx").read_text()
    return Compiled(cubin, dependent, seconds, re.findall(r"(?:warning|performance): (.*)", said))
