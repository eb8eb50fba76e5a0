"""Which nests the search makes of a program, and that each of its rewrites keeps the results."""

import json

import numpy as np
import pytest
from tensors import Tensor


def program(head, *lines):
    body = "".join(f"      {line}\n" for line in lines)
    return f"dfc: 1\nname: sample\n{head.replace('; ', chr(10))}\nstages:\n  - map: |\n{body}"


def defines(sizes):
    return [f"-D{size}" for size in sizes.split()]


def nests_of(dfc, text, *options):
    dfc("compile", dfc.write(text), "-o", "out", *options)
    return json.loads((dfc.folder / "out" / "sample.json").read_text())["nests"]


CONVOLUTION = (
    'inputs: {x: {type: "bf16[N, C, H, H]"%s}, w: "bf16[C, C, R, R]"}; '
    'outputs: {y: "bf16[N, C, OUT, OUT]"}; '
    "tasks: {n: N, k: C, i: OUT, j: OUT}; axes: {c: C, r: R, s: R}"
)
PADDED = CONVOLUTION % ", outside: 0"
PRODUCT = (
    'inputs: {a: "f16[M, K]", b: "f16[K, N]"}; outputs: {c: "f16[M, N]"}; '
    "tasks: {i: M, j: N}; axes: {k: K}"
)
SCATTER = (
    'inputs: {x: "f32[T, D]", row: "i32[T]"}; inouts: {y: "bf16[V, D]"}; '
    "tasks: {t: T}; axes: {d: D}"
)

