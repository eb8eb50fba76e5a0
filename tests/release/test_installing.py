"""`make install`, `make dist`, pip, a fresh clone, and the example project in each build system."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import DFC, ROOT, edited

from benchmarks import toolchain

TOOLS = Path(os.environ.get("DFC_TOOLS", ROOT / ".tools"))
needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no Git checkout")

# One worker installs once for all of them.
pytestmark = pytest.mark.xdist_group("installation")


def run(*command, cwd, status=0, **variables):
    """Outside the make that may have started the tests."""
    environment = {k: v for k, v in os.environ.items() if not re.match("MAKE|MFLAGS|DFC$", k)}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (result.returncode == 0) == (status == 0), result.stdout
    return result.stdout


def package(*words):
    """With the build at hand, whatever options it was made with."""
    return run("make", "-s", "--assume-old=all", f"BUILD={DFC.parent}", *words, cwd=ROOT)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DFC_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    package("install", f"DESTDIR={stage}", "PREFIX=/opt/dfc")
    return stage / "opt/dfc"


def do_the_main_job(prefix, folder, **variables):
    dfc, example = prefix / "bin/dfc", prefix / "share/dfc/examples/gqa_decode.yaml"
    variables |= {"cwd": folder, "DFC_TOOLS": ""}
    assert run(dfc, "compile", example, "-o", "out", **variables) == ""
    assert {path.suffix for path in (folder / "out").iterdir()} == {".cubin", ".h", ".json"}
    run(
        dfc,
        "check",
        example,
        "-DHKV=2",
        "--arg=length=[300, 5]",
        "--seed=1",
        "--sms=3",
        **variables,
    )
    assert re.search(f"found +libdfcrt +{re.escape(str(prefix))}", run(dfc, "doctor", **variables))


def test_what_is_installed(prefix):
    files = """bin/dfc include/dfcrt.h include/dfcrt_graph.h
        lib/libdfcrt.a lib/libdfcrt.so lib/libdfcrt.so.0
        lib/pkgconfig/dfcrt.pc lib/cmake/dfc/dfcConfig.cmake share/dfc/dfc.mk share/man/man1/dfc.1
        share/bash-completion/completions/dfc share/zsh/site-functions/_dfc
        share/fish/vendor_completions.d/dfc.fish share/doc/dfc/README.md
        share/doc/dfc/schemas/program.schema.json"""
    records = [f"share/dfc/{path.relative_to(ROOT)}" for path in ROOT.glob("policy-records/*")]
    assert [name for name in [*files.split(), *records] if not (prefix / name).exists()] == []
    assert "[libdfcrt.so.0]" in run("readelf", "-d", "lib/libdfcrt.so", cwd=prefix)


@pytest.mark.parametrize("library", [["lib/libdfcrt.a"], ["--dynamic", "lib/libdfcrt.so"]])
def test_a_library_exports_what_its_header_declares(prefix, library):
    symbols = run("nm", "--defined-only", "--extern-only", *library, cwd=prefix)
    headers = "".join(path.read_text() for path in prefix.glob("include/*.h"))
    declared = re.findall(r"\b(dfc_\w+)\(", headers)
    assert set(re.findall(r" [B-Z] (\w+)", symbols)) == set(declared)


def test_the_tarball_works_wherever_it_is_unpacked(dfc, tmp_path):
    tarball = package("dist", f"DIST_FOLDER={tmp_path}").strip()
    moved = tmp_path / "another place"
    moved.mkdir()
    run("tar", "-xf", tarball, "--strip-components=1", cwd=moved)
    assert not list(moved.rglob("ptxas"))
    do_the_main_job(moved, tmp_path, DFC_PTXAS=dfc.ptxas())


@needs_git
def test_a_clone_builds_and_installs(dfc, tmp_path):
    run("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), "clone", cwd=tmp_path)
    options = [
        f"PREFIX={tmp_path / 'prefix'}",
        f"DFC_TOOLS={TOOLS}",
        f"INSTALL_PTXAS={dfc.ptxas()}",
    ]
    run("make", "-sj2", "CFLAGS=-O0", "install", *options, cwd=tmp_path / "clone")

    def fingerprint(program):
        run(program, "compile", "examples/rmsnorm.yaml", cwd=tmp_path / "clone", DFC_TOOLS=TOOLS)
        return json.loads((tmp_path / "clone/rmsnorm.json").read_text())["fingerprint"]

    with (tmp_path / "clone/codegen/embed.c").open("a") as source:
        source.write("/* Any edit of dfc may change what it compiles. */\n")
    run("make", "-s", "CFLAGS=-O0", *options, cwd=tmp_path / "clone")
    assert fingerprint("build/dfc") != fingerprint(tmp_path / "prefix/bin/dfc")

    shutil.rmtree(tmp_path / "clone")
    assert os.access(tmp_path / "prefix/libexec/dfc/ptxas", os.X_OK)
    do_the_main_job(tmp_path / "prefix", tmp_path)


def test_plain_make_names_what_is_missing_and_installs_nothing(tmp_path):
    places = [f"BUILD={tmp_path / 'build'}", f"DFC_TOOLS={tmp_path / 'tools'}"]
    log = run("make", *places, "LLVM_CONFIG=absent", cwd=ROOT, status=2)
    assert "LLVM 22" in log and "make setup" in log
    assert not (tmp_path / "tools").exists()


@needs_git
def test_pip_installs_the_compiler_and_the_package(tmp_path, mock_gpu):
    """pip makes a wheel of the URL, and installs that. It is given the build at hand."""
    prefix = tmp_path / "an [environment]"
    python = prefix / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", prefix, cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps"]
    sources = ["--find-links", TOOLS / "wheels", f"git+{ROOT.as_uri()}", "nvidia-cuda-nvcc"]
    run(*pip, *sources, cwd=tmp_path, DFC_BUILD=DFC.parent, CFLAGS="-O0")
    metadata = next(prefix.glob("lib/*/site-packages/dfc-*/METADATA")).read_text()
    assert "Requires-Dist: nvidia-cuda-nvcc" in metadata

    alone = {"PATH": "", "CUDA_HOME": "", "DFC_PTXAS": ""}
    version = run(prefix / "bin/dfc", "--version", cwd=tmp_path, **alone)
    assert re.search(f"ptxas .*{re.escape(str(prefix))}.*/nvidia/cu13/bin/ptxas", version)
    example = prefix / "share/dfc/examples/rmsnorm.yaml"
    run(prefix / "bin/dfc", "compile", example, cwd=tmp_path, **alone)
    assert (tmp_path / "rmsnorm.cubin").exists() and (prefix / "include/dfcrt.h").exists()
    script = f"import dfc; print(dfc.compile({str(example)!r}))"
    assert "gain" in run(python, "-c", script, cwd=tmp_path, **alone)


def test_pip_names_what_is_missing(tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-index", "--no-build-isolation", "--no-deps"]
    log = run(*pip, ROOT, cwd=tmp_path, status=1, LLVM_CONFIG="absent")
    assert re.search(r"cannot be built without:\s+LLVM 22", log) and "make setup" in log


class Project:
    """A copy of examples/project, under one build system."""

    def __init__(self, folder, prefix, system, driver):
        self.folder = shutil.copytree(prefix / "share/dfc/examples/project", folder)
        self.variables = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
        cuda = [f"CUDA_INCLUDE={toolchain.cuda_include()}", f"CUDA_DRIVER={driver}"]
        self.command = ["make", *cuda]
        if system != "make":
            settings = [f"-D{setting}" for setting in [*cuda, f"CMAKE_PREFIX_PATH={prefix}"]]
            self.run("cmake", "-B", "build", "-G", system, *settings)
            self.command = ["cmake", "--build", "build"]

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, **self.variables, **options)

    def build(self, *words, status=0):
        """Whether that ran dfc, and whether it linked."""
        before = self.times()
        self.log = self.run(*self.command, *words, status=status)
        return tuple(old != new for old, new in zip(before, self.times(), strict=True))

    def times(self):
        found = (self.folder.glob(pattern) for pattern in ("build/**/*.stamp", "build/app"))
        return [[path.stat().st_mtime_ns for path in paths] for paths in found]

    def edit(self, name, old, new):
        time.sleep(0.02)  # a file's time has a coarse clock
        path = self.folder / name
        path.write_text(edited(path.read_text(), (old, new)))


@pytest.mark.parametrize("system", ["make", "Unix Makefiles", "Ninja"])
def test_a_build_does_just_the_work_that_an_edit_needs(
    prefix, tmp_path, mock_driver, mock_gpu, system
):
    project = Project(tmp_path / "a project", prefix, system, mock_driver)
    assert project.build() == (True, True)
    assert project.run(project.folder / "build/app").startswith("y has 3 elements")
    assert project.build() == (False, False)

    project.edit("scale.yaml", "tasks:", "# a comment\ntasks:")
    assert project.build() == (True, False)
    assert project.build() == (False, False)

    for edit in [("scale.yaml", "* factor", "/ factor"), ("workload.yaml", "1000000", "5")]:
        project.edit(*edit)
        assert project.build() == (True, True)
        assert project.build() == (False, False)

    project.edit("scale.yaml", "x[i]", "z[i]")
    project.build(status=1)
    assert re.search(r"scale.yaml:\d+:\d+: error", project.log)
    project.edit("scale.yaml", "z[i]", "-x[i]")
    assert project.build() == (True, True)


def test_make_notices_new_options_and_lost_files(prefix, tmp_path, mock_driver, mock_gpu):
    project = Project(tmp_path / "project", prefix, "make", mock_driver)
    project.build()
    (project.folder / "build/scale.h").unlink()
    assert project.build("-j2") == (True, True)
    assert project.build("TARGETS=sm_80,sm_86") == (True, True)
    refusal = project.run(project.folder / "build/app", status=1)
    assert refusal == "the GPU is sm_90, but the kernel was compiled for sm_80, sm_86\n"


def test_cmake_makes_a_library_of_a_unit_for_cxx(prefix, dfc, scale, mock_gpu):
    lists = """\
        cmake_minimum_required(VERSION 3.20)
        project(app CXX)
        find_package(dfc REQUIRED)
        dfc_add_kernels(kernels PROGRAMS scale.yaml DEFINES D=32,64 UNIT all SHARED_RUNTIME)
        add_executable(app app.cpp)
        target_link_libraries(app kernels)
        """
    dfc.write(lists, "CMakeLists.txt")
    main = "int main() { all_kernels all; return all_load_embedded(&all, nullptr); }"
    dfc.write(f'#include "all.h"\n{main}\n', "app.cpp")
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=dfc.folder)
    run("ninja", "-C", "build", cwd=dfc.folder)
    assert "libdfcrt.so.0" in run("readelf", "-d", "build/app", cwd=dfc.folder)
    run(dfc.folder / "build/app", cwd=dfc.folder)


def test_pkg_config_gives_the_flags_of_the_shared_library(prefix, dfc):
    source = dfc.write(
        "#include <dfcrt.h>\nint main(void) { return !dfc_type_name(DFC_F32); }", "a.c"
    )
    found = {"cwd": dfc.folder, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "dfcrt", **found).split()
    run("cc", source, *flags, cwd=dfc.folder)
    run("./a.out", cwd=dfc.folder, LD_LIBRARY_PATH=prefix / "lib")
    assert run("pkg-config", "--modversion", "dfcrt", **found).strip() in dfc("--version").stdout
