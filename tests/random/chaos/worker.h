/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A process that keeps the connections which its rank should have, and streams over them. */
#ifndef TESTS_RANDOM_CHAOS_WORKER_H
#define TESTS_RANDOM_CHAOS_WORKER_H

/* Returns when it has retired. */
void worker_run(int rank);

#endif
