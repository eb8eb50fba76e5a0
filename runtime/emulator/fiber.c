#include "runtime/emulator/fiber.h"

#include <stdint.h>
#include <sys/mman.h>

#ifdef FIBER_X86_64

/* Ten times as fast as swapcontext, which saves the signal mask by a system call. */
__asm__(".pushsection .text\n"
        ".globl emu_fiber_switch, emu_fiber_start\n"
        ".hidden emu_fiber_start\n"
        ".type emu_fiber_switch, @function\n"
        "emu_fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        "emu_fiber_start:\n"
        "    mov %r12, %rdi\n"
        "    call *%rbx\n"
        "    ud2\n"
        ".popsection");

void emu_fiber_start(void);

/* What emu_fiber_switch pops. */
typedef struct {
    void *r15, *r14, *r13, *r12;
    void (*rbx)(void *);
    void *rbp;
    void (*resume)(void);
} Frame;

void emu_fiber_create(Fiber *fiber, void *stack, size_t bytes, void (*run)(void *),
                      void *argument) {
    Frame *frame = (Frame *)((char *)stack + bytes) - 1;
    *frame = (Frame){.r12 = argument, .rbx = run, .resume = emu_fiber_start};
    fiber->stack_pointer = frame;
}

#else

#ifdef FIBER_SANITIZED
#include <sanitizer/asan_interface.h>
#endif

static void arrive(Fiber *fiber, void *fake_stack) {
#ifdef FIBER_SANITIZED
    __sanitizer_finish_switch_fiber(fake_stack, &fiber->previous->stack,
                                    &fiber->previous->stack_bytes);
#else
    (void)fiber;
    (void)fake_stack;
#endif
}

/* makecontext passes only ints. */
static void start(unsigned high, unsigned low) {
    Fiber *fiber = (Fiber *)(uintptr_t)((uint64_t)high << 32 | low);
    arrive(fiber, NULL);
    fiber->run(fiber->argument);
}

void emu_fiber_create(Fiber *fiber, void *stack, size_t bytes, void (*run)(void *),
                      void *argument) {
    *fiber = (Fiber){.run = run, .argument = argument, .stack = stack, .stack_bytes = bytes};
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    uint64_t address = (uintptr_t)fiber;
    makecontext(&fiber->context, (void (*)(void))start, 2, (unsigned)(address >> 32),
                (unsigned)address);
}

void emu_fiber_switch(Fiber *from, Fiber *to) {
    void *fake_stack = NULL;
    to->previous = from;
#ifdef FIBER_SANITIZED
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
    swapcontext(&from->context, &to->context);
    arrive(from, fake_stack);
}

#endif

void emu_fiber_unmap(void *stacks, size_t bytes) {
#ifdef FIBER_SANITIZED
    /* Frames that never returned would stay poisoned for whatever is mapped there next. */
    __asan_unpoison_memory_region(stacks, bytes);
#endif
    munmap(stacks, bytes);
}
