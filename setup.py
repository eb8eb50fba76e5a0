"""Builds the wheel: the Python package, and all that `make install` installs.

With DFC_RUNTIME_ONLY=1 it builds dfc-runtime, which is the Python package alone.
With DFC_BUILD=FOLDER it packs that finished build, and does not run make.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.install import install

VERSION = re.findall(r'DFC_VERSION "(.*)"', Path("compiler/driver/version.h").read_text())[0]
RUNTIME_ONLY = os.environ.get("DFC_RUNTIME_ONLY") == "1"
FINISHED_BUILD = os.environ.get("DFC_BUILD")
NATIVE_FOLDERS = ("runtime/python/native", "runtime", "runtime/plan", "runtime/graph")


def run(*command: str) -> None:
    if subprocess.run(command).returncode != 0:
        sys.exit(f"`{shlex.join(command)}` failed; the reason is above.")


def find_cuda_headers() -> str:
    """The system's, else those of NVIDIA's package, which make is then told to use as well."""
    packaged = [str(home) for folder in sys.path for home in Path(folder).glob("nvidia/cu*")]
    for home in [os.environ.get("CUDA_HOME", ""), *packaged]:
        os.environ["CUDA_HOME"] = home
        command = ["scripts/setup/check", "cuda_headers"]
        if found := subprocess.run(command, capture_output=True, text=True).stdout.strip():
            return found
    sys.exit("dfc cannot be built without cuda.h, from CUDA 12 or later: set CUDA_HOME.")


def check_tools(include_folders: list[str], builds_compiler: bool) -> None:
    """Names all that is missing at once, before anything is compiled."""
    c_compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    present = {
        "gcc": shutil.which(c_compiler),
        "python3-dev": any(Path(folder, "Python.h").exists() for folder in include_folders),
        "make": not builds_compiler or shutil.which("make"),
    }
    missing = [f"the Debian or Ubuntu package {name}" for name, has in present.items() if not has]
    if builds_compiler:
        command = ["scripts/setup/check", "missing"]
        missing += subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    if missing:
        sys.exit(
            "\n  ".join(["dfc cannot be built without:", *dict.fromkeys(missing)])
            + "\nInstall what is missing; or run `make setup` in a clone of dfc, "
            "and then `pip install .` there."
        )


class BuildAll(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        self.include_dirs.append(find_cuda_headers())
        builds_compiler = not RUNTIME_ONLY and not FINISHED_BUILD
        check_tools(self.include_dirs, builds_compiler)
        if builds_compiler:
            run("make", "--silent", f"--jobs={len(os.sched_getaffinity(0))}", "BUILD=build")
        super().run()


class InstallAll(install):  # type: ignore[misc]
    """The environment becomes an installation's prefix. `dfc` is the program itself, since a
    launcher in Python would take longer to start than a cached compile takes."""

    def run(self) -> None:
        super().run()
        if not RUNTIME_ONLY:
            run("scripts/package/install", FINISHED_BUILD or "build", VERSION, self.install_data)
            os.renames(Path(self.install_data, "bin/dfc"), Path(self.install_scripts, "dfc"))


native = Extension(
    "dfc._native",
    sorted(str(source) for folder in NATIVE_FOLDERS for source in Path(folder).glob("*.c")),
    include_dirs=["."],
    extra_compile_args=[
        *("-std=c11", "-D_DEFAULT_SOURCE", "-fvisibility=hidden", "-g0"),
        *shlex.split(os.environ.get("CFLAGS", "-O2")),
    ],
    libraries=["dl", "m"],
    py_limited_api=True,
)

# With a folder of its own, a build leaves no stale files for the next one to pack.
with tempfile.TemporaryDirectory() as scratch:
    setup(
        name="dfc-runtime" if RUNTIME_ONLY else "dfc",
        version=VERSION,
        description="Launches the GPU kernels that dfc compiles, on PyTorch, CuPy and JAX arrays"
        if RUNTIME_ONLY
        else "An ahead-of-time compiler of GPU kernels, and its runtime for PyTorch, CuPy and JAX",
        python_requires=">=3.10",
        # For its ptxas, in the release that dfc is tested with.
        install_requires=[] if RUNTIME_ONLY else ["nvidia-cuda-nvcc==13.0.*"],
        packages=["dfc"],
        package_dir={"": "runtime/python"},
        package_data={"dfc": ["py.typed", "*.pyi"]},
        ext_modules=[native],
        cmdclass={"build_ext": BuildAll, "install": InstallAll},
        options={
            "build": {"build_base": scratch},
            "egg_info": {"egg_base": scratch},
            "bdist_wheel": {"py_limited_api": "cp310"},
        },
    )
