/* The handler sets `pending` and then reads `holders`; a thread changes `holders` and then reads
 * `pending`. So at least one of them sees the other, and ends the process. */
#include "codegen/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

static atomic_int pending; /* the signal's number, or 0 */
static atomic_int holders; /* the threads whose `depth` is not 0 */
static _Thread_local int depth;

static void die_of(int number) {
    (void)signal(number, SIG_DFL);
    kill(getpid(), number);
}

static void on_signal(int number) {
    pending = number;
    if (!holders)
        die_of(number);
}

void interrupt_catch(int number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
}

static void stop_holding(void) {
    if (--holders == 0 && pending)
        die_of(pending);
    while (pending) /* the last holder ends the process */
        pause();
}

void interrupt_hold(void) {
    if (depth++)
        return;
    holders++;
    if (pending)
        stop_holding();
}

void interrupt_release(void) {
    if (--depth == 0)
        stop_holding();
}

bool interrupt_is_pending(void) {
    return pending;
}
