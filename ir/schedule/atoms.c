#include "ir/schedule/atoms.h"

enum {
    REGISTERS = SPACE_BIT(SPACE_REGISTERS),
    SHARED = SPACE_BIT(SPACE_SHARED),
    GLOBAL = SPACE_BIT(SPACE_GLOBAL),
};

static const AtomInfo atoms[ATOM_COUNT] = {
    [ATOM_PLAIN] = {"plain", .threads = 1},
    [ATOM_FFMA] = {"ffma", T_FMA, 1, false, {REGISTERS, REGISTERS}, 1, 1, 4},
    [ATOM_MMA] = {"mma.sync", T_MMA, WARP_SIZE, false, {REGISTERS, REGISTERS}, 16, 8, 32},
    [ATOM_WGMMA] =
        {"wgmma", T_GROUP_MMA, GROUP_SIZE, true, {REGISTERS | SHARED, SHARED}, 64, 256, 32},
    [ATOM_LOAD_STORE] = {"ld.st", T_LOAD_GLOBAL, 1, false, .spaces = {GLOBAL, SHARED}},
    [ATOM_CP_ASYNC] = {"cp.async", T_COPY_ASYNC, 1, true, .spaces = {GLOBAL, SHARED}},
    [ATOM_TMA] = {"tma", T_COPY_TENSOR, 1, true, .spaces = {GLOBAL | SHARED, GLOBAL | SHARED}},
    [ATOM_LDMATRIX] = {"ldmatrix", T_LOAD_MATRIX, WARP_SIZE, .spaces = {SHARED, REGISTERS}},
    [ATOM_STMATRIX] = {"stmatrix", T_STORE_MATRIX, WARP_SIZE, .spaces = {REGISTERS, SHARED}},
    [ATOM_SHUFFLE] = {"shfl", T_SHUFFLE, WARP_SIZE, .spaces = {GLOBAL, REGISTERS}},
};

const AtomInfo *atom_info(Atom atom) {
    return &atoms[atom];
}
