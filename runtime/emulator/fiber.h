/* Stacks that take turns on one thread of the host. */
#ifndef DFC_RUNTIME_EMULATOR_FIBER_H
#define DFC_RUNTIME_EMULATOR_FIBER_H

#include <stddef.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define FIBER_SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(FIBER_SANITIZED)
#define FIBER_SANITIZED
#endif

/* A zeroed Fiber stands for the stack that the host thread came with. */
#if defined(__x86_64__) && !defined(FIBER_SANITIZED)
#define FIBER_X86_64
typedef struct {
    void *stack_pointer;
} Fiber;
#else
#include <ucontext.h>
typedef struct Fiber {
    ucontext_t context;
    void (*run)(void *argument);
    void *argument;
    const void *stack;
    size_t stack_bytes;
    struct Fiber *previous;
} Fiber;
#endif

/* The first switch to `fiber` will call `run`, which never returns. `stack` and `bytes` are
 * multiples of 16. */
void emu_fiber_create(Fiber *fiber, void *stack, size_t bytes, void (*run)(void *), void *argument);
void emu_fiber_switch(Fiber *from, Fiber *to);
/* Unmaps stacks whose fibers will never go on. */
void emu_fiber_unmap(void *stacks, size_t bytes);

#endif
