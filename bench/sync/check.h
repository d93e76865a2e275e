/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef BENCH_SYNC_CHECK_H
#define BENCH_SYNC_CHECK_H

#include <inttypes.h>

#include "common/program.h"

static inline void expect_value(uint64_t value, uint64_t expected)
{
	if (unlikely(value != expected))
		errx(EXIT_FAILURE, "got %" PRIu64 " in place of %" PRIu64, value, expected);
}

#endif
