/* The table of hardware operations: for each, its PTX and its function in the emulator. */
#ifndef DFC_CODEGEN_HARDWARE_H
#define DFC_CODEGEN_HARDWARE_H

#include "ir/thread/kernel.h"
#include "runtime/emulator/emulator.h"

/* The array that all dynamic shared memory is. */
#define SHARED_SYMBOL "__dfc_shared"
/* The word that T_SWAP_NARROW locks. */
#define LOCK_SYMBOL "__dfc_lock"

typedef enum {
    TRAIT_PURE = 1,      /* may be moved, merged and dropped */
    TRAIT_GUARDED = 2,   /* operand 0 says whether to do anything; if not, the results are 0 */
    TRAIT_WARP_WIDE = 4, /* must not be copied into the arms of a branch */
    /* Each result is in the register of the operand in its place. Operands are numbered from the
     * first after those. */
    TRAIT_TIED = 8,
} Trait;

typedef enum {
    NEEDS_TENSOR_COPIES = 1,
    NEEDS_FLOAT8 = 2,
    NEEDS_DEPENDENT_LAUNCH = 4,
    NEEDS_SM_90 = 8,
    NEEDS_LAUNCH_IN_ORDER = 16, /* nothing writes its inputs while the kernel runs */
} Need;

/* In `ptx`, which has a statement on each line:
 *   <2>           operand 2            <out>        the results, in braces if several
 *   <[2]>         it, as an address    <outs>       the results, with commas alone
 *   <2:5> <2:>    operands 2 to 5, or to the last, with commas; <2:*> in braces if several
 *   <if>          the guard, or nothing where that is always true
 *   <immediate> <mode> <element>       those fields; <out0> <out1> single results
 *   <vector>      the type that moves `immediate` bytes
 *   <count>       the number of results; <#2> the number of operands from 2 on
 *   <flag1> <flag2>                    1 if `mode` has the flag of that value, else 0
 * Where `ptx` or `emulate` is NULL, that side uses LLVM's own instruction. */
typedef struct {
    Opcode opcode;
    unsigned traits;
    const char *ptx;
    EmuOperation *emulate;

    /* The instructions and targets that the row is for; 0 is any. */
    unsigned modes, elements, results; /* sets of `mode`, Type and RegType, a bit for each */
    int immediate;
    int operands; /* how many, without the tied ones */
    unsigned needs;
} HardwareOperation;

/* How many operands the row ties to results. */
int hardware_tied(const HardwareOperation *row, const Instruction *instruction);

/* The first row that fits, or NULL. */
const HardwareOperation *hardware_find(const Kernel *kernel, const Instruction *instruction);

#endif
