"""Small programs with a `reshare`, each of another shape."""

import json

ARGUMENTS = {
    "inputs": {
        "x": "f32[N, F]",
        "w": "f32[D, F]",
        "a": "bf16[N, 64]",
        "u": "bf16[F, 64]",
        "v": "bf16[D, F]",
        "start": "i32[N]",
        "first": "i32[4]",
    },
    "outputs": {"y": "f32[N, D]"},
}


def over(axis, *lines, reshare=None):
    stage = {"map": {"over": axis, "body": "\n".join(lines)}}
    return [stage, {"reshare": reshare.split()}] if reshare else [stage]


def plain(*lines):
    return [{"map": "\n".join(lines)}]


def total(axis, state, term, finalize):
    return [
        {"partial": {"over": axis, "state": {state: 0}, "body": f"{state} = {state} + {term}"}},
        {"reduce": f"{state} = left.{state} + right.{state}"},
        {"finalize": finalize},
    ]


def along_f(update, **more):
    return [{"partial": {"over": "f", "state": {"o[d]": 0}, "body": f"o[d] = {update}", **more}}]


def program(stages, **sections):
    """The sections add to the usual ones, in which None takes an entry away."""
    usual = ARGUMENTS | {
        "consts": {"F": 72, "D": 40},
        "tasks": {"i": "N"},
        "axes": {"f": "F", "d": "D", "k": 64},
        "workload": {"N": 21, "start[n]": "n * 5 % 50", "first": [0, 9, 9, 21]},
    }
    merged = {key: usual.get(key, {}) | sections.get(key, {}) for key in usual | sections}
    kept = {key: {n: x for n, x in part.items() if x is not None} for key, part in merged.items()}
    filled = {key: part for key, part in kept.items() if part}
    return json.dumps({"dfc": 1, "name": "graph", **filled, "stages": stages}, indent=1)


SQUASH = over("f", "h[f] = tanh(x[i, f])", reshare="h")
MIX = over("d", "y[i, d] = sum(f: h[f] * w[d, f])")
UP = over("f", "h[f] = bf16(sum(k: a[i, k] * u[f, k]) / 8)", reshare="h")
DOWN = over("d", "y[i, d] = sum(f: h[f] * v[d, f])")
RAGGED = {"i": None, "e": 3, "r": "first[e] .. first[e + 1]"}
OPEN = {"F": None, "D": None}


def ragged(stages):
    return program(json.loads(json.dumps(stages).replace("[i, ", "[r, ")), tasks=RAGGED)


def of_every_type():
    types = ["f32", "bf16", "f16", "f8e4m3", "f8e5m2", "i64", "i32", "i8", "u8"]
    lines = [f"as_{type}[f] = {type}(x[i, f] * 4)" for type in types] + ["set[f] = x[i, f] > 0"]
    names = [f"as_{type}" for type in types]
    terms = " + ".join(f"f32({name}[f])" for name in names)
    return program(
        over("f", *lines, reshare=" ".join([*names, "set"]))
        + over("d", f"y[i, d] = sum(f: where(set[f], 1, 2) * ({terms}) * w[d, f])")
    )


def chain(links):
    stages = over("f", "h0[f] = x[i, f]", reshare="h0")
    for n in range(1, links):
        old, new = "fd" if n % 2 else "df"
        line = f"h{n}[{new}] = tanh(sum({old}: h{n - 1}[{old}] * w[d, f]) / 8)"
        stages += over(new, line, reshare=f"h{n}")
    last = f"sum(f: h{links - 1}[f] * w[d, f])" if links % 2 else f"h{links - 1}[D - 1 - d]"
    return program(stages + over("d", f"y[i, d] = {last} + h0[d]"))


