// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/ring/common.h"

#include <signal.h>
#include <sys/wait.h>

#include "tests/support/process.h"

#define POLLS_PER_NAP 40
/* Well short of the time after which a client takes its requests back. */
#define NAP_US 50
#define ROUNDS_PATIENCE (3 * PATIENCE_MS * NSEC_PER_MSEC)

static struct ibv_cq *empty_cq;
static struct ibv_mr *scratch;
static uint64_t deadline;

bool ring_is_forced(void)
{
	return way_is("agent");
}

bool ring_is_the_only_way(void)
{
	return ring_is_forced() || cma_is_denied();
}

struct endpoint *ring_fork(const struct endpoint_options *options)
{
	struct endpoint *ep = endpoint_fork(options);

	ep->attr.timeout = 18; /* 8 s in all */
	empty_cq = own(ibv_create_cq(ep->context, 1, NULL, NULL, 0));
	scratch = own(ibv_reg_mr(ep->pd, own_zeroed(WORD), WORD, IBV_ACCESS_LOCAL_WRITE));
	deadline = monotonic_ns() + ROUNDS_PATIENCE;
	return ep;
}

void use_ring(struct endpoint *ep)
{
	struct ibv_sge sge = { (uintptr_t)scratch->addr, WORD, scratch->lkey };

	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .sges = &sge, .sge_count = 1);
}

void ring_connect(struct endpoint *ep)
{
	endpoint_connect(ep);
	if (in_parent())
		use_ring(ep);
	peer_sync(ep->peer);
	ring_attach();
}

struct endpoint *ring_pair(const struct endpoint_options *options)
{
	struct endpoint *ep = ring_fork(options);

	ring_connect(ep);
	return ep;
}

void poll_briefly(void)
{
	struct ibv_wc wc;

	/* Once it counts as polling, a poll in vain could only show the device that it naps. */
	for (int i = 0; i < POLLS_PER_NAP; i++) {
		if (in_child() ? ring_owner_polls() && !ring_backlog() : ring_client_polls())
			break;
		assert_int_equal(ibv_poll_cq(empty_cq, 1, &wc), 0);
	}
	usleep(NAP_US);
}

static uint64_t swap_polling(struct endpoint *ep, uint64_t value)
{
	peer_send(ep->peer, &value, sizeof(value));
	while (in_child() && !readable_within(ep->peer->socket, 0))
		poll_briefly();
	peer_receive(ep->peer, &value, sizeof(value));
	return value;
}

void sync_polling(struct endpoint *ep)
{
	swap_polling(ep, 0);
}

void start_polling(struct endpoint *ep)
{
	sync_polling(ep);
	if (in_child())
		return;
	use_ring(ep);
	wait_until(ring_owner_polls());
}

void stop_between_polls(struct endpoint *ep)
{
	int status;

	start_polling(ep);
	sync_polling(ep);
	if (in_child()) {
		assert_ok(raise(SIGSTOP));
		return;
	}
	assert_int_equal(waitpid(ep->peer->pid, &status, WUNTRACED), ep->peer->pid);
	assert_true(WIFSTOPPED(status));
}

bool was_seen_at(struct site site, struct endpoint *ep, bool seen, const char *what)
{
	if (in_parent() && !seen && monotonic_ns() > deadline)
		fail_at(site, "never true: %s", what);
	return swap_polling(ep, seen) || seen;
}
