"""The generated header, the C example, `--device cuda` and `dfc bench`, on a mock driver.

The mock runs no kernel. On its clock a compiled kernel takes 30 us and anything else 20.
"""

import json
import re
import subprocess

import pytest
from calling import STRICT, TIMES, TWO_CONTEXTS, run_c_program, run_example
from compiling import SCALE
from harness import DFC, EXAMPLES, ROOT, edited

from benchmarks import toolchain

LIBRARY = DFC.parent / "libdfcrt.a"
ZEROS = ["--arg", "factor=0"]

pytestmark = pytest.mark.usefixtures("mock_gpu")


def test_the_c_example_builds_and_every_call_succeeds(dfc, mock_driver):
    result = run_example(dfc, LIBRARY, mock_driver)
    assert (result.stderr, result.stdout) == ("", "out[0, 0, 0] is wrong\n")


def test_a_header_refuses_another_programs_cubin(dfc, mock_driver):
    dfc("compile", dfc.write(TIMES), "-o", ".")
    assert run_c_program(TWO_CONTEXTS, dfc.folder, LIBRARY, mock_driver).returncode == 0
    dfc("compile", dfc.write(edited(TIMES, ("x: f32", "x: f16"))), "-o", "other")
    (dfc.folder / "other/times.cubin").replace(dfc.folder / "times.cubin")
    result = run_c_program(TWO_CONTEXTS, dfc.folder, LIBRARY, mock_driver)
    assert "the header declares other arguments" in result.stderr


@pytest.mark.parametrize("name", ["class", "dfc", "dfc_kernel"])
def test_any_names_make_a_valid_header(dfc, name):
    scalars = ["int", "new", "kernel", "error", "stream", "stream_", "NULL", "__FILE_", "_Bool"]
    scalars += ["argument0", "arguments", "DfcTensor", "errno", "linux"]
    declarations = "".join(f"  {scalar}: i32\n" for scalar in scalars)
    program = edited(
        TIMES,
        ("name: times", f"name: {name}"),
        ("outputs:", f"{declarations}assume:\n  - 'int > 0 # */ ??/'\noutputs:"),
    )
    dfc("compile", dfc.write(program), "-o", ".")
    header = dfc.folder / f"{name}.h"
    assert str(dfc.folder) not in header.read_text()
    source = dfc.write(f'#include <errno.h>\n#include "{header}"\n' * 2, "user.c")
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++11"]):
        toolchain.run(*compiler, *STRICT, "-fsyntax-only", "-I", ROOT / "runtime", source)


@pytest.mark.parametrize("command", [["run", "--device", "cuda"], ["bench"]])
def test_a_missing_gpu_is_status_3(dfc, monkeypatch, command):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no GPU" in dfc(*command, dfc.write(TIMES), status=3).stderr


def test_every_driver_symbol_is_in_cuda_12_0():
    """cudaTypedefs.h dates each version of a function, and the symbol NAME_vN is its Nth."""
    sources = [path for part in ("cmd", "runtime") for path in (ROOT / part).rglob("*.[ch]")]
    listed = {name for path in sources for name in re.findall(r"X\((cu\w+)\)", path.read_text())}
    symbols = (
        subprocess.check_output(
            ["cc", "-E", "-P", "-I", ROOT, "-isystem", toolchain.cuda_include(), "-"],
            input=f'#include "cmd/common/device/cuda_session.h"\n{" ".join(listed)}\n',
            text=True,
        )
        .splitlines()[-1]
        .split()
    )
    assert len(symbols) == len(listed) > 40
    typedefs = (toolchain.cuda_include() / "cudaTypedefs.h").read_text()
    for symbol in symbols:
        name, _, number = symbol.partition("_v")
        releases = sorted({int(found) for found in re.findall(rf"PFN_{name}_v(\d+)", typedefs)})
        assert releases[int(number or 1) - 1] <= 12000, symbol


