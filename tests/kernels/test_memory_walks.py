"""Fused indices, transpositions, windows and blocked products: each gets its own kind of tile, and
the reference's results."""

import json

import pytest
from harness import settings


def program(body, inputs, outputs, tasks, axes="", inouts="", **workload):
    sections = {
        "inputs": inputs,
        "outputs": outputs,
        "inouts": inouts,
        "tasks": tasks,
        "axes": axes,
    }
    lines = [f"{key}: {{{value}}}" for key, value in sections.items() if value]
    lines += ["stages:", "  - map: |", *(f"      {line}" for line in body.split("; "))]
    return "\n".join(["dfc: 1", "name: walk", *lines, f"workload: {json.dumps(workload)}", ""])


def padded(shape, outside=0):
    return f"{{type: '{shape}', outside: {outside}}}"


def artifact(dfc, text, *options):
    dfc("compile", dfc.write(text), "-o", "out", *options)
    return json.loads((dfc.folder / "out" / "walk.json").read_text())


def tiles(dfc, text, *options):
    chosen = artifact(dfc, text, *options)["schedule"]["tiles"]
    return {name: tile["size"] for name, tile in chosen.items()}


def first_lane(operation):
    return operation["layout"].removeprefix("lanes [").split(":")[0]


NCHW = "n: N, c: C, h: H, w: W"
X, Y = "x: 'f16[N, C, H, W]'", "y: 'f16[N, C, H, W]'"
SMALL = {"N": 3, "C": 5, "H": 7, "W": 9}


def image(body, inputs=X, outputs=Y, tasks=NCHW, **rest):
    return program(body, inputs, outputs, tasks, **(SMALL | rest))


SCALED = "y[n, c, h, w] = x[n, c, h, w] * a[c]"
# The program, and the name of the innermost index with open sizes and with fixed ones.
FUSIONS = {
    "copy": (image("y[n, c, h, w] = -x[n, c, h, w]"), "n*c*h*w", "n*c*h*w"),
    "channels": (image(SCALED, X + ", a: 'f32[C]'"), "h*w", "n*c*h*w"),
    "short table": (image(SCALED, X + ", a: " + padded("f32[2]", 3)), "h*w", "n*c*h*w"),
    "columns": (image(SCALED.replace("[c]", "[w]"), X + ", a: 'f32[W]'"), "w", "n*c*h*w"),
    "planes": (image(SCALED.replace("[c]", "[h, w]"), X + ", a: 'f32[H, W]'"), "h*w", "h*w"),
    "index as a value": (image("y[n, c, h, w] = x[n, c, h, w] + w if h != 2"), "w", "n*c*h*w"),
    "shifted": (
        image("y[n, c, h, w] = x[n, c, h, w + 1]", "x: " + padded("f16[N, C, H, W]")),
        "w",
        "w",
    ),
    "cropped": (image("y[n, c, h, w] = x[n, c, h, w]", "x: 'f16[N, C, H, W + 1]'"), "w", "w"),
    "gaps": (
        image(
            "y[n, c, h, w] = x[n, c, h, w]",
            "x: {type: 'f16[N, C, H, W]', strides: ['C * H * (W + 1)', 'H * (W + 1)', W + 1, 1]}",
        ),
        "w",
        "w",
    ),
    "in place": (
        image("y[n, c, h, w] = y[n, c, h, w] * 2", "", "", inouts=Y),
        "n*c*h*w",
        "n*c*h*w",
    ),
    "sums": (
        image(
            "s[c] = sum(n, h, w: x[n, c, h, w]) / max(n, h, w: x[n, c, h, w])",
            outputs="s: 'f32[C]'",
            tasks="c: C",
            axes="n: N, h: H, w: W",
        ),
        "h*w",
        "h*w",
    ),
    "sum of rows": (
        image(
            "s[n, c] = max(h: sum(w: x[n, c, h, w]))",
            outputs="s: 'f32[N, C]'",
            tasks="n: N, c: C",
            axes="h: H, w: W",
        ),
        "w",
        "w",
    ),
}


