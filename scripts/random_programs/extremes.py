"""Numbers at the ends of their types: huge and tiny floats, subnormals, NaN and infinities, whole
quotients, and integers whose sums overflow 32 bits."""

from collections.abc import Sequence

from .accesses import ONE_TO_ONE, arrange
from .program import Index, subscripted
from .scope import Scope

# Formulas of a workload. H stands for a scrambled number from 0 to 1008.
ANY_SIZE = "(H % 2 * 2 - 1) * (1 + H % 7 / 7) * exp2(H % 276 - 149)"
SPECIAL = "where(H % 23 == 0, nan, where(H % 23 == 1, inf, where(H % 23 == 2, -inf, {})))"
FLOAT_DATA = [ANY_SIZE, SPECIAL.format(ANY_SIZE), SPECIAL.format("H / 500 - 1"), "-80 - H / 40"]
FLOAT_DATA += ["where(H % 3 == 0, 0, (H - 500) * 1e-42)", "where(H % 3 == 0, lowest, H / 100)"]
BYTE_DATA = {"u8": "255 - H % 3", "i8": "H % 3 - 128"}
OVERFLOWING_TERMS = {"u8": 34_000, "i8": 134_000}

# X stands for such a float, and W for a whole number.
FUNCTIONS = ["exp(X)", "exp2(X)", "sigmoid(X)", "tanh(X)", "erf(X)", "sin(X)", "cos(X)", "log(X)"]
FUNCTIONS += ["log2(X)", "log1p(X)", "sqrt(X)", "rsqrt(X)", "pow(X, 0.7)", "pow(W, W % 4)"]
FUNCTIONS += ["(X / X)", "(X * X)", "(X % X)", "max(X, X)", "(exp(X) * 1e38)", "floor(W / W)"]


def drawn(scope: Scope, type: str, indices: Sequence[Index], formula: str) -> str:
    """A load from a new tensor that the formula fills."""
    program = scope.program
    access = arrange(program, indices, ONE_TO_ONE)
    text = access.declare("inputs", type)
    places = [f"p{dimension}" for dimension in range(max(len(access.extents), 1))]
    terms = [f"{place} * {37 + 94 * dimension}" for dimension, place in enumerate(places)]
    scrambled = f"(({' + '.join(terms)} + {program.names['x'] * 131}) % 1009)"
    key = subscripted(text.partition("[")[0], places)
    program.add("workload", f"{key}: {formula.replace('H', scrambled)}")
    return text


def extreme_float(scope: Scope, indices: Sequence[Index]) -> str:
    with scope.draws.part("extreme"):
        type = scope.draws.weighted({"f32": 3, "bf16": 1})
        return drawn(scope, type, indices, scope.draws.pick(FLOAT_DATA))


def whole_number(scope: Scope) -> str:
    with scope.draws.part("whole"):
        formula = scope.draws.pick(["H % 12 + 1", "(H % 40 + 1) * 27720"])
        return drawn(scope, "f32", scope.some_indices(), formula)


def extreme_function(scope: Scope) -> str:
    """Its result may be any float."""
    makers = {"X": lambda: extreme_float(scope, scope.some_indices())}
    makers["W"] = lambda: whole_number(scope)
    return "".join(makers[x]() if x in makers else x for x in scope.draws.pick(FUNCTIONS))


def extreme_reduction(scope: Scope) -> tuple[str, bool]:
    """And whether it gives a float."""
    axis = scope.another_axis(scope.program.spare)
    term = extreme_float(scope, [*scope.some_indices(), axis])
    kind = scope.draws.pick(["max", "min", "argmax", "argmin"])
    return f"{kind}({axis.name}: {term})", not kind.startswith("arg")


def stretched(scope: Scope, score: str) -> str:
    """A score for an exponential: mostly as it is, and otherwise huge or tiny."""
    with scope.draws.part("stretch"):
        size = scope.draws.weighted({1: 6, 100: 1, 3e9: 1, 1e30: 1, 1e-40: 0.5})
        if size == 1:
            return score
        scale = scope.program.scalar("f32", size)
        scope.program.add("assume", f"- {scale} > 0")
        return f"({scale} * {score})"


def overflowing_sum(scope: Scope) -> str:
    """A contraction of bytes that no i32 holds. It needs few tasks."""
    program, draws = scope.program, scope.draws
    type = draws.pick(list(BYTE_DATA))
    room = program.extent(OVERFLOWING_TERMS[type])
    axis = Index(program.fresh("a"), "0", room.text, room, room.value, never_empty=True)
    program.add("axes", f"{axis.name}: {axis.high}")
    sides = (scope.indices[:-1], scope.indices[-1:])
    factors = (drawn(scope, type, [*side, axis], BYTE_DATA[type]) for side in sides)
    return f"sum({axis.name}: {' * '.join(factors)})"
