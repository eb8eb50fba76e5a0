"""Nests with several loops that read tiles of inputs: each loop is pipelined, loops that follow
each other share a ring, and a ring within another loop has a producer role of its own."""

import json
import re

import pytest
from harness import settings
from schedules import pins
from stage_graphs import plain, program, total

INPUTS = {
    "a": "bf16[N, K]",
    "b": "bf16[N, J]",
    "w": "bf16[D, K]",
    "u": "bf16[D, J]",
    "gate": "bf16[F, K]",
    "up": "bf16[F, K]",
    "down": "bf16[D, F]",
    "p": "i8[N, J]",
    "r": "i8[D, J]",
    "q": "bf16[N, 64]",
    "keys": "bf16[T, 64]",
    "values": "bf16[T, 64]",
    "wide": "bf16[T, F]",
    "head": "bf16[F, 64]",
    "bias": "f32[N, F]",
    "rows": "i32[F]",
}
SIZES = {"N": 70, "K": 328, "J": 208, "D": 72, "F": 136, "T": 200}
VALUES = {"rows[n]": "n * 7 % F"}


def nest(stages, columns="D", **sections):
    """It declares only the tensors, sizes and axes that the stages use."""
    words = set(re.findall(r"\w+", json.dumps([stages, sections])))
    inputs = {name: shape for name, shape in INPUTS.items() if name in words}
    sizes = {n: x for n, x in SIZES.items() if any(n in shape for shape in inputs.values())}
    axes = {"k": "K", "j": "J", "f": "F", "t": "T", "e": 64}
    own = {
        "inputs": dict.fromkeys(["x", "w", "a", "u", "v", "start", "first"]) | inputs,
        "outputs": {"y": f"f32[N, {columns}]"},
        "consts": {"F": None, "D": None} | {n: x for n, x in sizes.items() if n != "N"},
        "tasks": {"d": "D"} if columns == "D" else {},
        "axes": dict.fromkeys("fdk") | {axis: axes[axis] for axis in axes if axis in words},
        "workload": {"N": SIZES["N"], "start[n]": None, "first": None}
        | {key: value for key, value in VALUES.items() if key[:-3] in inputs},
    }
    return program(
        stages, **{key: own.get(key, {}) | sections.get(key, {}) for key in own | sections}
    )


def fold(axis, state, *lines):
    return [{"partial": {"over": axis, "state": state, "body": "\n".join(lines)}}]


def finalize(*lines):
    return [{"finalize": "\n".join(lines)}]


WIDE, OTHER = "sum(k: a[i, k] * w[d, k])", "sum(j: b[i, j] * u[d, j])"
SCORES = "s[t] = sum(e: q[i, e] * keys[t, e]) / 8"
TWO_PASSES = (
    fold("t", {"m": "lowest"}, SCORES, "m = max(m, max(t: s[t]))")
    + finalize("top = m")
    + fold(
        "t",
        {"l": 0, "o[e]": 0},
        SCORES.replace("s[t] =", "again[t] ="),
        "x[t] = exp(again[t] - top)",
        "l = l + sum(t: x[t])",
        "o[e] = o[e] + sum(t: bf16(x[t]) * values[t, e])",
    )
    + finalize("y[i, e] = o[e] / (1 + l)")
)
ATTEND = fold("t", {"o[e]": 0}, SCORES, "o[e] = o[e] + sum(t: bf16(s[t] / 16) * values[t, e])")
HIDDEN = "h[f] = bf16(tanh(sum(k: a[i, k] * gate[f, k]) / 16) * sum(k: a[i, k] * up[f, k]) / 16)"

# Each with the tensors that every kind of pipeline copies.
IN_TURN = {
    "two_sums": (nest(plain(f"y[i, d] = {WIDE} + {OTHER}")), "a w b u"),
    "sum_of_integers": (nest(plain(f"y[i, d] = 4096 * {WIDE} + sum(j: p[i, j] * r[d, j])")), "w r"),
    "three_folds": (
        nest(
            total("k", "s", WIDE, "half = s / 2")
            + total("j", "v", OTHER, "both = half + v")
            + total("k", "x", f"both * {WIDE}", "y[i, d] = x / 256")
        ),
        "a w b u",
    ),
    "product_in_finalize": (nest(total("k", "s", WIDE, f"y[i, d] = s * {OTHER}")), "a w b u"),
    "after_a_plain_fold": (
        nest(total("k", "s", "sum(k: f32(a[i, k]) * a[i, k])", f"y[i, d] = rsqrt(s) * {OTHER}")),
        "b u",
    ),
    "two_passes": (nest(TWO_PASSES, 64), "keys values"),
    "two_causal_passes": (nest(TWO_PASSES, 64, axes={"t": "min(3 * i, T)"}), "keys values"),
    "one_factor_in_two_loops": (
        nest(
            total("k", "s", WIDE, f"y[i, d] = s + {OTHER} * sum(j: b[i, j] * bf16(r[d, j])) / 64"),
            schedule={"tile": {"d": 64, "j": 64}},
        ),
        "b u r",
    ),
}
# The same for producers, which alone gain by a loop of one round, or by a loop within another.
SHORT = {"schedule": {"tile": {"f": 64, "k": 64}}}
NESTED = {
    "projection": (
        nest(
            ATTEND + finalize("y[i, f] = sum(e: bf16(o[e]) * head[f, e])"),
            "F",
            schedule={"tile": {"f": 64}},
        ),
        "keys values head",
    ),
    "gated": (
        nest(plain(HIDDEN, "y[i, d] = sum(f: h[f] * down[d, f])"), **SHORT),
        "a gate up down",
    ),
    "gated_in_finalize": (
        nest(total("j", "s", OTHER, f"{HIDDEN}\ny[i, d] = s + sum(f: h[f] * down[d, f])"), **SHORT),
        "b u a gate up down",
    ),
    "gathered_beside_boxes": (
        nest(
            plain(
                "h[f] = bf16(sum(k: a[i, k] * up[rows[f], k]) / 16)",
                "y[i, d] = sum(f: h[f] * down[d, f])",
            ),
            **SHORT,
        ),
        "a up down",
    ),
    "state_in_the_workspace": (
        nest(
            fold("t", {"o[f]": 0}, SCORES, "o[f] = o[f] + sum(t: bf16(s[t]) * wide[t, f])")
            + finalize("y[i, f] = o[f]"),
            "F",
            axes={"t": "min(3 * i, T)"},
            schedule={"tile": {"f": 64}},
        ),
        "keys wide",
    ),
}
PROGRAMS = IN_TURN | NESTED
KINDS = ["basic", "prefetch", "double", "async", "tma", "specialized"]


