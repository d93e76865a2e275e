/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The arguments, figures and failures of a benchmark program. Any failure ends the process. */
#ifndef BENCH_PROGRAM_H
#define BENCH_PROGRAM_H

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "util/util.h"

#define MIB (1024.0 * 1024)
#define GIB (1024 * MIB)

/* For a call that returns 0 or an errno. */
#define CHECK(call)                                     \
	do {                                            \
		errno = (call);                         \
		if (errno)                              \
			err(EXIT_FAILURE, "%s", #call); \
	} while (0)

/* For a call that returns -1 with errno set. */
#define WORKS(call)                                     \
	({                                              \
		__auto_type returned = (call);          \
		if (unlikely(returned < 0))             \
			err(EXIT_FAILURE, "%s", #call); \
		returned;                               \
	})

/* For a call that returns a pointer, or NULL with errno set. */
#define CREATED(call)                                   \
	({                                              \
		__auto_type created = (call);           \
		if (!created)                           \
			err(EXIT_FAILURE, "%s", #call); \
		created;                                \
	})

static inline void expect_value(uint64_t value, uint64_t expected)
{
	if (unlikely(value != expected))
		errx(EXIT_FAILURE, "got %" PRIu64 " in place of %" PRIu64, value, expected);
}

void expect_arguments(int argc, int count, const char *synopsis);
uint64_t parse_number(const char *text, uint64_t least, uint64_t most);

static inline double ns_since(uint64_t start)
{
	return (double)(monotonic_ns() - start);
}

/* Peers do not map the malloc()'ed memory of a process that has a second thread. */
void start_idle_thread(void);

/* Resident pages, shared ones included, and page tables. */
double memory_kib(void);

/* One line for the driver to read. */
void print_figure(const char *name, double value);

#endif
