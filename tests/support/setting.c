// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/setting.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/seccomp.h"
#include "tests/support/test.h"

bool cma_is_denied(void)
{
	return strcmp(getenv("ARBEL_TEST_DENY") ?: "", "cma") == 0;
}

static void *idle(void *started)
{
	sem_post(started);
	for (;;)
		pause();
	return NULL;
}

/* A thread that is still starting may hold a sanitizer's lock, which a fork would leave held. */
void start_idle_thread(void)
{
	static sem_t started;
	pthread_t thread;

	assert_ok(sem_init(&started, false, 0));
	assert_ok(pthread_create(&thread, NULL, idle, &started));
	assert_ok(TEMP_FAILURE_RETRY(sem_wait(&started)));
}

void setting_after_fork(void)
{
	if (getenv("ARBEL_TEST_THREADED"))
		start_idle_thread();
}

void setting_apply(void)
{
	if (cma_is_denied())
		deny_cma();
	setting_after_fork();
}