def compiled(dfc, name, schedule, *options):
    """The artifact and the Schedule."""
    source = dfc.write(PROGRAMS[name][0])
    dfc("compile", source, "--emit=schedule", *pins(f"policy=cyclic {schedule}"), *options)
    artifact = json.loads((dfc.folder / "graph.json").read_text())
    return artifact, next(dfc.folder.glob("graph*.schedule")).read_text()


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in IN_TURN for kind in KINDS]
    + [(name, "specialized") for name in NESTED],
)
def test_every_loop_is_pipelined_and_right(dfc, device, name, kind):
    source, tensors = PROGRAMS[name]
    artifact, _ = compiled(dfc, name, f"pipeline={kind}")
    assert set(tensors.split()) <= {buffer["tensor"] for buffer in artifact["pipeline"]["buffers"]}
    dfc.check(dfc.write(source), *pins(f"policy=cyclic pipeline={kind} sms=2"), device=device)


@pytest.mark.parametrize(
    "schedule",
    [
        "multiply=wgmma tile.i=128 warps=8 waves=interwave policy=cyclic sms=1",
        "multiply=wgmma stages=2 copy=cp.async policy=cyclic",
        "multiply=mma.sync pipeline=specialized stages=1 policy=cyclic sms=1",
        "pipeline=async plan=host",
    ],
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_right_under_other_pins(dfc, device, name, schedule):
    dfc.check(dfc.write(PROGRAMS[name][0]), *pins(schedule), device=device)


@pytest.mark.parametrize(
    "schedule", ["policy=capacity", "policy=cluster_local cluster=2", "policy=minimax reduce=tree"]
)
@pytest.mark.parametrize("name", ["three_folds", "product_in_finalize", "gated_in_finalize"])
def test_later_loops_run_in_whole_tiles_and_in_merges(dfc, device, name, schedule):
    dfc.check(dfc.write(PROGRAMS[name][0]), *pins(f"{schedule} tile.i=16"), device=device)


@pytest.mark.parametrize("name", ["two_passes", "projection", "gated_in_finalize"])
def test_it_is_right_when_traced(dfc, device, name):
    dfc.check(dfc.write(PROGRAMS[name][0]), "--trace", *pins("policy=cyclic"), device=device)


def test_loops_that_follow_each_other_share_a_ring(dfc):
    artifact, schedule = compiled(dfc, "three_folds", "tile.i=64 tile.d=64 tile.k=64 tile.j=64")
    assert re.findall(r"^ring (\w+)", schedule, re.MULTILINE) == ["main"]
    assert len(re.findall(r"^  loop .*rings=\[main\]", schedule, re.MULTILINE)) == 3
    assert artifact["pipeline"]["stage_bytes"] == 2 * 64 * 64 * 2


def test_both_long_products_stay_in_flight(dfc):
    _, schedule = compiled(dfc, "two_sums", "", *settings("-D", dict.fromkeys("NKJD", 4096)))
    assert schedule.count("overlap=in_flight") == 2


@pytest.mark.parametrize("name", ["gated", "gathered_beside_boxes"])
def test_a_ring_within_a_fold_has_its_own_producers(dfc, name):
    _, schedule = compiled(dfc, name, "warps=4")
    producers = dict(re.findall(r"^ring (\w+) .*producer=(\d)", schedule, re.MULTILINE))
    assert producers == {"main": "1", "deep": "2"}


def test_an_mlp_whose_rows_overflow_l2_is_not_one_nest(dfc):
    """One nest reads the rows of `a` again for each chunk of the hidden layer."""
    source = dfc.write(nest(plain(HIDDEN, "y[i, d] = sum(f: h[f] * down[d, f])")))
    sizes = settings("-D", {"N": 16896, "K": 2048, "F": 2048, "D": 128})
    dfc("compile", source, "--emit=schedule", *sizes)
    assert "ring deep" not in (dfc.folder / "graph.schedule").read_text()


def test_the_schedule_names_ffma(dfc):
    _, schedule = compiled(dfc, "after_a_plain_fold", "")
    assert "atom=ffma" in schedule
