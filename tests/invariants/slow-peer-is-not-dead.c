// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 6. The smallest timeout, with no retry, outlasts any delay in scheduling a peer. */
#include <signal.h>

#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define ROUNDS 25
#define STOP_US 100000

/* The stack is never mapped, so atomics on it need the peer's agent in every way. */
static struct endpoint *impatient_pair(void)
{
	struct endpoint *ep = endpoint_fork(OPTIONS(.kind = BUFFER_STACK));

	ep->attr.timeout = 1; /* 8 microseconds */
	ep->attr.retry_cnt = 0;
	endpoint_advance(ep, IBV_QPS_INIT);
	for (int i = 0; i < ROUNDS; i++)
		post_recv(ep, .length = ep->size);
	endpoint_connect(ep);
	return ep;
}

static void exercise(struct endpoint *ep)
{
	post(ep, IBV_WR_RDMA_WRITE, .length = ep->size, .unsignalled = true);
	post(ep, IBV_WR_SEND, .length = ep->size, .unsignalled = true);
	post(ep, IBV_WR_RDMA_READ, .length = ep->size, .unsignalled = true);
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = 8);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
}

TEST(peer_that_hogs_the_only_cpu_answers)
{
	struct endpoint *ep;
	pid_t requester;

	if (!in_disposable_process())
		return;
	confine_to_cpu(0);
	requester = getpid();
	ep = impatient_pair();
	while (getpid() != requester)
		cpu_relax();
	for (int round = 0; round < ROUNDS; round++)
		exercise(ep);
	peer_kill(ep->peer);
}

TEST(peer_that_is_off_the_cpu_answers)
{
	struct endpoint *ep = impatient_pair();

	/* The first request finds nothing of the peer mapped yet; the second finds everything. */
	for (int round = 0; round < 2 && in_parent(); round++) {
		peer_stop(ep->peer);
		signal_after(ep->peer, SIGCONT, STOP_US);
		exercise(ep);
	}
}
