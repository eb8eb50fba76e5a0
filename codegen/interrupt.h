/* Lets a signal end the process only once no thread has a temporary file or a child process. The
 * state is the process's, as signals are. Until `main` calls interrupt_catch, none of this acts. */
#ifndef DFC_CODEGEN_INTERRUPT_H
#define DFC_CODEGEN_INTERRUPT_H

#include <stdbool.h>

/* The signal still ends the process, but waits for the holds. One that is ignored stays so. */
void interrupt_catch(int number);

/* Brackets the life of something that must not be left behind. They nest. Once a signal has come,
 * the outermost call of either does not return. */
void interrupt_hold(void);
void interrupt_release(void);

/* Whether a signal is waiting, so that long work under a hold should stop. */
bool interrupt_is_pending(void);

#endif
