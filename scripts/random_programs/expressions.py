"""Expressions. Floats stay near 1, and only exact numbers are compared or rounded to integers, so
`dfc check` can judge every result."""

from collections.abc import Callable

from .accesses import load, unpacked
from .calls import call
from .contractions import contraction
from .extremes import extreme_function, stretched
from .program import FLOATS, INTEGERS, Index, volume
from .scope import Named, Scope

Maker = Callable[[Scope], str]

# R stands for a float, I for an integer, T for a truth value, and E for an exact float.
REAL_FORMS = {"(R + R)": 5, "(R - R)": 2, "(R * R)": 4, "(R * R + R)": 1, "where(T, R, R)": 3}
REAL_FORMS |= dict.fromkeys(["max(R, R)", "min(R, R)", "(R / (1 + abs(R)))", "(-R)"], 1)
REAL_FORMS |= dict.fromkeys(["bf16(R)", "f16(R)", "(I % 7 / 4)", "tanh(R)", "sigmoid(R)"], 1)
RARE_FORMS = ["exp(min(R, 2))", "exp2(-abs(R))", "log(1 + abs(R))", "log2(2 + abs(R))", "erf(R)"]
RARE_FORMS += ["log1p(abs(R))", "sqrt(1 + abs(R))", "rsqrt(1 + abs(R))", "pow(1 + abs(E), 0.7)"]
RARE_FORMS += ["sin(R)", "cos(R)", "floor(E)", "ceil(E)", "round(E)", "f8e4m3(E)", "f8e5m2(E)"]
RARE_FORMS += ["(E // 0.5)", "(E % 0.5)", "bitcast(f32, i32(bitcast(i32, f32(E)) & -4096))"]
RARE_FORMS += ["f4e2m1(E)", "tf32(R)", "min(f8e8m0(E), 4)", "bitcast(f4e2m1, I + 1)"]
INTEGER_FORMS = {"(I + I)": 4, "(I - I)": 2, "(I % 100 * I)": 2, "where(T, I, I)": 2}
INTEGER_FORMS |= dict.fromkeys(["(I // 3)", "(I // 8)", "(I % 16)", "(I % -5)", "(I // I)"], 1)
INTEGER_FORMS |= dict.fromkeys(["(I % I)", "(I >> 2)", "(I << (I & 3))", "(I & I)", "(I | I)"], 1)
INTEGER_FORMS |= dict.fromkeys(["(I ^ I)", "max(I, I)", "min(I, I)", "abs(I)", "(-I)"], 1)
INTEGER_FORMS |= dict.fromkeys(["i8(I)", "u8(I)", "i32(T)", "i8(E * 64)", "i32(E * 8)"], 1)
INTEGER_FORMS |= {"(bitcast(i32, f32(E)) >> 20)": 1, "bitcast(u8, f8e4m3(E))": 1}
INTEGER_FORMS |= {"(I % 9999 * 3000000007 % 1009)": 1, "(i32(I % 9999 * 5000011) >> 22)": 1}
INTEGER_FORMS |= dict.fromkeys(["i4(I)", "u4(E * 8)", "bitcast(i16, I * 77)", "(u32(I) >> 24)"], 1)
TRUTH_FORMS = {"(E > 0)": 3, "(I < I)": 3, "(I % 3 == 0)": 2, "(I != I)": 1, "(E <= E)": 1}
TRUTH_FORMS |= {"(T and T)": 1, "(T or T)": 1, "(not T)": 1}


def filled(scope: Scope, form: str) -> str:
    makers: dict[str, Maker] = {"R": real, "I": integer, "T": truth, "E": exact}
    return "".join(makers[mark](scope.deeper()) if mark in makers else mark for mark in form)


def exact(scope: Scope) -> str:
    with scope.draws.part("exact"):
        return load(scope.program, scope.draws.weighted(FLOATS), scope.some_indices())


def looked_up(scope: Scope) -> str:
    """A load at a computed subscript."""
    row = scope.indices[-1]
    table = scope.program.tensor("inputs", "f32", [scope.program.extent(9), row.room], outside=0)
    return f"{table}[{integer(scope.deeper())} % 11, {row.position}]"


