/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef BENCH_SYNC_CHECK_H
#define BENCH_SYNC_CHECK_H

#include <inttypes.h>

#include "common/program.h"

/* For a call that fails with -1 and errno. */
#define WORKS(call)                                     \
	do {                                            \
		if (unlikely((call) < 0))               \
			err(EXIT_FAILURE, "%s", #call); \
	} while (0)

static inline void expect_value(uint64_t value, uint64_t expected)
{
	if (unlikely(value != expected))
		errx(EXIT_FAILURE, "got %" PRIu64 " in place of %" PRIu64, value, expected);
}

#endif
