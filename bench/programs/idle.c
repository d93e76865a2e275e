/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The memory and CPU time that an open device context costs a program which sleeps. */
#include <sys/resource.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define SETTLE_US 100000

static long context_switches(int who)
{
	struct rusage usage;

	if (getrusage(who, &usage))
		err(EXIT_FAILURE, "getrusage");
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* Taken again if this thread was switched out between the two counts. */
static long other_threads_switches(void)
{
	long own, all;

	do {
		own = context_switches(RUSAGE_THREAD);
		all = context_switches(RUSAGE_SELF);
	} while (own != context_switches(RUSAGE_THREAD));
	return all - own;
}

static double cpu_us_asleep_for_a_second(void)
{
	clock_t start = clock();

	sleep(1);
	return (double)(clock() - start) * 1e6 / CLOCKS_PER_SEC;
}

static void measure(unsigned int rank)
{
	struct endpoint endpoint;
	double memory_before;
	long switches_before;

	print_figure("cpu_closed", cpu_us_asleep_for_a_second());
	memory_before = memory_kib();
	endpoint = endpoint_open();
	usleep(SETTLE_US);

	switches_before = other_threads_switches();
	print_figure("cpu_open", cpu_us_asleep_for_a_second());
	print_figure("wakeups", (double)(other_threads_switches() - switches_before));
	print_figure("memory", (memory_kib() - memory_before) / 1024);
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 0, "no arguments");
	team_run(1, measure);
	return EXIT_SUCCESS;
}