@pytest.mark.parametrize("fixed", [False, True], ids=["open", "fixed"])
@pytest.mark.parametrize("name", FUSIONS)
def test_indices_are_fused_where_all_accesses_allow(dfc, device, name, fixed):
    text, *innermost = FUSIONS[name]
    options = settings("-D", SMALL) if fixed else []
    assert innermost[fixed] in tiles(dfc, text, *options)
    dfc.check(dfc.write(text), *options, device=device)


@pytest.mark.parametrize("size", ["H", "W"])
def test_a_fused_index_may_be_empty(dfc, device, size):
    dfc.check(dfc.write(FUSIONS["sums"][0]), "--arg", f"{size}=0", device=device)


def test_a_pinned_tile_keeps_its_index_apart(dfc):
    assert tiles(dfc, FUSIONS["copy"][0], "--schedule", "tile.w=8")["w"] == 8


def matrix(body, element="bf16", inputs="", outputs="y: 'E[N, M]'", **rest):
    text = program(body, "x: 'E[M, N]'" + inputs, outputs, "i: M, j: N", **rest)
    return text.replace("E[", f"{element}[")


TRANSPOSITIONS = {
    **{kind: matrix("y[j, i] = x[i, j]", kind) for kind in ["bool", "u8", "bf16", "f32", "i64"]},
    "sum": matrix("y[j, i] = x[i, j] * 2 - z[j, i] + z[j, 0]", "f32", ", z: 'E[N, M]'"),
    "both ways": matrix(
        "z[i, j] = x[i, j]; y[j, i] = x[i, j]", outputs="y: 'E[N, M]', z: 'E[M, N]'"
    ),
    "guard": matrix("y[j, i] = x[i, j] if x[i, j] > 0 or i == j"),
    "addition": matrix("y[j, i] += x[i, j]", "f32", outputs="", inouts="y: 'E[N, M]'"),
}


@pytest.mark.parametrize("shape", [(160, 80), (131, 77)], ids=["aligned", "odd"])
@pytest.mark.parametrize("name", TRANSPOSITIONS)
def test_both_sides_of_a_transposition_coalesce(dfc, device, name, shape):
    text = TRANSPOSITIONS[name].replace("{}", "{{M: {}, N: {}}}".format(*shape))
    for operation in artifact(dfc, text)["operations"]:
        if operation.get("tensor") == "y":
            assert first_lane(operation) == "i"
        if operation.get("tensor") == "x":
            assert first_lane(operation) == "j"
    dfc.check(dfc.write(text), device=device)


@pytest.mark.parametrize("element, load", [("bf16", "ld.global.b64"), ("u8", "ld.global.b32")])
@pytest.mark.parametrize("columns", [64, 61])
def test_a_widening_copy_stores_whole_sectors(dfc, device, element, load, columns):
    text = matrix("y[i, j] = x[i, j] + i", element, outputs="y: 'f32[M, N]'", M=9, N=64)
    operations = artifact(dfc, text)["operations"]
    assert {x["instruction"] for x in operations if "tensor" in x} == {load, "st.global.b128"}
    assert all(x["layout"].startswith("lanes [j:4 j:8") for x in operations if "tensor" in x)
    dfc.check_call(dfc.write(text), {"N": columns}, device=device)


def test_three_channels_go_last_and_are_padded(dfc, device):
    text = image(
        "y[n, h, w, c] = x[n, c, h, w]",
        "x: " + padded("f16[N, 3, H, W]"),
        "y: 'f16[N, H, W, 8]'",
        NCHW.replace("c: C", "c: 8"),
        H=20,
        W=28,
    ).replace('"C": 5, ', "")
    assert {x["instruction"] for x in artifact(dfc, text)["operations"] if "tensor" in x} == {
        "ld.global.b128",
        "st.global.b128",
    }
    dfc.check(dfc.write(text), device=device)


