import importlib
import re
import sys
from pathlib import Path

import pytest
from compiling import SCALE, Compiler
from harness import ROOT, Dfc, has_gpu
from quick_selection import QUICK, selects

from benchmarks import toolchain


@pytest.fixture
def dfc(tmp_path):
    return Dfc(tmp_path)


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)


@pytest.fixture
def scale(compiler):
    """A program that compiles quickly."""
    return compiler.write(SCALE, "scale.yaml")


@pytest.fixture(params=["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each device that runs generated code."""
    return request.param


@pytest.fixture(params=["ref", "host", "emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def anywhere(request):
    """Those, the reference and the host target, for `graphs.run_anywhere`."""
    return request.param


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "libcuda.so.1"
    source = ROOT / "tests/mock/libcuda.c"
    toolchain.compile_c("-O0", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", source, "-o", path)
    return path


@pytest.fixture
def mock_gpu(mock_driver, monkeypatch):
    """The programs that the test starts get the mock for a driver."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_driver.parent))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def gpu_libraries(tmp_path):
    """libdfcrt, and the driver that this process loaded when it looked for a GPU."""
    driver = re.search(r"/\S*/libcuda\.so\S*", Path("/proc/self/maps").read_text())[0]
    return toolchain.build_library(tmp_path), Path(driver)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder in which the Python package is installed."""
    return toolchain.install_package(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def package(site):
    """The Python package, imported."""
    sys.path.insert(0, str(site))
    return importlib.import_module("dfc")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")
    config.addinivalue_line("markers", "quick: a GPU test that tests/gpu/quick.txt lists")
    config.addinivalue_line("markers", "timeout: the seconds that scripts/test-gpu allows a test")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and any(selects(entry, item.nodeid) for entry in QUICK):
            item.add_marker(pytest.mark.quick)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
