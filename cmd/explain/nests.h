/* The loop nests that a program became, and the temporaries between them. */
#ifndef DFC_CMD_EXPLAIN_NESTS_H
#define DFC_CMD_EXPLAIN_NESTS_H

#include "cmd/explain/members.h"

/* Adds a section from an artifact's `nests`, if it has them. */
void explain_nests(Document *document, const json_t *artifact);

#endif