def window(term, axes="r: 5, s: 5", reduction="sum", element="f16", outside=0):
    names = ", ".join(axis.split(":")[0] for axis in axes.split(", "))
    return program(
        f"y[c, i, j] = {reduction}({names}: {term})",
        f"x: {padded(f'{element}[C, H, W]', outside)}, k: '{element}[C, 7, T]'",
        "y: 'f32[C, H, W]'",
        "c: C, i: H, j: W",
        axes,
        C=3,
        H=21,
        W=40,
        T=9,
    )


WINDOWS = {
    "depthwise": window("k[c, r, s] * x[c, i + r - 2, j + s - 2]"),
    "strided": window("k[c, r, s] * x[c, 2 * i + r - 2, j * 2 + s - 2]"),
    "dilated": window("k[c, r, s] * x[c, i + 2 * r - 4, j + 3 * s - 6]"),
    "flipped": window("k[c, r, s] * x[c, i - r + 2, j - s + 1]", element="f32"),
    "mirrored": window("k[c, r, s] * x[c, i + r, W - j - s]"),
    "clamped": window("k[c, r, s] * x[c, max(i + r - 2, 0), min(j + s, W - 1)]"),
    "grouped": window("k[c, r, s] * x[c // 2, i + r, j + s]"),
    "maximum": window("x[c, i + r, j + s]", "r: -1 .. 2, s: -1 .. 2", "max", outside="-inf"),
    "bytes": window("x[c, i + r, j + s]", element="u8", outside=7),
    "open row": window("k[c, 0, s] * x[c, i, j + s - T // 2]", "s: T", element="f32"),
    "open column": window("k[c, 0, s] * x[c, i + s - T // 2, j]", "s: T", element="f32"),
    "two reads": window("x[c, i + r, j + s] * x[0, i + r + 1, j + s - 9]"),
}


@pytest.mark.parametrize(
    "options", [[], ["-DW=40"], ["-DW=37"], ["--arg=T=21"]], ids=["open", "aligned", "odd", "long"]
)
@pytest.mark.parametrize("name", WINDOWS)
def test_each_thread_takes_whole_windows(dfc, device, name, options):
    sizes = (option for option in options if option[1] == "D")
    operations = artifact(dfc, WINDOWS[name], *sizes, "--schedule=nests=whole")["operations"]
    (store,) = (x for x in operations if x.get("tensor") == "y")
    assert "-" not in store["layout"]
    dfc.check(dfc.write(WINDOWS[name]), *options, device=device)


def product(term, b="f32[K, N]", **workload):
    return program(
        f"y[i, j] = max(sum(k: {term}), 0)",
        f"a: 'f32[M, K]', b: '{b}'",
        "y: 'f32[M, N]'",
        "i: M, j: N",
        "k: K",
        **workload,
    )


@pytest.mark.parametrize(
    "term, b",
    [
        ("a[i, k] * b[k, j]", "f32[K, N]"),
        ("a[i, k] * b[j, k]", "f32[N, K]"),
        ("exp(a[i, k]) * (b[k, j] + 1)", "bf16[K, N]"),
    ],
)
@pytest.mark.parametrize(
    "call", [{"M": 132, "N": 72, "K": 40}, {"M": 67, "N": 131, "K": 21}], ids=str
)
def test_a_product_on_fma_is_blocked(dfc, device, term, b, call):
    chosen = tiles(dfc, product(term, b, M=2048, N=2048, K=512))
    assert chosen == {"i": 128, "j": 128, "k": 16}
    dfc.check(dfc.write(product(term, b, **call)), device=device)


