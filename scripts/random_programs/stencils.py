"""Programs that can use halos: a chain of steps, each of which reads an input or an earlier step at
the neighbours of its own point."""

from collections.abc import Sequence
from dataclasses import dataclass

from .chains import ENDS, LINKS, loaded, store
from .program import FLOATS, Extent, Index, Program
from .scope import Named, Scope
from .statements import name

STRIDES = {1: 12, 2: 3, 3: 0.5, -1: 1}
TAPS = {3: 6, 2: 2, 5: 2, 9: 1}


@dataclass(frozen=True)
class Source:
    value: Named
    is_padded: bool  # it may be read outside its ranges


def tensor(scope: Scope, section: str = "inputs") -> Source:
    program, draws = scope.program, scope.draws
    outside = draws.weighted({0: 3, 1: 1, None: 1})
    extents = [index.room for index in scope.indices]
    declared = program.tensor(section, draws.weighted(FLOATS), extents, outside)
    return Source(Named(declared, True, scope.axes, tuple(program.tasks)), outside is not None)


def new_tap(program: Program) -> Index:
    """It is no axis of `program.axes`, so only its own step uses it."""
    draws = program.draws
    count, low = draws.weighted(TAPS), draws.pick([0, -1, -4])
    length = program.extent(count) if draws.chance(0.3) else Extent(str(count), count)
    tap = Index(program.fresh("t"), str(low), f"{low} + {length.text}", length, count, -low)
    program.add("axes", f"{tap.name}: {tap.low} .. {tap.high}")
    return tap


def read_at(source: Source, places: Sequence[str], clamps: bool) -> str:
    pairs = list(zip(source.value.axes, places, strict=True))
    if clamps and all(axis.never_empty for axis, _ in pairs):
        return source.value.at([f"min(max({at}, {a.low}), {a.high} - 1)" for a, at in pairs])
    inside = [f"{at} >= {axis.low} and {at} < {axis.high}" for axis, at in pairs if at != axis.name]
    there = source.value.at(places)
    return there if source.is_padded or not inside else f"where({' and '.join(inside)}, {there}, 0)"


def centre(scope: Scope, axis: Index) -> str:
    stride = scope.draws.weighted(STRIDES)
    if stride < 0:
        return f"{axis.high} - {axis.name}"
    return f"{stride} * {axis.name}" if stride > 1 else axis.name


def step(scope: Scope, source: Source) -> Named:
    """Each axis is read through a window, at a few offsets, or in place."""
    program, draws = scope.program, scope.draws
    scope = scope.only(source.value.axes)
    centres: list[str] = []
    taps: list[Index] = []
    for axis in scope.axes:
        with draws.part("place"):
            centres.append(centre(scope, axis))
            if len(taps) < 2 and draws.chance(0.4):
                taps.append(new_tap(program))
                centres[-1] += f" {draws.weighted({'+': 6, '-': 1, '+ 2 *': 1})} {taps[-1].name}"
    clamps = draws.chance(0.2)
    reads = [read_at(source, centres, clamps)]
    for _ in draws.several("neighbour", *([0.2] if taps else [1, 0.8, 0.5, 0.3])):
        shifts = [
            draws.weighted({"": 3, " + 1": 3, " - 1": 3, " + 2": 1, " - 8": 1}) for _ in centres
        ]
        reads.append(read_at(source, [a + b for a, b in zip(centres, shifts, strict=True)], clamps))
    text = f"({' + '.join(reads)}) / {len(reads)}"
    if taps:
        names = ", ".join(tap.name for tap in taps)
        weights = program.tensor("inputs", "f32", [tap.room for tap in taps])
        weight = f"{weights}[{', '.join(tap.position for tap in taps)}]"
        text = draws.weighted(
            {f"sum({names}: {weight} * {text}) / 3": 3, f"max({names}: {text})": 1}
        )
    forms = {"{}": 6, "bf16({})": 1, "max({}, 0)": 1, "f32(i32(4 * {})) / 4": 0.3}
    return name(scope, draws.weighted(forms).format(text))


def add_stencils(body: Scope) -> None:
    draws = body.draws
    scope = body.only(body.program.axes[: draws.weighted({2: 4, 1: 2, 3: 1})])
    kind = draws.weighted({"inputs": 6, "inouts": 1, "any": 1})
    first = Source(name(scope, loaded(scope)), False) if kind == "any" else tensor(scope, kind)
    body.values.append(step(body, first))
    for _ in draws.several("link", 0.85, 0.4, 0.1):
        latest = draws.pick(body.values) if draws.chance(0.15) else body.values[-1]
        if latest.axes and draws.chance(0.8):
            body.values.append(step(body, Source(latest, False)))
        else:
            body.values.append(draws.weighted(LINKS)(body, latest))
    if kind == "inouts" and set(body.values[-1].axes) <= set(scope.axes):
        body.lines.append(f"{first.value} = {body.values[-1]}")
    else:
        store(body, body.values[-1])
    for _ in draws.several("end", 0.25):
        draws.weighted(ENDS)(body, draws.pick(body.values[::-1]))
