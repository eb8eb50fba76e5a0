#include "ir/schedule/atoms.h"

enum {
    REGISTERS = SPACE_BIT(SPACE_REGISTERS),
    SHARED = SPACE_BIT(SPACE_SHARED),
    GLOBAL = SPACE_BIT(SPACE_GLOBAL),
};

static const AtomInfo atoms[ATOM_COUNT] = {
    [ATOM_PLAIN] = {.name = "plain"},
    [ATOM_FFMA] = {"ffma", {REGISTERS, REGISTERS}, .depth_bytes = 4},
    [ATOM_MMA] = {"mma.sync", {REGISTERS, REGISTERS}, .depth_bytes = 32},
    [ATOM_WGMMA] = {"wgmma", {REGISTERS | SHARED, SHARED}, .asynchronous = true, .depth_bytes = 32},
    [ATOM_LOAD_STORE] = {"ld.st", .spaces = {GLOBAL, SHARED}},
    [ATOM_CP_ASYNC] = {"cp.async", {GLOBAL, SHARED}, .asynchronous = true},
    [ATOM_TMA] = {"tma", {GLOBAL | SHARED, GLOBAL | SHARED}, .asynchronous = true},
    [ATOM_LDMATRIX] = {"ldmatrix", .spaces = {SHARED, REGISTERS}},
    [ATOM_STMATRIX] = {"stmatrix", .spaces = {REGISTERS, SHARED}},
    [ATOM_SHUFFLE] = {"shfl", .spaces = {GLOBAL, REGISTERS}},
};

const AtomInfo *atom_info(Atom atom) {
    return &atoms[atom];
}
