/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory, and data that shows where it came from. */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

static inline size_t page_size(void)
{
	return getpagesize();
}

/* Private anonymous pages that have not been touched. */
void *buffer_map(size_t size);

/* Whole 64-bit words, each of which depends on the seed and on its position. */
void pattern_fill(void *buffer, size_t size, uint64_t seed);
/* Ends the process at the first word that differs. */
void pattern_verify(const void *buffer, size_t size, uint64_t seed);

#endif
