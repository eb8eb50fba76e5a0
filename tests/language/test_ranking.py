"""topk, argtopk and cutoff, against a model in NumPy. Each algorithm has cases that reach it."""

import json
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from graphs import run_anywhere
from harness import EXAMPLES, settings
from tensors import Tensor

LEAST_I64 = np.iinfo(np.int64).min


def falling_order(row):
    """Stable, with NaN last."""
    return np.argsort(-row if row.dtype.kind == "f" else ~row, kind="stable")


def ranked(row, places):
    """The values and the positions at these places."""
    places = np.asarray(places)
    nothing = -np.inf if row.dtype.kind == "f" else LEAST_I64
    order = np.append(falling_order(row), -1)
    positions = order[np.where((places >= 0) & (places < len(row)), places, -1)]
    return np.append(row, nothing)[positions], positions


def cutoff(row, weights, amount):
    numbers = row[row == row]
    enough = [x for x in np.unique(numbers) if weights[row >= x].sum() >= amount]
    return max(enough) if enough else min(numbers, default=-np.inf)


def awkward(type_name, shape, seed=0):
    """Many ties, and every special value."""
    rng = np.random.default_rng(seed)
    if type_name[0] in "iu":
        limits = np.iinfo(Tensor.of(type_name, 0).bits.dtype)
        values = rng.integers(limits.min, limits.max, shape, endpoint=True)
        special = [limits.min, limits.max, 0, 1, limits.max - 1]
    else:
        values = rng.normal(0, 3, shape)
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, 6e-8]
    values = np.where(rng.random(shape) < 0.3, rng.choice(values.ravel()[:7], shape), values)
    rare = 10 / max(shape[-1], 30)
    return Tensor.of(
        type_name, np.where(rng.random(shape) < rare, rng.choice(special, shape), values)
    )


def kinds_of(dfc, program, *options):
    """Those of the operations in all its nests."""
    dfc("compile", program, "-o", "out", *options)
    (path,) = (dfc.folder / "out").glob("*.json")
    text = json.dumps(json.loads(path.read_text()))
    return [kind for kind in ("sort", "histogram") if f'"kind": "{kind}"' in text]


PLACES = """\
dfc: 1
name: places
inputs: {{x: "{type}[R, N]", length: "i32[R]"}}
outputs: {{value: "{wide}[R, K]", position: "i32[R, K]"}}
tasks: {{r: R}}
axes: {{t: "{range}", j: K}}
stages:
  - map: |
      value[r, j] = topk(t: x[r, t], j)
      position[r, j] = {position}
workload: {{R: 3, N: {N}, K: {K}, length: {N}}}
"""
POSITION = "argtopk(t: x[r, t], j)"


