"""The nests of a split program share one workspace on a real GPU, call after call."""

import pytest
from nests import STANDARDIZE

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["false", "true"], ids=["in_order", "pdl"])
def kernel(request, dfc, package):
    pins = ["--schedule=nests=all", f"--schedule=pdl={request.param}"]
    dfc("compile", dfc.write(STANDARDIZE), "-o", ".", "--target", "native", *pins)
    return package.load(dfc.folder / "standardize.cubin")


def assert_standardized(y, x):
    centred = x.double() - x.double().mean(1, keepdim=True)
    wanted = centred / (centred.abs().mean(1, keepdim=True) + 1)
    torch.testing.assert_close(y, wanted.float(), rtol=1e-4, atol=1e-4)


def test_smaller_calls_after_a_larger_one_give_the_same_bits_each_time(kernel, package):
    shapes = [(700, 40000), (2, 300000), (1, 1), (133, 4097), (0, 8), (3, 1 << 20)]
    inputs = [torch.randn(shape, device="cuda") + 3 for shape in shapes]
    workspace = package.Workspace()
    first = [kernel(x, workspace=workspace) for x in inputs]
    for x, y in zip(reversed(inputs), reversed(first), strict=True):
        assert_standardized(y, x)
        assert torch.equal(kernel(x, workspace=workspace), y)


def test_a_cuda_graph_replays_all_the_nests(kernel, package):
    x = torch.randn(2, 300000, device="cuda")
    workspace, graph = package.Workspace(), torch.cuda.CUDAGraph()
    kernel(x, workspace=workspace)
    with torch.cuda.graph(graph):
        y = kernel(kernel(x, workspace=workspace), workspace=workspace)
    for shift in range(3):
        x.normal_(shift)
        graph.replay()
        once = kernel(x)
        assert_standardized(once, x)
        assert torch.equal(kernel(once), y)
