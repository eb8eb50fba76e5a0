"""The kernels of several workloads take turns with one workspace on a real GPU."""

import pytest
from harness import EXAMPLES

torch = pytest.importorskip("torch")

from benchmarks import measure  # noqa: E402
from benchmarks.call import Call  # noqa: E402
from benchmarks.tuned import dense  # noqa: E402

pytestmark = pytest.mark.gpu


def test_each_kernel_is_right_after_any_other(dfc, package):
    shapes = [(4096, 2048, 8192), (16, 64, 1 << 20), (256, 1024, 4096)]
    paths = [dfc.write(f"{{M: {m}, N: {n}, K: {k}}}", f"{m}.yaml") for m, n, k in shapes]
    options = [f"--workload={path}" for path in paths]
    dfc("compile", EXAMPLES / "gemm.yaml", "-o", ".", "--target", "native", *options)
    jobs = [job for shape in shapes for job in dense.gemm_jobs(*shape)]
    kernel, workspace = package.load(dfc.folder / "gemm.cubin"), package.Workspace()
    for job in [*jobs, *reversed(jobs)]:
        job.arguments["c"].zero_()
        Call(kernel, job.arguments, workspace).launch()
        assert job.error(job.arguments) < measure.TOLERANCE