def check_places(dfc, device, tuned, called, fixed="", type_name="f32", **variant):
    """`tuned` and `called` are N and K; `fixed` names those that are consts."""
    ragged, positions = variant.get("ragged"), variant.get("positions", True)
    sizes = dict(zip("NK", tuned, strict=True))
    program = dfc.write(
        PLACES.format(
            type=type_name,
            wide="f32" if type_name[0] in "fb" else "i64",
            range=ragged or "N",
            position=POSITION if positions else 0,
            **sizes,
        )
    )
    defines = settings("-D", {name: sizes[name] for name in fixed})
    for n, k in called:
        x = awkward(type_name, (3, n), seed=n)
        lengths = [n, 0, n // 3] if ragged else [n] * 3
        inputs = {"x": x, "length": Tensor.of("i32", lengths)}
        inputs["value"] = Tensor.of("f32" if type_name[0] in "fb" else "i64", np.zeros((3, k)))
        for where in ("ref", device):
            got = dfc.run(program, *defines, device=where, inputs=inputs)
            for r, length in enumerate(lengths):
                values, wanted = ranked(x.values[r, :length], range(k))
                np.testing.assert_array_equal(got["value"].values[r], values)
                np.testing.assert_array_equal(got["position"].values[r], wanted * positions)
    return kinds_of(dfc, program, *defines)


@pytest.mark.parametrize(
    ("type_name", "n", "k"),
    [("f32", 128, 8), ("bf16", 21, 30), ("f16", 96, 3), ("u8", 600, 600), ("i64", 40, 17)],
)
def test_short_rows_are_sorted_in_registers(dfc, device, type_name, n, k):
    assert check_places(dfc, device, (n, k), [(n, k)], "NK", type_name) == ["sort"]


def test_values_alone(dfc, device):
    check_places(dfc, device, (2048, 2048), [(2048, 2048)], "NK", positions=False)


def test_a_row_longer_than_a_tile(dfc, device):
    check_places(dfc, device, (50, 64), [(0, 64), (700, 64)], "K", "i32", ragged="length[r]")


@pytest.mark.parametrize("ragged", [None, "length[r]"])
def test_few_places_of_long_rows(dfc, device, ragged):
    check_places(dfc, device, (50_000, 10), [(20_011, 10), (5, 10)], "K", ragged=ragged)


def test_more_places_than_a_tile_sorts(dfc, device):
    check_places(dfc, device, (4200, 4200), [(4200, 4200)], "NK", "bf16", positions=False)


@pytest.mark.parametrize("ragged", [None, "min(length[r], N)"])
def test_a_call_asks_for_more_places_than_the_workload(dfc, device, ragged):
    check_places(dfc, device, (30, 8), [(40, 5), (2100, 2110)], ragged=ragged)


SEGMENTS = """\
dfc: 1
name: segments
inputs: {x: "f32[N]", first: "i32[S + 1]"}
outputs: {order: "i32[N]"}
tasks: {s: S}
axes: {t: "first[s] .. first[s + 1]"}
stages:
  - map: |
      order[t] = argtopk(t: x[t], t - begin(t))
workload: {S: 100, N: 1000, "first[s]": 10 * s}
"""


def test_segments_are_sorted_without_temporaries(dfc, device):
    program, x, first = dfc.write(SEGMENTS), awkward("f32", (310,)), [0, 7, 7, 290, 310]
    wanted = [start + falling_order(x.values[start:end]) for start, end in pairwise(first)]
    for where in ("ref", device):
        got = dfc.run(program, device=where, inputs={"x": x, "first": Tensor.of("i32", first)})
        np.testing.assert_array_equal(got["order"].values, np.concatenate(wanted))


ONE_PLACE = """\
dfc: 1
name: one_place
inputs: {{x: "{type}[R, N]", length: "i32[R]", k: "i64[R]"}}
outputs: {{value: "{wide}[R]", position: "i32[R]"}}
tasks: {{r: R}}
axes: {{t: "2 .. length[r]"}}
stages:
  - map: |
      value[r] = topk(t: x[r, t], k[r])
      position[r] = argtopk(t: x[r, t], k[r])
workload: {{R: 8, N: {n}, length: {n}}}
"""


@pytest.mark.parametrize(("type_name", "tuned"), [("f32", 100_000), ("bf16", 300), ("i64", 300)])
def test_one_place_is_selected_by_radix(dfc, device, type_name, tuned):
    wide = "i64" if type_name == "i64" else "f32"
    program = dfc.write(ONE_PLACE.format(type=type_name, wide=wide, n=tuned))
    n = 9000 if tuned > 9000 else 700
    lengths, places = [n, n, n, 50, 50, 1, 3, n], [0, n // 2, n - 3, 48, -1, 0, 0, 1 << 40]
    x = awkward(type_name, (8, n))
    inputs = {"x": x, "length": Tensor.of("i32", lengths), "k": Tensor.of("i64", places)}
    for where in ("ref", device):
        got = dfc.run(program, device=where, inputs=inputs)
        for r, (length, place) in enumerate(zip(lengths, places, strict=True)):
            value, position = ranked(x.values[r, 2:length], place)
            np.testing.assert_array_equal(got["value"].values[r], value)
            assert got["position"].values[r] == (position + 2 if position >= 0 else -1)
    assert kinds_of(dfc, program) == ["histogram"]


CUTOFF = """\
dfc: 1
name: edge
inputs: {{x: "f32[R, N]", w: "f32[R, N]", length: "i32[R]", amount: "f32[R]"}}
outputs: {{edge: "f32[R]"}}
tasks: {{r: R}}
axes: {{t: "length[r]"}}
stages:
  - map: |
      edge[r] = cutoff(t: x[r, t], w[r, t], amount[r])
workload: {{R: 10, N: {n}, length: {n}}}
"""


def cutoff_call(n, scale):
    """Its weights add up exactly, and some amounts are exactly such a sum."""
    x = awkward("f32", (10, n))
    x.bits[9] = np.nan
    weights = np.random.default_rng(1).integers(0, 4, (10, n)) * scale
    total = [weights[r][~np.isnan(x.bits[r])].sum() for r in range(10)]
    amounts = [scale, 37 * scale, total[2] / 2, total[3], total[4] + scale, 0, -1, np.nan, 1, 1]
    lengths = [n] * 8 + [0, n]
    inputs = {"x": x, "w": Tensor.of("f32", weights), "length": Tensor.of("i32", lengths)}
    inputs["amount"] = Tensor.of("f32", amounts)
    rows = zip(x.values, weights, lengths, inputs["amount"].values, strict=True)
    return inputs, [cutoff(row[:length], w[:length], amount) for row, w, length, amount in rows]


@pytest.mark.parametrize("tuned", [200, 100_000])
def test_cutoff(dfc, device, tuned):
    program = dfc.write(CUTOFF.format(n=tuned))
    for scale in (1, 2.0**-140, 2.0**100):
        inputs, wanted = cutoff_call(300, scale)
        for where in ("ref", device):
            got = dfc.run(program, device=where, inputs=inputs)
            np.testing.assert_array_equal(got["edge"].values, wanted)


def test_on_the_host(dfc):
    inputs, wanted = cutoff_call(300, 1)
    got = run_anywhere(dfc, "host", CUTOFF.format(n=300), inputs)
    np.testing.assert_array_equal(got["edge"].values, wanted)
    for type_name, wide in [("f32", "f32"), ("i64", "i64")]:
        text = PLACES.format(
            type=type_name, wide=wide, range="length[r]", position=POSITION, N=50, K=40
        )
        x, lengths = awkward(type_name, (3, 50)), [50, 0, 20]
        got = run_anywhere(dfc, "host", text, {"x": x, "length": Tensor.of("i32", lengths)})
        for r, length in enumerate(lengths):
            values, positions = ranked(x.values[r, :length], range(40))
            np.testing.assert_array_equal(got["value"].values[r], values)
            np.testing.assert_array_equal(got["position"].values[r], positions)


THRESHOLD = """\
dfc: 1
name: threshold
inputs: {{x: "f32[R, N]", length: "i32[R]", k: "i32[R]"}}
outputs: {{y: "f32[R, N]"}}
tasks: {{r: R}}
axes: {{t: "length[r]"}}
stages:
  - map: |
      z[t] = x[r, t]
      kth = topk(t: z[t], k[r])
      {body}
workload: {{R: 8, N: 100000, length: 100000, k: 20}}
"""
CONFINED = {
    "sum": "y[r, 0] = sum(t: where(z[t] >= kth, t % 5, 1)) + 0.5 * min(t: z[t]);"
    "y[r, 1] = max(t: z[t])",
    "argmax": "y[r, 0] = argmax(t: where(z[t] < kth, 1, t % 3 - k[r] % 3))",
    "nucleus": "p[t] = softmax(t: where(z[t] < kth, -inf, z[t] * (abs(z[t]) < 99)));"
    "y[r, 0] = cutoff(t: z[t], where(z[t] > kth, 1, 0), 7); y[r, 1] = cutoff(t: p[t], p[t], 0.3)",
    "compaction": "y[r, cumsum(t: z[t] > kth) - 1] = "
    "cumsum(t: where(z[t] == kth, 7, 2)) if z[t] > kth",
}


@pytest.mark.parametrize("name", CONFINED)
def test_what_a_threshold_masks_goes_through_the_candidates_alone(dfc, device, name):
    body = CONFINED[name].replace("; ", ";").replace(";", "\n      ")
    program, x = dfc.write(THRESHOLD.format(body=body)), awkward("f32", (8, 3000))
    x.bits[:3] = np.nan_to_num(x.bits[:3], posinf=9, neginf=-9)
    x.bits[3] = 1
    lengths, places = [3000, 2990, 3000, 2000, 0, 9, 3000, 3000], [0, 9, 20, 5, 3, 20, -1, 6]
    inputs = {"x": x, "length": Tensor.of("i32", lengths), "k": Tensor.of("i32", places)}
    wanted = dfc.run(program, inputs=inputs)["y"].values
    got = dfc.run(program, device=device, inputs=inputs)["y"].values
    np.testing.assert_allclose(got, wanted, rtol=1e-5)
    dfc("compile", program, "-o", "out", "--emit", "schedule")
    (listing,) = (dfc.folder / "out").glob("*.schedule*")
    reduced = re.findall(r"reduces \[(.*)\]", listing.read_text())
    assert not any("t" in axes.split(", ") for axes in reduced)


ANY_K = {
    "threshold": "y[r, 0] = kth",
    "shared": "y[r, 0] = kth + max(t: z[t]); y[r, 1] = sum(t: z[t] > kth) + max(t: z[t])",
    "nucleus": "y[r, 0] = cutoff(t: z[t], where(z[t] >= kth, 1, 0), 0.5 * k[r])",
    "compaction": CONFINED["compaction"],
    "fold": "y[r, 0] = argmax(t: where(z[t] >= kth, 100, 0) + t % 89)",
}
LISTS = r"t_(?:candidate|listed)\w*"


def tiles_and_loops(dfc, program):
    """By axis of a shortlist: the size of its tiles, and the number of loops along it."""
    dfc("compile", program, "-o", "out", "--emit", "schedule", "--emit", "tile")
    tiles = re.findall(r"tiles sizes=.*", (dfc.folder / "out/threshold.schedule").read_text())
    sizes = {axis: int(size) for axis, size in re.findall(rf"({LISTS}):(\d+)", " ".join(tiles))}
    listing = (dfc.folder / "out/threshold.tile").read_text()
    built = "".join(re.findall(r"^; after build$.*?(?=^; after )", listing, re.M | re.S))
    return sizes, Counter(re.findall(rf"= for ({LISTS})", built))


@pytest.mark.parametrize(("name", "typical"), [*((name, 20) for name in ANY_K), ("threshold", 1)])
def test_a_large_k_takes_long_tiles(dfc, device, name, typical):
    text = THRESHOLD.format(body=ANY_K[name].replace("; ", ";").replace(";", "\n      "))
    program = dfc.write(text.replace("k: 20", f"k: {typical}"))
    places = [typical, 63, 64, 700, 4999, -1]
    x = np.random.default_rng(0).normal(size=(len(places), 5000))
    inputs = {
        "x": Tensor.of("f32", x),
        "length": Tensor.of("i32", [5000] * len(places)),
        "k": Tensor.of("i32", places),
    }
    wanted = dfc.run(program, inputs=inputs)["y"].values
    np.testing.assert_array_equal(
        dfc.run(program, device=device, inputs=inputs)["y"].values, wanted
    )

    sizes, loops = tiles_and_loops(dfc, program)
    assert sizes["t_candidate"] <= 64
    for axis in ("t_candidate", "t_listed"):
        if sizes[axis] < 1024:
            assert sizes[f"{axis}_long"] >= 2048
            assert loops[f"{axis}_long"] == loops[axis] > 0


LONG_ROWS = """\
dfc: 1
name: long_rows
inputs: {{x: "{type}[R, N]", w: "f32[R, D]"}}
outputs: {{y: "f32[R, 4]"}}
tasks: {{r: R}}
axes: {{t: N, d: D, j: 4}}
stages:
  - map: |
      y[r, j] = {value}
workload: {{R: 8, N: 100000, D: 1000}}
"""
LONG = {
    "negative_place": "sum(t: x[r, t] >= topk(t: x[r, t], min(sum(d: w[r, d] > 9), 20) - 1))",
    "rounded_twice": "topk(t: x[r, t] * sum(d: w[r, d] ** 2), j)",
    "fused_twice": "topk(t: x[r, t] * w[r, 0] + w[r, 1], N // 2) + max(t: x[r, t] * w[r, 0])",
    "nucleus": "cutoff(t: softmax(t: 9 * x[r, t]), softmax(t: 9 * x[r, t]), 0.5)",
}


@pytest.mark.parametrize("name", LONG)
def test_long_rows_of_computed_values(dfc, device, name):
    program = dfc.write(LONG_ROWS.format(type="f32", value=LONG[name]))
    dfc.check_call(program, {"N": 2000}, "--schedule=nests=whole", device=device)


def test_a_long_row_keeps_an_infinity_of_eight_bits(dfc, device):
    x = Tensor.of("f8e5m2", np.ones((8, 500)))
    x.bits[:, 77] = 0x7C
    program = dfc.write(LONG_ROWS.format(type="f8e5m2", value="topk(t: x[r, t], j)"))
    got = dfc.run(program, device=device, inputs={"x": x})
    assert got["y"].values.tolist() == [[np.inf, 1, 1, 1]] * 8


def program_of(body, axes="t: N, j: 4", more=""):
    return f"""\
dfc: 1
name: ranks
inputs: {{x: "f32[R, N]", q: "bf16[R, 32]", keys: "bf16[N, 32]"}}
outputs: {{y: "f32[R, 4]"}}
tasks: {{r: R}}
axes: {{{axes}, d: 32}}
stages:
{more}
  - map: |
      {body}
workload: {{R: 70, N: 200}}
"""


STREAMED = """\
  - partial:
      over: t
      state: {"best[j]": -inf}
      body: |
        fresh[j] = topk(t: x[r, t], j)
        best[j] = topk(i: where(i < 4, best[i % 4], fresh[i % 4]), j)
"""
STEPPED = """\
  - partial:
      over: t
      step: 1
      state: {"beam[j]": 0}
      body: |
        beam[j] = topk(i: beam[i // 2] + x[r, (t + i) % N], j) + argtopk(t: x[r, t], j - 1)
"""
COMPOSED = {
    "product": program_of("y[r, j] = topk(t: sum(d: q[r, d] * keys[t, d]), j)"),
    "softmax": program_of("y[r, j] = topk(t: softmax(t: x[r, t]), 3 - j)"),
    "gathered": program_of("y[r, j] = x[r, argtopk(t: -abs(x[r, t]), 2 * j)]"),
    "nested": program_of("y[r, j] = topk(t: min(x[r, t], topk(t: x[r, t], N // 2)), N // 2 + j)"),
    "uniform": program_of("y[r, j] = argtopk(t: x[r, 0], j) + cutoff(t: t % 7, 1, 50 * j)"),
    "chunks": program_of("y[r, j] = best[j]", "t: N, j: 4, i: 8", STREAMED),
    "steps": program_of("y[r, j] = beam[j]", "t: 5, j: 4, i: 8", STEPPED),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_rankings_compose(dfc, device, name):
    dfc.check(dfc.write(COMPOSED[name]), device=device)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("topk(t: x[r, t])", "write topk(AXIS: VALUE, PLACE)"),
        ("cutoff(t: x[r, t], 0.9)", "write cutoff(AXIS: VALUE, WEIGHT, AMOUNT)"),
        ("argtopk(x[r, 0], j)", "write argtopk(AXIS: VALUE, PLACE)"),
        ("topk(t: x[r, t], 1.5)", "a place must be an integer"),
        ("topk(t, d: x[r, t], j)", "runs along one axis"),
        ("sum(t: cutoff(t: x[r, t], 1, t))", "declare a second axis"),
        ("sort(t: x[r, t])", "write topk(t: x, j)"),
    ],
)
def test_mistakes_say_what_to_write(dfc, call, message):
    assert message in dfc("run", dfc.write(program_of(f"y[r, j] = {call}")), status=1).stderr


@pytest.mark.parametrize(("pins", "later"), [([], True), (["--schedule=pdl=false"], False)])
def test_short_nests_start_while_the_one_before_ends(compiler, pins, later):
    compiler.compile(EXAMPLES / "serving/serve_select.yaml", *pins)
    first, *others = compiler.artifact("serve_select.json")["nests"]["kernels"]
    assert not first["launch"]["dependent_launch"]
    assert {nest["launch"]["dependent_launch"] for nest in others} == {later}
