// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/hca/last-thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "softhca/base/agent.h"
#include "softhca/base/timer.h"
#include "softhca/memory/vma.h"

/* Nothing tells of a thread's end, so once the main one has gone the others are counted. */
#define COUNTING_PERIOD (100 * NSEC_PER_MSEC)
/* The kernel goes on counting the main thread. */
#define AGENT_AND_MAIN 2

static void count_threads(struct timer *timer);

static struct timer counter = { .expired = count_threads };
static bool main_has_ended;

/* Not on the agent, which the program's exit handlers may need. */
static void *end_process(void *unused)
{
	sigset_t none;

	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	exit(EXIT_SUCCESS);
	return unused;
}

static void count_threads(struct timer *timer)
{
	struct process_status status;
	pthread_t thread;

	if (vma_read_status(&status) && status.threads == AGENT_AND_MAIN &&
	    !pthread_create(&thread, NULL, end_process, NULL))
		pthread_detach(thread);
	else
		timer_start(timer, monotonic_ns() + COUNTING_PERIOD);
}

void last_thread_start(void)
{
	if (main_has_ended && agent_is_running())
		timer_start(&counter, 0);
}

/* A key's destructor runs when its thread ends by itself, and not in exit(). */
static void note_end_of_main(void *unused)
{
	(void)unused;
	device_lock();
	main_has_ended = true;
	last_thread_start();
	device_unlock();
}

void last_thread_watch_main(void)
{
	static pthread_key_t key;
	static bool has_key;

	main_has_ended = false;
	has_key = has_key || !pthread_key_create(&key, note_end_of_main);
	if (has_key)
		pthread_setspecific(key, &key);
}
