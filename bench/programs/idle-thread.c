// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Preloaded, it gives a stock tool a second thread, as servers, runtimes and MPI libraries have. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

__attribute__((constructor)) static void start_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, idle, NULL))
		abort();
}
