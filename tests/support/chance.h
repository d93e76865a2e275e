/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Seeded choices and instants. ARBEL_TEST_SEED=N in the environment picks another series. */
#ifndef TESTS_SUPPORT_CHANCE_H
#define TESTS_SUPPORT_CHANCE_H

#include "tests/support/peer.h"

/* Processes that start from one seed make the same choices. */
void chance_seed(unsigned int seed);
uint32_t pick(size_t bound);

static inline bool one_in(size_t odds)
{
	return !pick(odds);
}

/* Signals a child from a timer, so that the caller too may be anywhere. One at a time. */
void signal_after(const struct peer *child, int signal, unsigned int us);
bool signal_was_sent(void);
void signal_cancel(void);

#endif
