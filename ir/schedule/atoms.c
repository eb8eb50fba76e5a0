#include "ir/schedule/atoms.h"

enum {
    REGISTERS = SPACE_BIT(SPACE_REGISTERS),
    SHARED = SPACE_BIT(SPACE_SHARED),
    GLOBAL = SPACE_BIT(SPACE_GLOBAL),
};

#define NEEDS(capability) .needs = offsetof(Target, capability)

/* clang-format off */
static const AtomInfo atoms[ATOM_COUNT] = {
    [ATOM_PLAIN] = {"plain", .public_name = "auto", .threads = 1},

    [ATOM_FFMA] = {
        "ffma", "fma", T_FMA, .threads = 1, .spaces = {REGISTERS, REGISTERS},
        .types = 1U << TYPE_F32, .depth_bytes = 4, .shape = {1, 1}, .most_columns = 1,
        .rate = "fma_lanes"},
    [ATOM_MMA] = {
        "mma.sync", "mma.sync", T_MMA, .threads = WARP_SIZE, .spaces = {REGISTERS, REGISTERS},
        .types = FACTOR_TYPES, .depth_bytes = 32, .shape = {16, 8}, .most_columns = 8,
        .digits = {{2, 3, 4, IN_REGISTERS}, {2, 3, 4}},
        .rate = "warp_products",
        .reason = "both factors are narrow, and one is shared by several results"},
    [ATOM_WGMMA] = {
        "wgmma", "wgmma", T_GROUP_MMA, .threads = GROUP_SIZE,
        .spaces = {REGISTERS | SHARED, SHARED}, .asynchronous = true, NEEDS(group_products),
        .types = FACTOR_TYPES, .depth_bytes = 32, .shape = {64, 8}, .most_columns = 256,
        .digits = {{2, 3, 4, IN_REGISTERS, 5, 6}, {2, 3, 4}}, .in_memory_order = true,
        .rate = "group_products",
        .reason = "both factors are narrow, and the tile has 64 rows for a warpgroup"},

    [ATOM_LOAD_STORE] = {
        "ld.st", "ld.global, st.shared", T_STORE_SHARED, .threads = 1, .spaces = {GLOBAL, SHARED}},
    [ATOM_CP_ASYNC] = {
        "cp.async", "cp.async", T_COPY_ASYNC, .threads = 1, .spaces = {GLOBAL, SHARED},
        .asynchronous = true},
    [ATOM_TMA] = {
        "tma", "tma", T_COPY_TENSOR, .threads = 1, .spaces = {GLOBAL | SHARED, GLOBAL | SHARED},
        .asynchronous = true, NEEDS(tensor_copies)},

    [ATOM_LDMATRIX] = {
        "ldmatrix", "ldmatrix", T_LOAD_MATRIX, .threads = WARP_SIZE, .spaces = {SHARED, REGISTERS}},
    [ATOM_STMATRIX] = {
        "stmatrix", "stmatrix", T_STORE_MATRIX, .threads = WARP_SIZE, .spaces = {REGISTERS, SHARED},
        NEEDS(store_matrix)},
    [ATOM_SHUFFLE] = {
        "shfl", "shfl.sync", T_SHUFFLE, .threads = WARP_SIZE, .spaces = {GLOBAL, REGISTERS}},
};
/* clang-format on */

const AtomInfo *atom_info(Atom atom) {
    return &atoms[atom];
}

bool target_has_atom(const Target *target, Atom atom) {
    return !atoms[atom].needs || *(const bool *)((const char *)target + atoms[atom].needs);
}

bool atom_multiplies(const Target *target, Atom atom, Type type) {
    return target_has_atom(target, atom) && (atoms[atom].types & 1U << type) &&
           (target->float8 || !type_is_float(type) || type_bytes(type) > 1);
}

int atom_depth(Atom atom, Type type) {
    return atoms[atom].depth_bytes / type_bytes(type);
}