def test_another_architecture_is_status_3(dfc):
    result = dfc("run", dfc.write(TIMES), "--device", "cuda", "--target", "sm_120", status=3)
    assert "compiled for sm_120" in result.stderr


def test_an_inout_travels_to_the_device_and_back(dfc):
    inputs, outputs = dfc.run_workload(EXAMPLES / "ring_copy.yaml", "-DLAYERS=2", device="cuda")
    assert inputs["window"].bits.any()
    assert (outputs["window"].bits == inputs["window"].bits).all()


def test_bench_does_not_time_a_wrong_kernel(dfc):
    result = dfc("bench", dfc.write(TIMES), status=1)
    assert "was not timed" in result.stderr and not result.stdout


def test_bench_reports_the_time_of_one_call(dfc):
    result = dfc("bench", dfc.write(TIMES), *ZEROS, "--json")
    report = json.loads(result.stdout)
    assert report["microseconds"] == pytest.approx(30)
    assert report["read_floor"]["ratio"] == report["copy_floor"]["ratio"] == pytest.approx(1.5)
    assert report["bytes"] == {"read": 4000, "written": 4000, "estimated": False}
    assert "the L2 cache may serve it" in result.stderr
    assert "time / floor 1.500" in dfc("bench", dfc.write(TIMES), *ZEROS).stdout


def test_the_floor_kernels_assemble_without_spills(dfc, monkeypatch):
    ptx = dfc.folder / "floor.ptx"
    monkeypatch.setenv("MOCK_CUDA_PTX", str(ptx))
    dfc("bench", dfc.write(TIMES), *ZEROS, "--schedule", "pdl=true")
    assert "griddepcontrol" in ptx.read_text()
    strict = ["--warn-on-spills", "--warning-as-error"]
    toolchain.run(dfc.ptxas(), "-arch=sm_90", *strict, ptx, "-o", ptx.with_suffix(".cubin"))


UNIT_CALLER = r"""
#include "all.h"
#include <cuda.h>
#include <stdio.h>

static void *allocate(void *left, const DfcOutput *output) {
    size_t *bytes = left;
    return output->bytes <= *bytes ? (*bytes -= output->bytes, (void *)0x200000) : NULL;
}

int main(void) {
    CUcontext context;
    all_kernels all;
    DfcError error;
    if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        all_load_file(&all, "all.cubin", &error))
        return 1;
    size_t left = 2000;
    DfcAllocator allocator = {allocate, &left};
    for (int width = 32; width <= 256; width *= 2) {
        DfcTensor x = {(void *)0x100000, DFC_F32, 2, {3, width}, NULL}, open = DFC_OPEN_TENSOR_INIT;
        DfcOutput y;
        if (all_allocate_outputs(&y, &all, x, open, &allocator, &error) ||
            all_launch(&all, x, y.tensor, NULL, 0, NULL, &error))
            puts(error.message);
        else
            printf("rows of %d, %d apart, in %d bytes\n", (int)y.tensor.shape[1],
                   (int)y.tensor.strides[0], (int)y.bytes);
    }
    all_free(&all);
    return 0;
}
"""


def test_a_unit_picks_by_the_arguments_and_allocates_for_its_pick(dfc, mock_driver):
    padded = edited(SCALE, ("y: f32[N, D]", "y: {type: 'f32[N, D]', strides: [D + 4, 1]}"))
    dfc("compile", dfc.write(padded), "-DD=32,64,128", "--unit=all")
    result = run_c_program(dfc.write(UNIT_CALLER, "caller.c"), dfc.folder, LIBRARY, mock_driver)
    assert result.stdout.splitlines()[:5] == [
        "rows of 32, 36 apart, in 416 bytes",
        "rows of 64, 68 apart, in 800 bytes",
        "the allocator has no 1568 bytes for 'y'",
        "no variant takes these arguments",
        "  scale_D128: 'x' has shape [3, 256], but f32[N, 128] needs [3, 128]",
    ]
