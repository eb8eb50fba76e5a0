/* One row of a sweep: builds a program under a schedule, runs it, checks it and times it. */
#ifndef DFC_CMD_SWEEP_ATTEMPT_H
#define DFC_CMD_SWEEP_ATTEMPT_H

#include "cmd/common/jobs/processes.h"
#include "cmd/common/timing/sample.h"
#include "cmd/common/timing/traffic.h"
#include "compiler/driver/driver.h"

enum { OUTCOME_WORD_BYTES = 32, OUTCOME_MESSAGE_BYTES = 1024 };

/* What the rows of one program share. */
typedef struct {
    Compilation compilation; /* parsed, if the program is sound */
    const char *device;      /* "emu", "cuda", or NULL to only build */
    const char *obstacle;    /* why it cannot be run, or NULL */
    Arguments arguments;
    Sample sample;
    Traffic traffic; /* this and the operations are for a GPU only */
    double operations;
} Entrant;

/* It holds no pointer, since it passes between processes. */
typedef struct {
    bool built, right, wrong;
    double microseconds;                                          /* 0 unless it was timed */
    char pipeline[OUTCOME_WORD_BYTES], waves[OUTCOME_WORD_BYTES]; /* as it was built */
    char error[OUTCOME_MESSAGE_BYTES];
} Outcome;

/* `entrant` has its compilation's options and its device. What goes wrong is reported there. */
void entrant_prepare(Entrant *entrant);

/* For a job of `processes`. It fills in `outcome` as it goes, so that tells how far it came. */
void attempt_run(Outcome *outcome, const Entrant *entrant, const SettingList *schedule,
                 const Processes *processes);

#endif