@pytest.mark.parametrize(
    ("term", "b", "pins", "rows"),
    [
        ("a[i, k] * b[k, j]", "f32[K, N]", {}, 256),
        ("a[i, k] * b[j, k]", "f32[N, K]", {}, 128),
        ("a[i, k] * (b[k, j] - 1)", "bf16[K, N]", {}, 256),
        *[
            ("a[i, k] * b[k, j]", "f32[K, N]", {"pipeline": kind}, 256)
            for kind in ["prefetch", "double", "async", "tma"]
        ],
    ],
    ids=str,
)
def test_a_long_product_on_fma_is_pipelined(dfc, device, term, b, pins, rows):
    text = product(term, b, M=4096, N=4096, K=512) + "assume: [K % 4 == 0, N % 8 == 0]\n"
    text += f"schedule: {json.dumps(pins)}\n"
    found = artifact(dfc, text)
    assert found["pipeline"]["kind"] == pins.get("pipeline", "specialized")
    assert found["schedule"]["tiles"]["i"]["size"] == rows
    dfc.check_call(dfc.write(text), {"M": 261, "N": 136, "K": 100}, device=device)


@pytest.mark.parametrize("pin", ["pipeline=prefetch", "pipeline=double", "stages=3"])
def test_a_pipeline_on_fma_takes_a_factor_with_odd_rows(dfc, device, pin):
    text = product("a[i, k] * b[k, j]", M=70, N=72, K=301) + "assume: N % 4 == 0\n"
    dfc.check(dfc.write(text), "--schedule", pin, device=device)


@pytest.mark.parametrize(("term", "b"), [("b[k, j]", "f32[K, N]"), ("b[j, k]", "f32[N, K]")])
@pytest.mark.parametrize("side", [1536, 4096], ids=["split", "whole"])
def test_a_pipelined_product_on_fma_does_not_spill(dfc, term, b, side):
    text = product(f"a[i, k] * {term}", b, M=side, N=side, K=8192)
    found = artifact(dfc, text + "assume: [K % 4 == 0, N % 4 == 0]\n")
    assert found["resources"]["spill_bytes"] == 0


@pytest.mark.parametrize("bounds", ["i + 1", "j .. K", "j .. i + 1"])
@pytest.mark.parametrize("pin", ["pipeline=basic", "pipeline=specialized"])
def test_a_product_on_fma_with_a_moving_range_is_blocked(dfc, device, bounds, pin):
    text = product("a[i, k] * b[k, j]", M=2048, N=2048, K=2048).replace("k: K", f"k: {bounds}")
    text += "assume: [K % 4 == 0, N % 4 == 0]\n"
    assert tiles(dfc, text) == {"i": 128, "j": 128, "k": 16}
    call = {"M": 140, "N": 136, "K": 140, "b[k, j]": "where(k == 77, inf, (j * k) % 5 - 2)"}
    dfc.check_call(dfc.write(text), call, "--schedule", pin, device=device)


def test_a_blocked_product_may_be_split(dfc, device):
    text = product("a[i, k] * b[k, j]", M=64, N=64, K=2100)
    assert artifact(dfc, text)["schedule"]["tiles"]["k"] == {"kind": "chunk", "size": 16}
    dfc.check(dfc.write(text), device=device)


ORDERED = """\
dfc: 1
name: walk
inputs: {x: "i32[N]"}
outputs: {y: "i64[2]"}
axes: {t: N}
stages:
  - partial:
      over: t
      state: {total: i64(0), count: i64(0), weighted: i64(0)}
      body: |
        weighted = weighted + sum(t: (count + t - begin(t)) * x[t])
        count = count + end(t) - begin(t)
        total = total + sum(t: x[t])
  - reduce: |
      weighted = left.weighted + right.weighted + left.count * right.total
      count = left.count + right.count
      total = left.total + right.total
  - finalize: |
      y[0] = weighted
      y[1] = count
workload: {N: 30011}
"""


@pytest.mark.parametrize("sms", [1, 3, 11])
def test_lanes_merge_many_parts_in_order(dfc, sms):
    pins = settings("--schedule", {"policy": "capacity", "tile.t": 32})
    dfc("check", dfc.write(ORDERED), "--device", "emu", "--seed", 1, "--sms", sms, *pins)
