"""From a cubin or a program to a Kernel."""

import functools
import itertools
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import _native
from ._checkpoint import File
from ._kernel import Kernel


class CompileError(RuntimeError):
    """dfc is missing, or refused the program. The message is dfc's own."""


@functools.cache  # code is never unloaded, so it is loaded once
def _load(cubin: bytes, name: str, host_library: bytes | None) -> object:
    if host_library is None:
        return _native.load(cubin, name, None)
    # Under its own path, the system would take a rebuilt library for the one that it has loaded.
    with tempfile.NamedTemporaryFile(buffering=0, suffix=".so") as copy:
        copy.write(host_library)
        return _native.load(cubin, name, copy.name)


def _library_beside(cubin: File) -> bytes | None:
    """That of a graph's steps on the host."""
    path = Path(cubin).with_suffix(".so")
    return path.read_bytes() if path.is_file() else None


def _names_in(cubin: bytes) -> list[str]:
    names = (_native.kernel_name(cubin, index) for index in itertools.count())
    return sorted(map(str, itertools.takewhile(bool, names)))


def load(path: File, name: str | None = None) -> Kernel:
    """The kernel in a cubin. For a unit, `name` says which."""
    cubin = Path(path).read_bytes()
    names = _names_in(cubin)
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        raise ValueError(f"name one of the kernels in '{path}': {', '.join(names)}")
    return Kernel(_load(cubin, name, _library_beside(path)), name)


def load_all(path: File) -> dict[str, Kernel]:
    """Every kernel in a cubin, by name."""
    cubin = Path(path).read_bytes()
    return {
        name: Kernel(_load(cubin, name, _library_beside(path)), name) for name in _names_in(cubin)
    }


def _settings(option: str, values: Mapping[str, object]) -> list[str]:
    """As in a program's file, {"tile": {"i": 64}} stands for tile.i=64."""
    flags: list[str] = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            flags += _settings(option, {f"{key}.{inner}": x for inner, x in value.items()})
        else:
            spelled = str(value).lower() if isinstance(value, bool) else value
            flags.append(f"--{option}={key}={spelled}")
    return flags


@functools.cache
def _installed_compiler() -> str | None:
    """The dfc of this package's wheel, which is on PATH only while its environment is active."""
    from importlib import metadata  # slow to import, and not needed to load a cubin

    site = str(Path(__file__).parents[1])
    wheels = metadata.distributions(name="dfc", path=[site])
    files = [file.locate() for wheel in wheels for file in wheel.files or () if file.name == "dfc"]
    # The record of a `pip install --target` has the wrong path.
    candidates = [*files, Path(site, "bin/dfc")]
    return next(filter(None, (shutil.which(str(file)) for file in candidates)), None)


def compile(
    path: File,
    /,
    *,
    target: str = "native",
    schedule: Mapping[str, object] | None = None,
    trace: bool = False,
    options: Sequence[str] = (),
    **defines: object,
) -> Kernel:
    """Compiles a program, through dfc's cache, and loads it. Other keywords are defines.

    It runs the dfc that $DFC names, else the one installed with this package, else the one on PATH.
    `options` are passed on to that.
    """
    if isinstance(options, str):
        raise TypeError(f"'options' is a list of words, such as {options.split()}")
    program = os.environ.get("DFC") or _installed_compiler() or "dfc"
    if not shutil.which(program):
        raise CompileError(f"'{program}' was not found: put dfc on PATH, or name it in DFC")
    flags = [f"--target={target}", *(["--trace"] if trace else []), *options]
    flags += _settings("define", defines) + _settings("schedule", schedule or {})
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "compile", *flags, "-o", folder, "--", os.fspath(path)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise CompileError(result.stderr.strip() or f"dfc ended with {result.returncode}")
        if result.stderr:
            warnings.warn(result.stderr.strip(), stacklevel=2)
        cubins = list(Path(folder).glob("*.cubin"))
        if len(cubins) != 1:
            raise CompileError(f"that makes {len(cubins)} cubins: give each setting one value")
        return load(cubins[0])