PROGRAMS = {
    "no_tensor_cores": program(SQUASH + MIX),
    "two_products": program(UP + DOWN),
    "product_first": program(UP + over("d", "y[i, d] = f32(h[d]) + max(f: h[f])")),
    "product_last": program(over("f", "h[f] = bf16(x[i, f])", reshare="h") + DOWN),
    "three_products": program(
        UP
        + over("d", "g[d] = bf16(sum(f: h[f] * v[d, f]) / 8)", reshare="g")
        + over("f", "z[i, f] = sum(d: g[d] * v[d, f]) + h[f]"),
        outputs={"y": None, "z": "f32[N, F]"},
    ),
    "five_stages": chain(4),
    "every_type": of_every_type(),
    "lacking_indices": program(
        over(
            "f",
            "scalar = x[i, 0]",
            "constant = w[0, 1]",
            "no_task[f] = w[0, f]",
            "no_over[d] = x[i, d]",
            "both[f, d] = x[i, f] * w[d, f]",
            reshare="scalar constant no_task no_over both",
        )
        + over("d", "y[i, d] = scalar * constant + no_over[d] + sum(f: no_task[f] * both[f, d])")
    ),
    "an_index_and_a_bound": program(
        over("f", "row = i", "last = i * 7 % D", "h[f] = x[i, f]", reshare="row last h")
        + over("d", "g[d] = h[d] + row * last", reshare="g")
        + over("d", "y[i, d] = g[last - 1 - d]"),
        axes={"d": "i * 7 % D"},
    ),
    "other_subscripts": program(
        SQUASH + over("d", "y[i, d] = h[F - 1 - d] + h[(7 * d + i) % F] * h[3] + h[start[i]]")
    ),
    "same_axis_twice": program(
        SQUASH + over("f", "z[i, f] = h[f] - h[(f + 1) % F] / sum(f: abs(h[f]))"),
        outputs={"y": None, "z": "f32[N, F]"},
    ),
    "scan_of_the_reshared": program(
        SQUASH + plain("c[f] = cumsum(f: h[f])") + over("d", "y[i, d] = c[d] + argmax(f: h[f])")
    ),
    "shifted_axes": program(SQUASH + MIX, axes={"f": "5 .. F", "d": "3 .. D - 1"}),
    "shifted_products": program(
        UP + DOWN, axes={"f": "5 .. F", "d": "3 .. D"}, tasks={"i": "2 .. N"}
    ),
    "negative_axis": program(
        over("f", "h[f] = x[i, f + 9]", reshare="h")
        + over("d", "y[i, d] = h[d - 9] + max(f: h[f])"),
        axes={"f": "-9 .. F - 9"},
    ),
    "loaded_window": program(SQUASH + MIX, axes={"f": "start[i] .. start[i] + 16"}),
    "loaded_window_of_products": program(UP + DOWN, axes={"f": "start[i] .. start[i] + 22"}),
    "loaded_window_of_a_state": program(
        SQUASH + along_f("o[d] + sum(f: h[f] * w[d % D, f])") + plain("y[i, 0] = sum(d: o[d])"),
        axes={"d": "start[i] .. start[i] + 40000"},
        workload={"N": 1},
        consts={"F": 3},
    ),
    "sliding_window": program(SQUASH + MIX, axes={"f": "i .. i + 33"}),
    "ragged_last_axis": program(SQUASH + MIX, axes={"d": "start[i] % D"}),
    "ragged_rows": ragged(UP + DOWN),
    "two_tiled_tasks": program(
        over("f", "h[f] = x[i, f] * w[j, f]", reshare="h")
        + over("k", "z[i, j, k] = sum(f: h[f] * u[f, k])"),
        tasks={"j": "D"},
        axes={"d": None},
        outputs={"y": None, "z": "f32[N, D, 64]"},
    ),
    "no_tasks": program(
        json.loads(json.dumps(UP + DOWN).replace("[i, ", "[1, ")), tasks={"i": None}
    ),
    "fold_before": program(
        total("k", "s", "sum(k: a[i, k])", "scale = s / 8")
        + over("f", "h[f] = scale * x[i, f]", reshare="h")
        + over("d", "y[i, d] = s + sum(f: h[f] * w[d, f])")
    ),
    "fold_between": program(
        SQUASH
        + total("f", "s", "sum(f: exp(h[f]))", "y[i, 0] = s")
        + over("d", "y[i, d] = h[d] / s if d > 0")
    ),
    "fold_after": program(UP + along_f("o[d] + sum(f: h[f] * v[d, f])") + plain("y[i, d] = o[d]")),
    "recurrence_between": program(
        SQUASH + along_f("o[d] / 2 + h[f] * w[d, f]", step=1) + over("d", "y[i, d] = o[D - 1 - d]")
    ),
    "stores_in_every_stage": program(
        over("f", "h[f] = tanh(x[i, f])", "z[i, f] = h[f]", "n[f] += 1", reshare="h") + MIX,
        outputs={"z": "f32[N, F]"},
        inouts={"n": "i32[F]"},
    ),
    "in_place_last": program(
        over("f", "h[f] = z[i, F - 1 - f]", reshare="h")
        + over("f", "z[i, f] = z[i, f] + h[f] + h[0]"),
        outputs={"y": None},
        inouts={"z": "f32[N, F]"},
    ),
    "in_place_first": program(
        over("f", "h[f] = z[i, f]", "z[i, f] = 2 * h[f]", reshare="h") + MIX,
        inouts={"z": "f32[N, F]"},
    ),
    "overwrites_before_its_product": program(
        over("f", "h[f] = bf16(z[i, f])", reshare="h")
        + plain("z[i, f] = 0")
        + along_f("o[d] + sum(f: h[f] * v[d, f])")
        + plain("y[i, d] = o[d]"),
        inouts={"z": "f32[N, F]"},
    ),
    "in_place_reversed": program(
        SQUASH + over("f", "z[i, f] = z[i, F - 1 - f] + h[0]"),
        outputs={"y": None},
        inouts={"z": "f32[N, F]"},
    ),
}

# Their extents are known only at launch.
OPEN_PROGRAMS = {
    "causal": program(SQUASH + MIX, axes={"f": "i + 1"}),
    "sums": program(SQUASH + MIX, consts=OPEN, workload={"F": 72, "D": 40}),
    "products": program(UP + DOWN, consts=OPEN, workload={"F": 72, "D": 40}),
}

# These run a task tile on one CTA, for the reason given.
NO_GRAPHS = {
    "a stage reads a tensor that an earlier one overwrites": program(
        over("f", "h[f] = x[i, f]", "z[i, f] = h[f]", reshare="h")
        + over("d", "y[i, d] = z[i, d] + h[0]"),
        inouts={"z": "f32[N, F]"},
    ),
    "no later stage reads a reshared temporary": program(SQUASH + over("d", "y[i, d] = w[d, 0]")),
    "it would have more than 64 stages": program(
        [
            stage
            for n in range(64)
            for stage in over("f", f"h{n}[f] = w[0, f] + {n}", reshare=f"h{n}")
        ]
        + over("d", "y[i, d] = h0[d] + h63[d]")
    ),
}
