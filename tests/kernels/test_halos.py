"""What is read at shifted subscripts is loaded or computed once for a tile and its halo, and read
from shared memory. The Schedule names the way that each edge takes."""

import json

import numpy as np
import pytest
from harness import SHIPPED_EXAMPLES, assert_close, settings
from tensors import Tensor

SHARED = "--schedule=nests=shared"


def program(*body, element="f32", outside=0, inputs="", outputs="y: 'f32[C, H, W]'", axes=""):
    """Over planes of x, with the weights k. No tile divides the workload's sizes."""
    lines = [
        "dfc: 1",
        "name: halo",
        f"inputs: {{x: {{type: '{element}[C, H, W]', outside: {outside}}}, k: 'f32[T]', {inputs}}}",
        f"outputs: {{{outputs}}}",
        "tasks: {c: C}",
        f"axes: {{i: H, j: W, {axes}}}",
        "stages:",
        "  - map: |",
        *(f"      {line}" for line in body),
        "workload: {C: 2, H: 45, W: 150, T: 5}",
    ]
    return "\n".join(lines).replace(", }", "}") + "\n"


def near(name, i="i", j="j"):
    """A temporary may not be read outside its ranges."""
    return f"where(0 <= {i} < H and 0 <= {j} < W, {name}[{i}, {j}], 0)"


def cross(name):
    places = [("i - 1", "j"), ("i + 1", "j"), ("i", "j - 1"), ("i", "j + 1")]
    return " + ".join([f"{name}[i, j]", *(near(name, *place) for place in places)])


FIRST_STEP = "u[i, j] = k[0] * x[c, i, j] + x[c, i - 1, j] + x[c, i + 1, j] - x[c, i, j + 1]"
BLUR = program(
    "across[line, j] = sum(t: k[t + 2] * x[c, line, j + t])",
    "y[c, i, j] = sum(t: k[t + 2] * across[i + t, j])",
    axes="line: -2 .. H + 2, t: -2 .. 3",
)

# Each with the edges that go through shared memory.
PROGRAMS = {
    "neighbours": (program("y[c, i, j] = x[c, i, j - 1] + x[c, i, j + 1]", outside=3), ["x"]),
    "strided neighbours": (
        program("y[c, i, j] = x[c, i, 2 * j - 1] * x[c, i, 2 * j] + x[c, i + 1, 2 * j + 1]"),
        ["x"],
    ),
    "a shift by a size": (
        program("y[c, i, j] = x[c, i, j - T] - x[c, i, j - T + 1]", element="bf16"),
        ["x"],
    ),
    "a separable blur": (BLUR, ["x", "across"]),
    "a blur of open length": (
        program(
            "across[line, j] = sum(t: k[t] * x[c, line, j + t - T // 2])",
            "y[c, i, j] = sum(t: k[t] * across[i + t, j])",
            axes="line: H + T, t: T",
        ),
        ["x", "across"],
    ),
    "three steps": (
        program(FIRST_STEP, f"v[i, j] = {cross('u')}", f"y[c, i, j] = {cross('v')}"),
        ["x", "u", "v"],
    ),
    "a step that is read at two depths": (
        program(FIRST_STEP, f"v[i, j] = {cross('u')}", f"y[c, i, j] = {cross('v')} + {cross('u')}"),
        ["x", "u", "v"],
    ),
    "clamped steps": (
        program(FIRST_STEP, "y[c, i, j] = u[max(i - 1, 0), j] - u[max(i - 2, 0), j]"),
        ["u"],
    ),
    "a convolution and a pooling": (
        program(
            "act[i, j] = max(sum(r, s: k[r + s] * x[c, i + r - 1, j + s - 1]), 0)",
            f"y[c, p, q] = max(r, s: {near('act', '2 * p + r - 1', '2 * q + s - 1')})",
            element="f16",
            outputs="y: 'f16[C, H // 2, W // 2]'",
            axes="p: H // 2, q: W // 2, r: 3, s: 3",
        ),
        ["x", "act"],
    ),
    "integers": (
        program(
            "u[i, j] = i32(x[c, i, j]) * 100000 + x[c, i + 1, j]",
            f"y[c, i, j] = ({cross('u')}) % 1000",
            element="u8",
        ),
        ["x", "u"],
    ),
    "a reduction of the readers": (
        program(
            "u[i, j] = exp(x[c, i, j])",
            f"y[c] = sum(i, j: u[i, j] * {near('u', j='j + 1')})",
            outputs="y: 'f32[C]'",
        ),
        ["u"],
    ),
    "a sum along an axis of the result": (
        program(
            "u[i] = sum(j: x[c, i, j])",
            "y[c, i, j] = x[c, i, j] + u[i] + where(i + 1 < H, u[i + 1], 0)",
        ),
        ["u"],
    ),
    "a factor on the tensor cores": (
        program(
            "pixel[e, r, s, i, j] = x[e, 2 * i + r - 3, 2 * j + s - 3]",
            "y[n, i, j] = sum(e, r, s: pixel[e, r, s, i, j] * w[n, e, r, s]) if c == 0",
            element="bf16",
            inputs="w: 'bf16[16, C, 7, 7]'",
            outputs="y: 'f32[16, H, W]'",
            axes="n: 16, e: C, r: 7, s: 7",
        ),
        ["x"],
    ),
}


