// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/chance.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "tests/support/own.h"

#define USEC_PER_SEC 1000000

static unsigned short series[3];
static const struct peer *volatile target;
static volatile sig_atomic_t pending_signal;

void chance_seed(unsigned int seed)
{
	series[1] = seed;
	series[2] = strtoul(getenv("ARBEL_TEST_SEED") ?: "0", NULL, 0);
	series[0] = 1;
}

uint32_t pick(size_t bound)
{
	/* The high bits are the random ones. */
	return (uint64_t)nrand48(series) * bound >> 31;
}

static void send_pending(int unused)
{
	int saved = errno;

	if (pending_signal && target->pid)
		kill(target->pid, pending_signal);
	pending_signal = 0;
	errno = saved;
}

/* A failed test must not leave its timer to the next. */
static int cancel_at_end(void *unused)
{
	signal_cancel();
	return 0;
}

void signal_after(const struct peer *child, int signal, unsigned int us)
{
	struct sigaction action = { .sa_handler = send_pending, .sa_flags = SA_RESTART };
	struct itimerval timer = { .it_value = { us / USEC_PER_SEC, us % USEC_PER_SEC ?: 1 } };

	own_with(&series[0], cancel_at_end);
	target = child;
	pending_signal = signal;
	assert_ok(sigaction(SIGALRM, &action, NULL));
	assert_ok(setitimer(ITIMER_REAL, &timer, NULL));
}

bool signal_was_sent(void)
{
	return !pending_signal;
}

void signal_cancel(void)
{
	pending_signal = 0;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}
