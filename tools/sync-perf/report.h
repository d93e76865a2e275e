/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One result, as perftest's table or as JSON. */
#ifndef SYNC_PERF_REPORT_H
#define SYNC_PERF_REPORT_H

#include <stddef.h>

#include "tools/sync-perf/options.h"

struct column {
	const char *heading;
	const char *key;
	double value;
};

/* The columns follow #bytes and #iterations. */
void print_report(const struct options *options, const struct column *columns, size_t count);

/* Returns the exit status, which is a failure if the output was not all written. */
int finish_output(void);

#endif