def elsewhere(scope: Scope, axis: Index) -> str:
    """A subscript within the range of `axis`, unless that is empty."""
    low, high, name = f"({axis.low})", f"({axis.high})", axis.name
    near = [f"{low} + {high} - 1 - {name}", f"max({name} - 1, {low})"]
    near += [f"{low} + ({name} + {step}) % ({high} - {low})" for step in (5, 32)]
    if axis in scope.axes and not scope.draws.chance(0.25):
        return scope.draws.pick([name, *near])
    anywhere = scope.draws.pick(["0", *(index.name for index in scope.indices), "I"])
    return f"{low} + {filled(scope, anywhere)} % ({high} - {low})"


def read(scope: Scope, value: Named) -> str:
    moves = scope.draws.chance(0.25)
    subscripts, guards = [], []
    for axis in value.axes:
        held = axis == scope.over and value.tasks is None
        stays = axis in scope.axes and (held or not moves)
        subscripts.append(axis.name if stays else elsewhere(scope, axis))
        if axis not in scope.axes and not axis.never_empty:
            guards.append(f"{axis.low} < {axis.high}")
    text = value.at(subscripts)
    return f"where({' and '.join(guards)}, {text}, 0)" if guards else text


def readable(scope: Scope, is_real: bool) -> dict[Named, float]:
    """The latest values, and those whose axes are in scope, are the likeliest."""
    return {
        value: (4 if set(value.axes) <= set(scope.axes) else 1) / (1 + age)
        for age, value in enumerate(reversed(scope.values))
        if value.is_real == is_real and (scope.over not in value.axes or scope.over in scope.axes)
    }


def reduced(scope: Scope, prefix: str, axes: list[Index], term: str, is_real: bool) -> str:
    """Any of the four plain reductions, or with the prefix "cum" their scans. None grows large."""
    names, count = ", ".join(axis.name for axis in axes), volume(axes)
    factor = f"1 + tanh({term}) / {count}" if is_real else f"1 - ({term}) % 2 * 2"
    total = f"{prefix}sum({names}: {term})"
    forms = {
        f"({total} / {count})" if is_real else total: 3,
        f"{prefix}prod({names}: {factor})": 0.5,
        f"max({prefix}max({names}: {term}), -2)": 1,
        f"min({prefix}min({names}: {term}), 2)": 1,
    }
    return scope.draws.weighted(forms)


def reduction(scope: Scope, term: Maker) -> str:
    draws = scope.draws
    bound = [scope.another_axis(scope.program.spare)]
    if draws.chance(0.15) and scope.within(*bound).has_room:
        bound.append(scope.within(*bound).another_axis(scope.program.spare))
    return reduced(scope, "", bound, term(scope.within(*bound).deeper()), term is real)


def shifted_sum(scope: Scope) -> str:
    """Of exponentials less their largest exponent, which one pass can follow."""
    axis = scope.another_axis(scope.program.spare)
    scope = scope.within(axis).deeper()
    score = load(scope.program, scope.draws.weighted(FLOATS), [*scope.some_indices()[:-1], axis])
    score = stretched(scope, score)
    form = scope.draws.pick(["{}", "{} * R", "R * {} / (1 + abs(R))"])
    term = filled(scope, form).format(f"exp({score} - max({axis.name}: {score}))")
    return f"(sum({axis.name}: {term}) / {volume([axis])})"


def scan(scope: Scope, term: Maker) -> str:
    axis = scope.draws.pick([axis for axis in scope.axes if axis != scope.over])
    return reduced(scope, "cum", [axis], term(scope.deeper()), term is real)


def position(scope: Scope) -> str:
    axis = scope.another_axis(scope.program.spare)
    term = scope.draws.pick([exact, integer])(scope.within(axis).deeper())
    return f"{scope.draws.pick(['argmax', 'argmin'])}({axis.name}: {term})"