# Each has its program, sizes to check it at, sizes to choose for, and how many nests it then has.
CASES = {
    "a sum of norms": (
        program(
            'inputs: {x: "f32[B, D]"}; outputs: {y: f32}; axes: {b: B, d: D}',
            "y = sum(b: sqrt(sum(d: x[b, d] * x[b, d])))",
        ),
        "B=9 D=37",
        "B=16384 D=2048",
        2,
    ),
    "an update after a whole sum": (
        program(
            'inputs: {x: "f32[N]"}; inouts: {y: "f32[N]"}; axes: {i: N}',
            "y[i] = y[i] + x[i] * rsqrt(sum(i: y[i] * y[i]))",
        ),
        "N=301",
        "N=33554432",
        2,
    ),
    "a blur in two passes": (
        program(
            'inputs: {x: {type: "f32[H, H]", outside: 0}}; outputs: {y: "f32[H, H]"}; '
            'axes: {i: H, j: H, line: "-4 .. H + 4", t: "-4 .. 5"}',
            "across[line, j] = sum(t: x[line, j + t])",
            "y[i, j] = sum(t: across[i + t, j])",
        ),
        "H=13",
        "H=4096",
        1,
    ),
    "a product added over a task": (
        program(
            'inputs: {a: "f16[J, I]", b: "f16[J, D]"}; inouts: {c: "f32[I, D]"}; '
            "tasks: {j: J}; axes: {i: I, d: D}",
            "c[i, d] += a[j, i] * b[j, d]",
        ),
        "J=40 I=24 D=16",
        "J=1024 I=1024 D=64",
        1,
    ),
    "a product of odd sizes": (
        program(PRODUCT, "c[i, j] = sum(k: a[i, k] * b[k, j])"),
        "M=9 K=67 N=65",
        "M=4001 K=2001 N=3001",
        4,
    ),
    "a product with a scale inside": (
        program(PRODUCT, "c[i, j] = sum(k: 0.5 * a[i, k] * b[k, j] / K)"),
        "M=9 K=32 N=16",
        "M=2048 K=2048 N=2048",
        1,
    ),
    "a channels-first convolution, padded by a mask": (
        program(
            CONVOLUTION % "",
            "inside[r, s] = 0 <= i + r - 1 < H and 0 <= j + s - 1 < H",
            "pixel[c, r, s] = where(inside[r, s], x[n, c, i + r - 1, j + s - 1], 0)",
            "y[n, k, i, j] = sum(c, r, s: pixel[c, r, s] * w[k, c, r, s])",
        ),
        "N=1 C=8 H=5 OUT=5 R=3",
        "N=32 C=128 H=56 OUT=56 R=3",
        3,
    ),
    "a transposed convolution, with odd taps and sizes": (
        program(
            PADDED,
            "row[r] = where((i + 1 - r) % 2 == 0, (i + 1 - r) // 2, -1)",
            "pixel[c, r, s] = where((j + 1 - s) % 2 == 0, x[n, c, row[r], (j + 1 - s) // 2], 0)",
            "y[n, k, i, j] = sum(c, r, s: pixel[c, r, s] * w[c, k, r, s])",
        ),
        "N=1 C=8 H=4 OUT=7 R=3",
        "N=32 C=128 H=30 OUT=59 R=3",
        3,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_rewritten_program_is_right(dfc, device, name):
    text, sizes, _, _ = CASES[name]
    dfc.check(dfc.write(text), *defines(sizes), "--schedule=nests=all", device=device)


@pytest.mark.parametrize("name", CASES)
def test_a_cliff_is_taken_apart(dfc, name):
    text, _, sizes, count = CASES[name]
    nests = nests_of(dfc, text, *defines(sizes))
    costs = {rival["id"]: rival["cost_us"] for rival in nests["candidates"]}
    assert len(nests["kernels"]) == count
    assert costs["the quickest found"] < costs["as written"] / 2
    assert costs["the quickest found"] <= 1.1 * costs["every edge cut"]


def test_a_histogram_gets_copies_only_where_it_gets_no_private_bins(dfc, device):
    text = program(
        'inputs: {x: "u8[N]"}; inouts: {counts: "f32[4]"}; tasks: {i: N}',
        "counts[x[i] % 4] += 1 if x[i] > 9",
    )
    short = [*defines("N=1500"), "--schedule=nests=all"]
    assert [one["name"] for one in nests_of(dfc, text, *short)["temporaries"]] == ["counts_copies"]
    dfc.check(dfc.write(text), *short, device=device)
    assert len(nests_of(dfc, text, *defines("N=33554432"))["kernels"]) == 1


def test_open_sizes_get_an_aligned_version(dfc, device):
    text = program(PRODUCT, "c[i, j] = sum(k: a[i, k] * b[k, j])")
    text += "workload: {M: 2048, K: 2048, N: 2048}\n"
    aligned, general = nests_of(dfc, text)["kernels"]
    assert aligned["condition"] == "K % 8 == 0 and N % 8 == 0"
    assert aligned["cost_us"] < general["cost_us"] / 2


def test_a_scale_that_left_an_empty_sum_leaves_it_zero(dfc, device):
    path = dfc.write(CASES["a product with a scale inside"][0])
    sizes = ["--arg=M=8", "--arg=K=0", "--arg=N=8", "--schedule=nests=all"]
    assert not dfc.run(path, *sizes, device=device)["c"].values.any()


def test_temporaries_that_outgrow_the_arguments_need_a_large_gain(dfc):
    text = program(
        'inputs: {a: "bf16[N, 512]", b: "bf16[N, 512]"}; outputs: {y: "f32[N]", z: "f32[N]"}; '
        "axes: {i: N, j: N, k: 512}",
        "s[i, j] = sum(k: a[i, k] * b[j, k])",
        "y[i] = max(j: s[i, j])",
        "z[j] = max(i: s[i, j])",
    )
    for size in (512, 2048, 8192):
        nests = nests_of(dfc, text + f"workload: {{N: {size}}}\n")
        costs = {rival["id"]: rival["cost_us"] for rival in nests["candidates"]}
        is_square = any("[N, N]" in str(one) for one in nests["temporaries"])
        assert not is_square or 3 * costs["the quickest found"] < costs["as written"]


def test_a_pin_keeps_the_program_whole(dfc):
    text, _, sizes, _ = CASES["a sum of norms"]
    for pin in ("nests=whole", "warps=4", "batch_invariant=true"):
        assert len(nests_of(dfc, text, *defines(sizes), f"--schedule={pin}")["kernels"]) == 1


def test_inouts_that_overwrite_each_other_are_read_first(dfc, device):
    text = program(
        'inouts: {a: "f32[N]", b: "f32[N, 2]"}; axes: {i: N, j: 2}',
        "a[i] = b[i, 0] + a[(i + 1) % N]",
        "b[i, j] = a[N - 1 - i] * j",
    )
    dfc.check(dfc.write(text), "-DN=700", "--schedule=nests=all", device=device)


def test_a_strided_mask_stays_on_another_reduction_over_its_axis(dfc, device):
    text = program(
        'inputs: {x: "f32[2, 4]"}; outputs: {y: "f32[2]"}; tasks: {i: 2}; axes: {j: 4}',
        "kept[j] = (i - j) % 2 == 0",
        "top = max(j: where(kept[j], x[i, j], -inf))",
        "y[i] = sum(j: where(kept[j], top - x[i, j], 0))",
    )
    inputs = {"x": Tensor.of("f32", [[1, 50, 3, 60], [70, 2, 80, 7]])}
    got = dfc.run(dfc.write(text), "--schedule=nests=all", device=device, inputs=inputs)
    assert got["y"].values.tolist() == [2, 5]


def test_a_hash_still_wraps_beside_a_product_in_phases(dfc, device):
    text = program(
        'inputs: {a: "f16[8, 16]", b: "f16[16, 8]", h: "i64[16]"}; '
        'outputs: {y: "f32[16, 8]", z: "i64[16]"}; axes: {i: 16, j: 8, k: 16, u: 16}; '
        f"workload: {{h: {2**62 + 1}}}",
        "y[i, j] = sum(k: a[i // 2, k] * b[k, j])",
        "z[u] = (h[u] * 6 + u) % 3",
    )
    dfc.check(dfc.write(text), "--schedule=nests=all", device=device)


def test_one_term_may_be_added_to_an_empty_tensor(dfc, device):
    text = program('inputs: {k: i32}; inouts: {y: {type: "f32[V]", outside: 0}}', "y[k] += 1")
    options = ["--arg=V=0", "--arg=k=0", "--schedule=nests=all"]
    assert dfc.run(dfc.write(text), *options, device=device)["y"].values.size == 0


@pytest.mark.parametrize("cap", ["cap", "2147483647"])
@pytest.mark.parametrize("pins", [[], ["--schedule=nests=whole"]])
def test_a_cap_on_a_length_does_not_size_a_temporary(dfc, device, cap, pins):
    text = program(
        'inputs: {x: "f32[2, 9]", row: "i32[2, 9]", n: "i32[2]", cap: i32}; '
        f'inouts: {{y: "bf16[500]"}}; tasks: {{b: 2}}; axes: {{t: "min(n[b], {cap})"}}; '
        "workload: {n: [9, 4], cap: 2147483647}",
        "y[row[b, t]] += x[b, t]",
    )
    dfc.check(dfc.write(text), *pins, device=device)


def test_a_scalar_that_caps_a_length_sizes_no_edge(dfc, device):
    text = program(
        'inputs: {x: "f32[2, 9, 4]", n: "i32[2]", cap: i32}; outputs: {y: "f32[2]"}; '
        'tasks: {b: 2}; axes: {t: "min(n[b], cap)", d: 4}; workload: {n: [9, 4], cap: 2147483647}',
        "y[b] = sum(t: abs(sum(d: x[b, t, d])))",
    )
    dfc.check(dfc.write(text), "--schedule=nests=all", device=device)


@pytest.mark.parametrize("pins", [[], ["--schedule=nests=all"]])
def test_an_inout_is_reversed_in_place_through_a_temporary(dfc, device, pins):
    text = program(
        'inouts: {z: "f32[N]"}; axes: {i: N}', "old[i] = z[i] + 1", "z[i] = old[N - 1 - i]"
    )
    inputs = {"z": Tensor.of("f32", np.arange(70000))}
    got = dfc.run(dfc.write(text), *pins, device=device, inputs=inputs)["z"].values
    np.testing.assert_array_equal(got, np.arange(70000, 0, -1))
    assert len(nests_of(dfc, text, "--schedule=nests=whole")["kernels"]) == 1


STENCILS = {
    "outside": ("outside: 7", "g[y - 1, x] + g[y + 1, x] + g[y, x - 1] + g[y, x + 1]"),
    "wrapped": ("align: 16", "sum(u, v: g[(y + u - 1) % H, (x + v - 1) % W]) - g[y, x]"),
    "by columns": ("outside: -1, strides: [1, H]", "sum(u: g[y + u - 1, x])"),
}


@pytest.mark.parametrize("name", STENCILS)
def test_a_stencil_in_place_reads_one_copy(dfc, device, name):
    keys, value = STENCILS[name]
    text = program(
        f'inouts: {{g: {{type: "i32[H, W]", {keys}}}}}; axes: {{y: H, x: W, u: 3, v: 3}}',
        f"g[y, x] = {value}",
    )
    text += "workload: {H: 4096, W: 2048}\n"
    (copy,) = nests_of(dfc, text)["temporaries"]
    assert copy["type"].startswith("i32[W, H]" if "strides" in keys else "i32[H, W]")
    dfc.check_call(dfc.write(text), {"H": 37, "W": 150}, device=device)


def test_a_pool_that_the_workload_fills_is_still_not_copied(dfc):
    text = program(
        'inputs: {slot: "i32[B]"}; inouts: {pool: {type: "f32[SLOTS, C]", outside: 0}}; '
        "tasks: {b: B}; axes: {c: C}",
        "pool[slot[b], c] = pool[slot[b], c - 1] + pool[slot[b], c + 1]",
    )
    text += 'workload: {B: 4, SLOTS: 4, C: 4000000, "slot[b]": b}\n'
    temporaries = nests_of(dfc, text)["temporaries"]
    assert temporaries and all("f32[B, C]" in one["type"] for one in temporaries)


def test_a_pool_is_not_copied_to_protect_its_slots(dfc):
    text = program(
        'inputs: {x: "f32[T, C]", slot: i32}; outputs: {y: "f32[T, C]"}; '
        'inouts: {pool: "f32[SLOTS, C]"}; tasks: {c: C}; axes: {t: T}',
        "y[t, c] = x[t, c] + pool[slot, c]",
        "pool[slot, c] = x[T - 1, c]",
    )
    nests_of(dfc, text + "workload: {T: 8192, C: 8192, SLOTS: 512}\n")
    assert "snapshot" not in (dfc.folder / "out" / "sample.json").read_text()


@pytest.mark.parametrize("kind", ["bf16", "f16"])
@pytest.mark.parametrize("pins", [[], ["--schedule=nests=whole"], ["--schedule=nests=all"]])
def test_narrow_additions_round_once(dfc, device, kind, pins):
    text = program(f'inouts: {{y: "{kind}[2]"}}; tasks: {{i: 5000}}', "y[0] += 0.1")
    inputs = {"y": Tensor.of(kind, [12, -3])}
    for where in (device, "ref"):
        results = dfc.run(dfc.write(text), *pins, device=where, inputs=inputs)
        assert results["y"].values.tolist() == [512, -3]


@pytest.mark.parametrize("rows", [3, 5000])
def test_a_narrow_scatter_takes_the_room_of_its_terms_or_its_target(dfc, device, rows):
    text = program(SCATTER, "y[row[t], d] += x[t, d] if row[t] >= 0")
    sizes = defines(f"T=600 D=8 V={rows}")
    inputs = {
        "x": Tensor.of("f32", np.ones((600, 8))),
        "row": Tensor.of("i32", [2] * 512 + [0] * 80 + [-1] * 8),
        "y": Tensor.of("bf16", np.full((rows, 8), 4)),
    }
    got = dfc.run(dfc.write(text), *sizes, device=device, inputs=inputs)["y"].values
    assert got.T.tolist() == [[84, 4, 516] + [4] * (rows - 3)] * 8
    temporaries = {one["name"]: one for one in nests_of(dfc, text, *sizes)["temporaries"]}
    assert f"f32[{min(rows, 600)}, 8]" in temporaries["y_sums"].values()


def test_code_grows_as_a_chain_of_statements_does(dfc):
    def instructions(count):
        steps = [f"t{n + 1}[d] = t{n}[d] / sum(d: t{n}[d])" for n in range(count)]
        head = 'inputs: {x: "f32[R, D]"}; outputs: {y: "f32[R, D]"}; tasks: {r: R}; axes: {d: D}'
        text = program(head, "t0[d] = x[r, d]", *steps, f"y[r, d] = t{count}[d]")
        nests_of(dfc, text + "workload: {R: 64, D: 300}\n", "--emit=thread")
        return (dfc.folder / "out" / "sample.thread").read_text().count("\n")

    assert instructions(40) < 15 * instructions(4)


def test_a_slow_program_gets_a_warning_at_its_statement(dfc):
    text = """
        dfc: 1
        name: sample
        inputs: {x: "f32[4, 1000000]"}
        outputs: {y: "f32[4]"}
        tasks: {r: 4}
        axes: {t: 1000000}
        stages:
          - partial:
              over: t
              step: 1
              state: {h: 0}
              body: h = tanh(h + x[r, t])
          - finalize: y[r] = h
    """
    said = dfc("compile", dfc.write(text), "-o", "out").stderr
    assert "warning: this takes about" in said
    assert "each step waits for the one before" in said
    assert "hint: take a chunk at a time" in said


def test_a_card_names_its_cost_model(dfc):
    text, sizes, _, _ = CASES["a sum of norms"]
    for options, name in (([], "nvidia-h100"), (["--card=h200"], "nvidia-h200")):
        nests_of(dfc, text, *defines(sizes), *options)
        artifact = json.loads((dfc.folder / "out" / "sample.json").read_text())
        assert artifact["configuration"]["cost_model"].startswith(name)
    assert "h100|h200" in dfc("compile", "program.yaml", "--card=a100", status=2).stderr


IMAGES = 'x: {type: "bf16[N, C, H, H]", outside: 0}'
TAPS = "x[n, c, i + r - 1, j + s - 1]"
SHORT_SUMS = {
    "three channels and three taps": (
        program(
            f'inputs: {{{IMAGES}, w: "bf16[64, C, 3, 3]"}}; outputs: {{y: "f32[N, 64, H, H]"}}; '
            "tasks: {n: N, k: 64, i: H, j: H}; axes: {c: C, r: 3, s: 3}",
            f"y[n, k, i, j] = sum(c, r, s: {TAPS} * w[k, c, r, s])",
        ),
        "C=3",
        "mma",
    ),
    "groups by a quotient": (
        program(
            f'inputs: {{{IMAGES}, w: "bf16[C, 16, 3, 3]"}}; outputs: {{y: "f32[N, C, H, H]"}}; '
            "tasks: {n: N, k: C, i: H, j: H}; axes: {c: 16, r: 3, s: 3}",
            f"y[n, k, i, j] = sum(c, r, s: {TAPS} * w[k, c, r, s])".replace(
                "x[n, c", "x[n, k // 16 * 16 + c"
            ),
        ),
        "C=32",
        "mma",
    ),
    "the gradient of a depthwise filter": (
        program(
            f'inputs: {{{IMAGES}, dy: "bf16[N, C, H, H]"}}; outputs: {{dw: "f32[C, 3, 3]"}}; '
            "tasks: {c: C, r: 3, s: 3}; axes: {n: N, i: H, j: H}",
            f"dw[c, r, s] = sum(n, i, j: dy[n, c, i, j] * {TAPS})",
        ),
        "C=16",
        "fma",
    ),
}


@pytest.mark.parametrize("name", SHORT_SUMS)
def test_a_thin_convolution_gets_the_multiplier_that_suits_it(dfc, device, name):
    text, channels, multiplier = SHORT_SUMS[name]
    path = dfc.write(text + "workload: {N: 1024}\n")
    options = defines(f"{channels} H=56")
    lines = dfc("explain", path, *options).stdout.splitlines()
    (line,) = (line for line in lines if line.split()[:1] == ["contraction"])
    assert multiplier in line.split()[1]
    dfc.check_call(path, {"N": 1}, *options, device=device)


@pytest.mark.parametrize(
    ("axis", "term", "advice"),
    [
        ("i - place[i] .. i + 1", "x[i, d] * x[t, d]", "each 'i' loads bounds of its own"),
        ("16", "x[t, d] * bf16(CODES[code[i, d] & 15])", "pass the list as a tensor"),
    ],
    ids=["ranges", "list"],
)
def test_a_slow_product_is_told_its_own_cause(dfc, axis, term, advice):
    program = dfc.write(f"""\
        dfc: 1
        name: slow
        consts: {{CODES: {[number * number / 7 for number in range(16)]}}}
        inputs: {{x: "bf16[T, 512]", place: "i32[T]", code: "u8[T, 512]"}}
        outputs: {{y: "f32[T]"}}
        tasks: {{i: T}}
        axes: {{t: "{axis}", d: 512}}
        stages:
          - map: "y[i] = max(t: sum(d: {term}))"
        workload: {{T: 131072, "place[i]": i % 1024}}
        """)
    assert advice in dfc("compile", program).stderr


def test_many_short_rows_are_ranked_without_a_shortlist(dfc):
    program = dfc.write("""\
        dfc: 1
        name: route
        inputs: {score: "f32[T, 256]"}
        outputs: {expert: "i32[T, 8]"}
        tasks: {i: T}
        axes: {e: 256, k: 8}
        stages:
          - map: "expert[i, k] = argtopk(e: score[i, e], k)"
        workload: {T: 16384}
        """)
    dfc("compile", program, "--emit", "schedule")
    assert "temporary" not in (dfc.folder / "route.schedule").read_text()
