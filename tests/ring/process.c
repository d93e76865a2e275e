// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a process may do to itself while it uses a ring. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/ring/common.h"
#include "tests/support/process.h"

#define EXITS 6
#define DEPTH 32

static void exit_at_once(int signal)
{
	// NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): programs do it on Ctrl-C
	exit(EXIT_SUCCESS);
}

/* The signal finds it within a post or a poll, often with one of the ring's locks. */
static _Noreturn void stream_until_signalled(struct endpoint *ep, int round)
{
	const struct itimerval soon = { .it_value.tv_usec = 20000 + 1000 * round };
	struct ibv_wc wcs[DEPTH];

	signal(SIGALRM, exit_at_once);
	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = WORD);
	assert_ok(setitimer(ITIMER_REAL, &soon, NULL));
	for (int in_flight = 0;; in_flight -= ibv_poll_cq(ep->cq, DEPTH, wcs))
		for (; in_flight < DEPTH; in_flight++)
			post(ep, IBV_WR_RDMA_WRITE, .length = ep->size);
}

TEST(client_may_exit_from_a_signal_handler)
{
	for (int round = 0; round < EXITS; round++) {
		struct endpoint *ep;

		if (!in_disposable_process())
			continue;
		ep = endpoint_pair(NULL);
		if (ep->peer->pid == getppid())
			for (;;)
				pause();
		stream_until_signalled(ep, round);
	}
}

/* The ring's file comes as a descriptor, at a time that the owner does not choose. */
TEST(owner_with_no_descriptor_to_spare_keeps_its_connection)
{
	struct endpoint *ep = ring_fork(NULL);
	struct rlimit before;

	endpoint_connect(ep);
	assert_ok(getrlimit(RLIMIT_NOFILE, &before));
	if (in_child())
		assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, before.rlim_max }));
	peer_sync(ep->peer);
	for (int i = 0; in_parent() && !ring_is_the_only_way() && i < 1000; i++)
		complete(ep, IBV_WR_RDMA_WRITE, .length = WORD);
	if (in_parent()) {
		post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = WORD,
		     .remote_offset = KIB);
		sleep_ms(50);
		assert_int_equal(ibv_poll_cq(ep->cq, 1, &(struct ibv_wc){}), 0);
	}
	peer_sync(ep->peer);
	assert_ok(setrlimit(RLIMIT_NOFILE, &before));
	if (in_parent())
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
}
