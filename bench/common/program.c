/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "program.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void expect_arguments(int argc, int count, const char *synopsis)
{
	if (argc != count + 1)
		errx(EXIT_FAILURE, "expected %s", synopsis);
}

uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || value < least || value > most)
		errx(EXIT_FAILURE, "'%s' is not a number from %" PRIu64 " to %" PRIu64, text, least,
		     most);
	return value;
}

void print_figure(const char *name, double value)
{
	if (printf("%s %.9g\n", name, value) < 0 || fflush(stdout))
		err(EXIT_FAILURE, "standard output");
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

void start_idle_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, sleep_forever, NULL));
}

double memory_kib(void)
{
	FILE *status = CREATED(fopen("/proc/self/status", "re"));
	double kib = 0;
	char line[256];

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmRSS:", 6) || !strncmp(line, "VmPTE:", 6))
			kib += strtod(line + 6, NULL);
	fclose(status);
	if (kib <= 0)
		errx(EXIT_FAILURE, "/proc/self/status has no VmRSS");
	return kib;
}
