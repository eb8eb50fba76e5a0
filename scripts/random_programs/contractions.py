"""Sums of products of two narrow factors, which belong on the tensor cores."""

from collections.abc import Callable, Sequence

from .accesses import in_memory, load, unpacked
from .program import FLOATS, Extent, Index, volume
from .scope import Scope

NARROW_FLOATS = {"bf16": 6, "f16": 4, "f8e4m3": 1.5, "f8e5m2": 1}
NARROW = NARROW_FLOATS | {"i8": 1.5, "u8": 1, "tf32": 1}
TYPICAL_PRODUCT = {"i8": 4096, "u8": 16384}

Real = Callable[[Scope], str]


def factor(scope: Scope, type: str, indices: Sequence[Index], real: Real) -> str:
    program, draws = scope.program, scope.draws
    with draws.part("factor"):
        if type == "tf32":
            return f"tf32({load(program, 'f32', indices)})"
        forms = {
            "loaded": 40 if program.large else 12,
            "converted": 1.5,
            "masked": 1,
            "unpacked": 0.7,
        }
        if type in NARROW_FLOATS:
            forms |= {
                "packed": 4,
                "microscaled": 1.5,
                "scaled": 1.2,
                "computed": 2.5 * (scope.depth > 0),
            }
        form = draws.weighted(forms)
        if form == "loaded":
            return load(program, type, indices)
        if form == "converted":
            source = draws.weighted(FLOATS) if type in FLOATS else draws.pick(["i8", "u8", "i32"])
            return f"{type}({load(program, source, indices)})"
        if form == "masked":
            first, second = draws.pick(indices).name, draws.pick(indices[::-1]).name
            return f"where(({first} + 2 * {second}) % 5 > 0, {load(program, type, indices)}, 0)"
        if form == "unpacked":
            shift = f"{indices[-1].name} % 2 * 4"
            level = f"(({load(program, 'u8', indices)} >> ({shift})) & 15) - 8"
            return f"{type}(({level}) / 4)" if type in FLOATS else f"{type}({level})"
        if form == "packed":
            return packed(scope, type, indices)
        if form == "microscaled":
            scale = load(program, "f8e8m0", [*indices[:-1], quotient(indices[-1], 32)])
            return f"{type}({unpacked(program, 'f4e2m1', indices)} * {scale})"
        if form == "scaled":
            scale = load(program, draws.pick(["f32", "f16"]), indices[:-1])
            return f"{type}({load(program, 'i8', indices)} * {scale} / 64)"
        axes = [index for index in indices if index in program.axes]
        return f"{type}({real(scope.only(axes).deeper())})"


def quotient(index: Index, group: int) -> Index:
    """It stands for `index` in a tensor whose elements each serve a group of neighbours."""
    count = -(-index.room.value // group)
    return Index(
        f"({index.position} // {group})", "0", str(count), Extent(str(count), count), count
    )


def packed(scope: Scope, type: str, indices: Sequence[Index]) -> str:
    """Several levels to a byte, with a scale for each group of them."""
    draws, along = scope.draws, scope.draws.pick([indices[-1], *indices])
    bits = draws.pick([4, 4, 2])

    def shared(element: str, group: int) -> str:
        grouped = [quotient(index, group) if index == along else index for index in indices]
        return load(scope.program, element, grouped)

    shift = f"{along.position} % {8 // bits} * {bits}"
    level = f"({shared(draws.pick(['u8', 'i8']), 8 // bits)} >> ({shift})) & {2**bits - 1}"
    zero = f"({shared('u8', 32)} & {2**bits - 1})" if draws.chance(0.3) else 2 ** (bits - 1)
    if draws.chance(0.25):
        entries = scope.program.extent(draws.pick([2**bits, 2**bits + 3, 40]))
        level, zero = f"{scope.program.tensor('inputs', type, [entries])}[{level}]", 0
    scale = shared(type, draws.pick([16, 32, 128])) if draws.chance(0.6) else 0.25
    return f"{type}((({level}) - {zero}) * {scale})"


def sides(scope: Scope) -> tuple[list[Index], list[Index]]:
    """Assigns the indices, the longest two to different factors, and some to both."""
    draws = scope.draws
    with draws.part("sides"):
        longest = sorted(scope.indices, key=lambda index: -index.longest)[:2]
        apart = [index for index in scope.indices if index in longest]
        left, right, odd = [], [], scope.program.rarely(0.15)
        for index in scope.indices:
            usual = ("left", "right")[apart.index(index)] if index in apart else "both"
            side = draws.pick(["left", "right", "both"]) if draws.chance(odd) else usual
            left += [index] * (side != "right")
            right += [index] * (side != "left")
        for task in scope.program.tasks:
            if task in left and draws.chance(0.3 if task in right else odd):
                group = draws.pick([2, 2, 4, 4, 16, 3, 64])
                right = [quotient(task, group), *(index for index in right if index != task)]
    return left, right


def contraction(scope: Scope, real: Real, summed: Sequence[Index] = ()) -> str:
    """Over `summed`, or else over axes of its own. The result is a float of about 1."""
    draws = scope.draws
    with draws.part("contraction"):
        used = {x.type: 4 * NARROW[x.type] for x in scope.program.loads if x.type in NARROW}
        type = draws.weighted(NARROW | used)  # so that products share factors
        left, right = sides(scope)
        bound = list(summed)
        for _ in draws.several("tap", 0.1, scope.program.rarely(0.08)):
            if scope.within(*bound).has_room:
                bound.insert(0, scope.within(*bound).another_axis(spare=1 if summed else 32))
        if not summed:
            bound.append(scope.within(*bound).another_axis())
        inner = scope.within(*bound)
        factors = [factor(inner, type, in_memory([*own, *bound]), real) for own in (left, right)]
        if draws.chance(0.3):
            factors.reverse()
    # A power of two, so that the parts of an integer sum stay exact as floats.
    scale = 2 ** (volume(bound).bit_length() // 2) * TYPICAL_PRODUCT.get(type, 1)
    total = f"sum({', '.join(axis.name for axis in bound)}: {' * '.join(factors)})"
    if draws.chance(0.3):
        scalar = scope.program.scalar("f32", 1 / scale)
        scope.program.add("assume", f"- {scalar} > 0")
        return f"({scalar} * {total})"
    return f"({total} / {scale})"
