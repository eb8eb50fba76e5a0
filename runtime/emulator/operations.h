/* The emulator's function for each hardware instruction. Operands and results are those of the
 * thread IR; codegen/hardware.c pairs each function with its PTX. */
#ifndef DFC_RUNTIME_EMULATOR_OPERATIONS_H
#define DFC_RUNTIME_EMULATOR_OPERATIONS_H

#include "runtime/emulator/emulator.h"

/* scalar.c */
EmuOperation emu_thread, emu_cta, emu_cta_count, emu_shared_base, emu_nothing, emu_time, emu_sm;
EmuOperation emu_load_table_32, emu_load_table_64;
EmuOperation emu_select, emu_min, emu_max, emu_fma_saturated;
EmuOperation emu_divide_32, emu_divide_64, emu_remainder_32, emu_remainder_64;
EmuOperation emu_permute, emu_look_up_bytes, emu_mask_xor, emu_narrow_pair, emu_widen_pair,
    emu_fma_pair;

/* approximate.c */
EmuOperation emu_rsqrt, emu_exp2, emu_log2, emu_tanh, emu_reciprocal, emu_rough_divide;

/* fault.c */
EmuOperation emu_trap;

/* global.c */
EmuOperation emu_load_global, emu_load_read_only, emu_store_global, emu_reduce_add, emu_discard;
EmuOperation emu_atomic_add, emu_atomic_increment, emu_atomic_compare_swap, emu_wait_global;
EmuOperation emu_wait_for_predecessor;
EmuOperation emu_swap_narrow;

/* shared.c */
EmuOperation emu_load_shared, emu_store_shared, emu_reduce_shared, emu_load_cluster,
    emu_store_cluster;
EmuOperation emu_proxy_fence;

/* warp.c */
EmuOperation emu_shuffle_index, emu_shuffle_xor, emu_shuffle_up, emu_ballot, emu_sync_warp;

/* matrix.c */
EmuOperation emu_load_matrix, emu_load_matrix_transposed, emu_store_matrix;

/* product.c. The accumulators of emu_group_mma are in its results, before and after, and its
 * operands are the rest. */
EmuOperation emu_mma, emu_group_mma;

/* group.c. What a fence or a wait ties never comes here. */
EmuOperation emu_group_fence, emu_group_commit, emu_group_wait;
EmuOperation emu_lower_registers, emu_raise_registers;

/* barrier.c */
EmuOperation emu_barrier, emu_barrier_arrive;

/* mbarrier.c */
EmuOperation emu_mbarrier_init, emu_mbarrier_fence, emu_mbarrier_arrive, emu_mbarrier_expect;
EmuOperation emu_mbarrier_arrive_remote, emu_mbarrier_release_remote, emu_send_cluster;
EmuOperation emu_mbarrier_wait, emu_mbarrier_acquire, emu_mbarrier_invalidate;

/* cluster.c */
EmuOperation emu_cluster_barrier, emu_map_shared;

/* copy.c */
EmuOperation emu_copy_async, emu_copy_async_arrive, emu_copy_commit, emu_copy_wait;
EmuOperation emu_copy_tensor, emu_store_tensor, emu_store_commit, emu_store_wait;

/* spin.c. Compiled code calls one of these each time round a loop, so that no thread keeps the
 * others waiting: the first with all the variables that the loop writes, if they are few. */
EmuOperation emu_loop, emu_busy_loop;

#endif
