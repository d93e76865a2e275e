// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Invariant 3. A child streams into the parent's buffer while the parent takes
 * the region or the QP away. The parent then blanks the buffer, which must stay
 * blank until the child has met its error.
 */
#include <signal.h>

#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define ROUNDS 40
#define BUFFER_SIZE (128 * KIB)
#define RECEIVES 512
#define BRIEF_STOP_US 3000

enum pause {
	RUNNING,
	STOPPED_BRIEFLY, /* continued by a timer if the verb waits for it */
	STOPPED,
};

static const struct revocation {
	const char *name;
	bool destroys_qp;
	enum pause pause;
} revocations[] = {
	{ "dereg_running", false, RUNNING },
	{ "dereg_stopped_briefly", false, STOPPED_BRIEFLY },
	{ "dereg_stopped", false, STOPPED },
	{ "destroy_running", true, RUNNING },
	{ "destroy_stopped_briefly", true, STOPPED_BRIEFLY },
	{ "destroy_stopped", true, STOPPED },
};

static const struct stream {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	enum ibv_wc_status without_region;
} streams[] = {
	{ IBV_WR_RDMA_WRITE, BUFFER_SIZE, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_WRITE, 64, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_READ, BUFFER_SIZE, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_SEND, BUFFER_SIZE, IBV_WC_REM_OP_ERR },
	{ IBV_WR_SEND, 64, IBV_WC_REM_OP_ERR },
};

/* Shared outside the device. */
struct progress {
	bool flowing, revoked;
};

static void stream_until_refused(struct endpoint *ep, const struct stream *stream,
				 struct progress *progress, enum ibv_wc_status refusal)
{
	for (;;) {
		bool too_late = load_acquire(&progress->revoked);
		enum ibv_wc_status status;

		post(ep, stream->opcode, .length = stream->length, .compare_add = 1);
		status = next_wc(ep->cq).status;
		if (status || too_late) {
			assert_int_equal(status, refusal);
			return;
		}
		/* A read that succeeds has seen nothing stored after the revocation. */
		if (stream->opcode == IBV_WR_RDMA_READ)
			assert_null(memchr(ep->buffer, BLANK, stream->length));
		store_release(&progress->flowing, true);
	}
}

static void revoke_from(struct peer *child, void *object, enum pause pause)
{
	if (pause != RUNNING)
		peer_stop(child);
	if (pause == STOPPED_BRIEFLY)
		signal_after(child, SIGCONT, BRIEF_STOP_US);
	assert_ok(release(object));
	signal_cancel();
}

static void interrupt_stream(struct endpoint *ep, const struct revocation *revocation,
			     struct progress *progress, unsigned int delay_us)
{
	struct ibv_sge whole = sge_at(ep, 0, BUFFER_SIZE);

	wait_until(load_acquire(&progress->flowing));
	usleep(delay_us);
	revoke_from(ep->peer, revocation->destroys_qp ? (void *)ep->qp : ep->mr, revocation->pause);
	memset(ep->buffer, BLANK, BUFFER_SIZE);
	store_release(&progress->revoked, true);
	if (!revocation->destroys_qp) {
		/* A sender that has used up the receives needs one more to fail on. */
		post_recv(ep, .sges = &whole, .sge_count = 1);
		/* A new key for the same memory must not let the old one's writer back in. */
		if (delay_us % 2)
			own(ibv_reg_mr(ep->pd, ep->buffer, BUFFER_SIZE, ACCESS_ALL));
	}
	peer_continue(ep->peer);
}

static struct endpoint *connect_for_round(struct peer *peer, struct ibv_pd *pd)
{
	static const enum buffer_kind kinds[] = { BUFFER_PAGES, BUFFER_MALLOC, BUFFER_FILE };
	struct endpoint *ep =
		endpoint_open(OPTIONS(.pd = pd, .kind = kinds[pick(ARRAY_SIZE(kinds))],
				      .size = BUFFER_SIZE, .cap.max_recv_wr = RECEIVES + 1));

	memset(ep->buffer, 0, BUFFER_SIZE);
	endpoint_meet(ep, peer);
	ep->attr.timeout = 4;
	ep->attr.retry_cnt = 1;
	endpoint_advance(ep, IBV_QPS_INIT);
	for (int i = 0; i < RECEIVES; i++)
		post_recv(ep, .length = BUFFER_SIZE);
	endpoint_connect(ep);
	return ep;
}

TEST_EACH(buffer_stays_blank, revocations)
{
	struct progress *progress = (void *)buffer_alloc(BUFFER_FILE, ROUNDS * sizeof(*progress));
	struct peer *peer;
	struct ibv_pd *pd;

	if (row->pause == STOPPED && !peers_can_be_cut_off())
		skip();
	peer = peer_fork();
	pd = open_pd();
	chance_seed(row - revocations);
	for (int round = 0; round < ROUNDS; round++) {
		const struct stream *stream = &streams[pick(ARRAY_SIZE(streams))];
		struct endpoint *ep = connect_for_round(peer, pd);
		unsigned int delay_us = pick(300);
		struct ibv_wc wc;

		if (in_parent())
			interrupt_stream(ep, row, &progress[round], delay_us);
		else
			stream_until_refused(ep, stream, &progress[round],
					     row->destroys_qp ? IBV_WC_RETRY_EXC_ERR :
								stream->without_region);
		peer_sync(peer);
		if (in_child())
			continue;
		/* Polling is when a small send is scattered. */
		while (ibv_poll_cq(ep->cq, 1, &wc) > 0)
			continue;
		assert_blank(ep->buffer, BUFFER_SIZE);
	}
}