def ranking(scope: Scope, is_real: bool) -> str:
    """Of exact numbers, and with weights that add up exactly, so that no order is in doubt."""
    draws = scope.draws
    axis = scope.another_axis(scope.program.spare)
    inner = scope.within(axis).deeper()
    names = [index.name for index in scope.indices]
    place = filled(scope, draws.pick(["0", "2", "I % 9 - 1", *names, *names]))
    if not is_real:
        term = draws.pick([exact, integer])(inner)
        return f"argtopk({axis.name}: {term}, {place})"
    if draws.chance(0.3):
        weight, amount = filled(inner, "I % 3"), draws.pick([0.5, 4.5, 50.5])
        return f"max(cutoff({axis.name}: {exact(inner)}, {weight}, {amount}), -2)"
    return f"max(topk({axis.name}: {draws.pick([exact, real])(inner)}, {place}), -2)"


def common_kinds(scope: Scope, is_real: bool) -> dict[str, float]:
    nests = scope.depth > 0
    return {
        "load": 3,
        "named": 5 * bool(readable(scope, is_real)),
        "constant": 0.4,
        "operation": 2 * scope.depth * nests,
        "reduction": 2 * (nests and scope.has_room),
        "ranking": 0.25 * (nests and scope.has_room),
        "scan": 0.7 * (nests and any(axis != scope.over for axis in scope.axes)),
    }


def real(scope: Scope) -> str:
    program, draws = scope.program, scope.draws
    with draws.part("real"):
        kinds = common_kinds(scope, True)
        kinds["lookup"] = 0.4 * (scope.depth > 0 and bool(scope.indices))
        kinds["extreme"] = 0.4 * (scope.depth > 0)
        kinds["call"] = 2.5 * (scope.depth > 0)
        if program.multiplies and scope.depth > 1 and scope.has_room:
            kinds["contraction"] = 3
        match draws.weighted(kinds):
            case "load":
                return exact(scope)
            case "named":
                return read(scope, draws.weighted(readable(scope, True)))
            case "constant":
                return program.scalar(draws.weighted(FLOATS), 0.75) if draws.chance(0.5) else "0.5"
            case "operation":
                rare = draws.chance(0.2)
                return filled(scope, draws.pick(RARE_FORMS) if rare else draws.weighted(REAL_FORMS))
            case "reduction":
                return shifted_sum(scope) if draws.chance(0.15) else reduction(scope, real)
            case "scan":
                return scan(scope, real)
            case "ranking":
                return ranking(scope, True)
            case "extreme":
                return f"max(min({extreme_function(scope)}, 2), -2)"
            case "call":
                return call(scope, filled)
            case "lookup":
                return looked_up(scope)
            case _:
                return contraction(scope.deeper(), real)


def integer(scope: Scope) -> str:
    program, draws = scope.program, scope.draws
    with draws.part("integer"):
        kinds = common_kinds(scope, False) | {"index": 2 * bool(scope.indices)}
        kinds["unpack"] = 0.4 * bool(scope.indices)
        match draws.weighted(kinds | {"position": kinds["reduction"] / 2}):
            case "unpack":
                type = draws.pick(["u4", "i4", "i8", "u16", "i16"])
                return unpacked(program, type, scope.indices)
            case "load":
                return load(program, draws.weighted(INTEGERS), scope.some_indices())
            case "named":
                return read(scope, draws.weighted(readable(scope, False)))
            case "constant":
                return program.scalar(draws.weighted(INTEGERS), 5) if draws.chance(0.5) else "3"
            case "index":
                return draws.pick(scope.indices).name
            case "operation":
                return filled(scope, draws.weighted(INTEGER_FORMS))
            case "reduction":
                return reduction(scope, integer)
            case "scan":
                return scan(scope, integer)
            case "ranking":
                return ranking(scope, False)
            case _:
                return position(scope)


def truth(scope: Scope) -> str:
    with scope.draws.part("truth"):
        if scope.depth < 0 or not scope.draws.chance(0.85):
            return load(scope.program, "bool", scope.some_indices())
        return filled(scope, scope.draws.weighted(TRUTH_FORMS))


def leading_real(scope: Scope) -> str:
    """The value of a statement: in a program that multiplies, mostly a contraction."""
    with scope.draws.part("leading"):
        if not scope.draws.chance(0.9 * (scope.program.multiplies and scope.has_room)):
            return real(scope)
        product = contraction(scope.deeper(), real)
        form = scope.draws.weighted({"{}": 4, "({} + R)": 2, "tanh({})": 1, "({} * R)": 1})
        return filled(scope.deeper(), form).format(product)
