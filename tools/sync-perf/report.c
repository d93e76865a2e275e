// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tools/sync-perf/report.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_rule(void)
{
	puts("---------------------------------------------------------------------------------------");
}

static const char *waiter(const struct options *options)
{
	return options->sleeps ? "sleeping" : "spinning";
}

static void print_table(const struct options *options, const struct column *columns, size_t count)
{
	print_rule();
	printf(" %s, %s waiter\n", options->tool->name, waiter(options));
	print_rule();
	printf(" #bytes     #iterations");
	for (size_t i = 0; i < count; i++)
		printf("    %s", columns[i].heading);
	printf("\n %-10d %-11" PRIu64, MESSAGE_SIZE, options->iterations);
	for (size_t i = 0; i < count; i++)
		printf("    %-*.3f", (int)strlen(columns[i].heading), columns[i].value);
	putchar('\n');
	print_rule();
}

static void print_json(const struct options *options, const struct column *columns, size_t count)
{
	printf("{\"test\": \"%s\", \"waiter\": \"%s\", \"MsgSize\": %d, \"n_iterations\": %" PRIu64,
	       options->tool->name, waiter(options), MESSAGE_SIZE, options->iterations);
	for (size_t i = 0; i < count; i++)
		printf(", \"%s\": %.6f", columns[i].key, columns[i].value);
	puts("}");
}

void print_report(const struct options *options, const struct column *columns, size_t count)
{
	if (options->json)
		print_json(options, columns, count);
	else
		print_table(options, columns, count);
}

int finish_output(void)
{
	if (!fflush(stdout) && !ferror(stdout))
		return EXIT_SUCCESS;
	warn("cannot write to standard output");
	return EXIT_FAILURE;
}