def kernels_of(dfc, path, *options):
    dfc("compile", path, "-o", "out", *options)
    (artifact,) = (dfc.folder / "out").glob("*.json")
    return json.loads(artifact.read_text())["nests"]["kernels"]


def edges_of(dfc, path, *options):
    return [
        {edge["name"]: edge["kind"] for edge in kernel["edges"]}
        for kernel in kernels_of(dfc, path, *options)
    ]


@pytest.mark.parametrize("sizes", [{}, {"W": 152, "H": 45}], ids=["open", "aligned"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_shared_edge_is_right(dfc, device, name, sizes):
    text, shared = PROGRAMS[name]
    path, options = dfc.write(text), [SHARED, *settings("-D", sizes)]
    (edges,) = edges_of(dfc, path, *options)
    assert {name for name, kind in edges.items() if kind == "shared"} >= set(shared)
    dfc.check(path, *options, device=device)


@pytest.mark.parametrize(
    "call", [{"H": 1, "W": 1}, {"H": 3, "W": 517}, {"H": 130, "W": 4}], ids=str
)
@pytest.mark.parametrize("name", ["a separable blur", "three steps"])
def test_one_kernel_serves_other_sizes(dfc, device, name, call):
    dfc.check_call(dfc.write(PROGRAMS[name][0]), call, SHARED, device=device)


@pytest.mark.parametrize("pins", [{"tile.i": 3, "tile.j": 20}, {"tile.t": 2, "warps": 1}], ids=str)
def test_a_halo_follows_pinned_tiles(dfc, device, pins):
    dfc.check(dfc.write(BLUR), SHARED, *settings("--schedule", pins), device=device)


def test_what_lies_beyond_a_range_reaches_no_result(dfc, device):
    """The halo also covers the last columns, which no point of `u` has."""
    text = program(
        "u[i, q] = 2 * x[c, i, q]",
        "y[c, i, q] = sum(t: where(q + t < W - 3, u[i, q + t], 0))",
        outputs="y: 'f32[C, H, W - 3]'",
        axes="q: W - 3, t: 4",
    )
    x = np.random.default_rng(0).normal(size=(2, 45, 150)).astype(np.float32)
    x[..., -3:] = np.nan
    path = dfc.write(text)
    assert edges_of(dfc, path, SHARED) == [{"u": "shared"}]
    y = dfc.run(path, SHARED, device=device, inputs={"x": Tensor.of("f32", x)})["y"]
    u = np.pad(2 * x[..., :-3], [(0, 0), (0, 0), (0, 3)])
    assert_close(y, sum(u[..., t : t + 147] for t in range(4)))


def test_an_edge_keeps_its_type(dfc, device):
    """257 and 259 are no bf16. They round to 256 and 260."""
    path = dfc.write(
        program(
            "u[i, j] = bf16(x[c, i, j] + 256)", f"y[c, i, j] = {near('u', j='j + 1')} - u[i, j]"
        )
    )
    assert edges_of(dfc, path, SHARED) == [{"u": "shared"}]
    y = dfc.run(path, SHARED, "--arg=x[c, i, j]=1 + j % 2 * 2", device=device)["y"].values
    assert (y[..., 0:-1:2] == 4).all() and (y[..., 1:-1:2] == -4).all()


def test_a_stencil_in_place_reads_the_old_values(dfc, device):
    text = program(FIRST_STEP, f"x[c, i, j] = {cross('u')}", "y[c, i, j] = u[i, j]")
    tensor = "x: {type: 'f32[C, H, W]', outside: 0}"
    text = text.replace(f"{tensor}, ", "").replace("tasks:", f"inouts: {{{tensor}}}\ntasks:")
    dfc.check(dfc.write(text), SHARED, device=device)


LARGE = settings("-D", {"C": 8, "H": 2048, "W": 2048})


@pytest.mark.parametrize(
    ("options", "wanted"),
    [([], ["shared"]), (["--schedule=nests=all"], ["launch", None])],
    ids=["chosen", "cut"],
)
def test_the_schedule_names_each_edge(dfc, options, wanted):
    edges = edges_of(dfc, dfc.write(BLUR), *LARGE, "--emit=schedule", *options)
    assert [kernel.get("across") for kernel in edges] == wanted
    assert f'edge "across" {wanted[0]}\n' in (dfc.folder / "out/halo.schedule").read_text()
    lines = [line.split() for line in dfc("explain", "out/halo.json").stdout.splitlines()]
    assert ["edges:", wanted[0], "across"] in lines


@pytest.mark.parametrize(
    ("example", "options", "wanted"),
    [
        ("gqa_decode", [], {"page": "inline", "s": "registers"}),
        ("lora", ["--schedule=transport=global"], "workspace"),
        ("lora", ["--schedule=transport=cluster"], "shared"),
    ],
)
def test_the_kinds_within_a_kernel(dfc, example, options, wanted):
    (edges,) = edges_of(dfc, SHIPPED_EXAMPLES / f"{example}.yaml", *options)
    if isinstance(wanted, str):
        assert {kind for kind in edges.values() if kind in ("shared", "workspace")} == {wanted}
    else:
        assert edges.items() >= wanted.items()


def test_neighbours_get_a_halo_only_where_it_is_thin(dfc):
    """Along a third dimension, a tile that fits in shared memory would be mostly halo."""
    steps = ("- 3", "- 2", "- 1", "+ 1", "+ 2", "+ 3")
    plane = " + ".join(f"x[c, i {step}, j] + x[c, i, j {step}]" for step in steps)
    wide = settings("-D", {"C": 1, "H": 4096, "W": 8192})
    assert edges_of(dfc, dfc.write(program(f"y[c, i, j] = {plane}")), *wide) == [{"x": "shared"}]
    cube = program(f"y[c, i, j] = x[c - 1, i, j] + x[c + 1, i, j] + {plane}")
    assert edges_of(dfc, dfc.write(cube), *settings("-D", {"C": 256, "H": 384, "W": 384})) == [{}]


def test_a_short_aligned_window_is_loaded_directly(dfc):
    text = program("y[c, i, j] = max(r, s: x[c, i + r, j + s])", axes="r: 3, s: 3")
    assert edges_of(dfc, dfc.write(text), *LARGE) == [{}]
    assert edges_of(dfc, dfc.write(text), *LARGE[:-1], "W=2047") == [{"x": "shared"}]
