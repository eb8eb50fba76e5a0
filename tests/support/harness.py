"""Runs the dfc program: the one that $DFC names, or else build/dfc."""

import atexit
import ctypes
import functools
import os
import re
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import tensors

ROOT = Path(__file__).resolve().parents[2]
SHIPPED_EXAMPLES = ROOT / "examples"
SMALL_WORKLOADS = SHIPPED_EXAMPLES / "small"
SHIPPED_FOLDS = ROOT / "testdata" / "folds"
FEATURES = ROOT / "testdata" / "features"
DFC = Path(os.environ.get("DFC", ROOT / "build" / "dfc")).resolve()
SANITIZED = "-fsanitize" in os.environ.get("DFC_TEST_CFLAGS", "")
PIPELINES = ["basic", "prefetch", "double", "async", "tma", "specialized"]
WAVES = ["intrawave", "interwave"]
# The unit tests whose kernels also run on a GPU.
HAND_BUILT = ["hardware", "asynchronous", "group", "cluster"]


def copy_examples():
    """The examples, and those of attention as written folds, at sizes that the emulator runs: each
    has its workload from examples/small/."""
    scratch = Path(tempfile.mkdtemp(prefix="dfc-"))
    atexit.register(shutil.rmtree, scratch)
    shutil.copytree(SHIPPED_EXAMPLES, scratch / "examples", ignore=shutil.ignore_patterns("small"))
    shutil.copytree(SHIPPED_FOLDS, scratch / "folds")
    for small in SMALL_WORKLOADS.iterdir():
        for path in scratch.rglob(small.name):
            program, _ = path.read_text().split("\nworkload:\n")
            path.write_text(f"{program}\nworkload:\n{textwrap.indent(small.read_text(), '  ')}")
    return scratch / "examples", scratch / "folds"


EXAMPLES, FOLDS = copy_examples()


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    started = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return started and count.value > 0


def settings(option, values):
    """settings("-D", {"N": 3}) is ["-D", "N=3"]."""
    return [word for name, value in values.items() for word in (option, f"{name}={value}")]


def edited(text, *replacements):
    for old, new in replacements:
        assert old in text, f"nothing to replace: {old}"
        text = text.replace(old, new)
    return text


class Dfc:
    """Works in one folder, which holds its cache too."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.environment = {"DFC_CACHE_DIR": str(self.cache)}

    def __call__(self, *arguments, status=0, **options):
        command = [str(DFC), *map(str, arguments)]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        allowed = status if isinstance(status, tuple) else [status]
        assert result.returncode in allowed, f"{' '.join(command)}\n{result.stdout}{result.stderr}"
        assert "passed over after an internal error" not in result.stderr, result.stderr
        return result

    def ptxas(self):
        return re.search(r"(?m)^ptxas \S+ \((.*)\)$", self("--version").stdout)[1]

    def write(self, text, name="program.yaml"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def inputs_option(self, inputs):
        tensors.save(self.folder / "in.safetensors", inputs)
        return ["--inputs", self.folder / "in.safetensors"]

    def run(self, program, *options, device="ref", inputs=None):
        """The outputs and inouts of one call."""
        path = self.folder / "out.safetensors"
        given = self.inputs_option(inputs) if inputs else []
        self("run", program, "--device", device, "--outputs", path, *given, *options)
        return tensors.load(path)

    def run_workload(self, program, *options, device="ref"):
        """The arguments that the workload makes, and the results."""
        path = self.folder / "saved.safetensors"
        outputs = self.run(program, "--save-inputs", path, *options, device=device)
        return tensors.load(path), outputs

    def check(self, program, *options, device):
        """`dfc check` passes, with every element judged. The emulator runs once, to save time."""
        once = ["--seed", 1, "--sms", 5] if device == "emu" else []
        report = self("check", program, "--device", device, *once, *options).stdout
        assert "to be judged" not in report, report
        return report

    def inputs_of(self, program, call, *defines):
        """A file of inputs for another call, of the kernel that the program's own workload gets.

        `--arg` would change the workload, and with it the schedule. A file of inputs does not."""
        path = self.folder / "call.safetensors"
        given = (*defines, *settings("--arg", call))
        self("run", program, "--device=ref", "--save-inputs", path, *given)
        return path

    def check_call(self, program, call, *options, device="emu"):
        defines = [option for option in options if str(option).startswith("-D")]
        path = self.inputs_of(program, call, *defines)
        return self.check(program, "--inputs", path, *options, device=device)


# Relative to an element, and to the root mean square of the nonzero ones.
TOLERANCES = {"f32": 1e-4, "f16": 2e-3, "bf16": 1.2e-2, "f8e4m3": 0.07, "f8e5m2": 0.13}


def assert_close(got, wanted, tolerance=None):
    """`got` is a Tensor. `wanted` is an array, or a Tensor that it must equal exactly."""
    exact = isinstance(wanted, tensors.Tensor)
    wanted = wanted.values if exact else np.asarray(wanted)
    assert got.bits.shape == wanted.shape
    if exact or got.type not in TOLERANCES:
        np.testing.assert_array_equal(got.values, wanted)
        return
    tolerance = tolerance or TOLERANCES[got.type]
    sizes = wanted[np.isfinite(wanted) & (wanted != 0)]
    typical = np.sqrt(np.mean(np.square(sizes))) if sizes.size else 0
    np.testing.assert_allclose(got.values, wanted, rtol=tolerance, atol=tolerance * typical)
