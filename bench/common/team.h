/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Processes that run one function together, as in MPI. */
#ifndef BENCH_TEAM_H
#define BENCH_TEAM_H

#include <stddef.h>

/* Zeroed memory that the members of a later team_run() all see. */
void *team_share(size_t size);

/*
 * Forks the members, pins them to the allowed CPUs in turn, and waits for them.
 * If one fails, so does the caller, and the others are killed.
 */
void team_run(unsigned int size, void (*member)(unsigned int rank));

/* Sleeps until every member has called it. */
void team_barrier(void);

#endif
