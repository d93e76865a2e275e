// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * RC waits for a receive or a silent peer as long as its timers say. Only the least time is
 * checked: a loaded machine may take any amount longer.
 */
#include "tests/support/verbs.h"

#define RNR_10_MS 20 /* 10.24 ms */
#define RNR_246_MS 29

static void expect_failure_after(struct endpoint *ep, enum ibv_wr_opcode opcode,
				 enum ibv_wc_status status, uint64_t least_ns)
{
	uint64_t start = monotonic_ns();

	fill_pattern(ep->buffer, 8, 1);
	post(ep, opcode, .id = 1, .length = 8);
	post(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_wc(ep->cq, 1, status);
	assert_true(monotonic_ns() - start >= least_ns);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
}

/* The timer is the responder's, and the count the requester's. */
static struct endpoint *pair_with_rnr(uint8_t retries, uint8_t timer)
{
	struct endpoint *ep = endpoint_fork(NULL);

	ep->attr.rnr_retry = in_parent() ? retries : 7;
	ep->attr.min_rnr_timer = in_child() ? timer : 1;
	endpoint_connect(ep);
	return ep;
}

static void assert_responder_unharmed(struct endpoint *ep)
{
	enum ibv_qp_state state = ep->qp->state;

	peer_sync(ep->peer);
	if (in_child()) {
		assert_int_equal(qp_state(ep->qp), state);
		assert_blank(ep->buffer, ep->size);
		expect_no_event(ep->context);
	}
}

TEST(no_rnr_retries_fail_a_send_with_no_receive)
{
	struct endpoint *ep = pair_with_rnr(0, RNR_246_MS);

	if (in_parent())
		expect_failure_after(ep, IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR, 0);
	assert_responder_unharmed(ep);
}

TEST(write_with_immediate_needs_a_receive_too)
{
	struct endpoint *ep = pair_with_rnr(0, 1);

	if (in_parent())
		expect_failure_after(ep, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RNR_RETRY_EXC_ERR, 0);
	assert_responder_unharmed(ep);
}

TEST(each_rnr_retry_waits_the_responders_timer)
{
	struct endpoint *ep = pair_with_rnr(3, RNR_10_MS);

	if (in_parent())
		expect_failure_after(ep, IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR,
				     30720 * NSEC_PER_USEC);
	assert_responder_unharmed(ep);
}

static void check_late_receive(struct endpoint *ep)
{
	if (in_parent()) {
		fill_pattern(ep->buffer, 5000, 1);
		post(ep, IBV_WR_SEND, .length = 5000);
		post(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .remote_offset = 6000);
		expect_no_wc(ep->cq);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		assert_blank(ep->buffer, ep->size);
		post_recvs(ep, 2, 5000);
	}
	expect_wcs(ep->cq, 0, in_parent() ? 2 : 1, IBV_WC_SUCCESS);
	assert_pattern(ep->buffer, 5000, 1);
	expect_no_wc(ep->cq);
}

TEST(receive_posted_within_the_rnr_retries_is_found)
{
	check_late_receive(pair_with_rnr(6, RNR_246_MS));
}

TEST(seven_rnr_retries_means_for_ever)
{
	check_late_receive(pair_with_rnr(7, 1));
}

TEST(rnr_retries_do_not_use_up_the_transport_retries)
{
	struct endpoint *ep = fork_impatient(NULL);

	endpoint_connect(ep);
	check_late_receive(ep);
}

static void wrong_qpn(struct endpoint *ep)
{
	if (in_parent())
		ep->attr.dest_qp_num = ABSENT_QPN;
}

static void wrong_lid(struct endpoint *ep)
{
	if (in_parent())
		ep->attr.ah_attr.dlid = ABSENT_LID;
}

static void psn_ahead(struct endpoint *ep)
{
	ep->attr.sq_psn = (ep->attr.sq_psn + 100) & 0xffffff;
}

static void psn_behind(struct endpoint *ep)
{
	ep->attr.rq_psn = (ep->attr.rq_psn + 100) & 0xffffff;
}

static void connected_elsewhere(struct endpoint *ep)
{
	if (in_child())
		ep->attr.dest_qp_num = ep->qp->qp_num;
}

static const struct {
	const char *name;
	void (*spoil)(struct endpoint *ep);
} misconnections[] = {
	{ "wrong_qpn", wrong_qpn },
	{ "wrong_lid", wrong_lid },
	{ "psn_ahead", psn_ahead },
	{ "psn_behind", psn_behind },
	{ "connected_elsewhere", connected_elsewhere },
};

TEST_EACH(misconnection_exhausts_the_retries, misconnections)
{
	struct endpoint *ep;

	/* RoCE carries neither a LID nor the sender's QP number. */
	skip_between_hosts_if(row->spoil == wrong_lid || row->spoil == connected_elsewhere);
	ep = fork_impatient(NULL);
	row->spoil(ep);
	endpoint_connect(ep);
	if (in_parent())
		expect_failure_after(ep, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, 0);
	assert_responder_unharmed(ep);
}

TEST(responder_of_another_transport_does_not_answer)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(OPTIONS(.type = in_parent() ? IBV_QPT_RC : IBV_QPT_UC));

	endpoint_meet(ep, peer);
	ep->attr.timeout = 1;
	endpoint_connect(ep);
	if (in_parent())
		expect_failure_after(ep, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, 0);
	assert_responder_unharmed(ep);
}

static const struct {
	const char *name;
	enum ibv_qp_state state;
} deaf_states[] = { { "reset", IBV_QPS_RESET }, { "init", IBV_QPS_INIT }, { "err", IBV_QPS_ERR } };

TEST_EACH(responder_that_stopped_listening_exhausts_the_retries, deaf_states)
{
	struct endpoint *ep = fork_impatient(NULL);

	endpoint_connect(ep);
	complete(ep, IBV_WR_RDMA_WRITE);
	peer_sync(ep->peer);
	if (in_child()) {
		assert_ok(endpoint_modify(
			ep, row->state == IBV_QPS_ERR ? IBV_QPS_ERR : IBV_QPS_RESET, 0));
		if (row->state == IBV_QPS_INIT)
			endpoint_advance(ep, IBV_QPS_INIT);
	}
	peer_sync(ep->peer);
	if (in_parent())
		expect_failure_after(ep, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, 0);
	assert_responder_unharmed(ep);
}

TEST(destroyed_responder_takes_a_timeout_for_each_try)
{
	struct endpoint *ep = endpoint_fork(NULL);

	ep->attr.timeout = 11;
	ep->attr.retry_cnt = 3;
	endpoint_connect(ep);
	if (in_child())
		assert_ok(release(ep->qp));
	peer_sync(ep->peer);
	if (in_parent())
		expect_failure_after(ep, IBV_WR_RDMA_READ, IBV_WC_RETRY_EXC_ERR,
				     4 * (UINT64_C(4096) << 11));
}

TEST(responder_that_exited_exhausts_the_retries)
{
	struct endpoint *ep = fork_impatient(NULL);

	endpoint_connect(ep);
	assert_connection_works(ep);
	if (in_parent()) {
		peer_join(ep->peer);
		expect_failure_after(ep, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, 0);
	}
}

TEST(responder_that_dies_ends_endless_rnr_retries)
{
	struct endpoint *ep = fork_impatient(NULL);

	endpoint_connect(ep);
	if (in_parent()) {
		post(ep, IBV_WR_SEND, .length = 8);
		expect_no_wc(ep->cq);
		peer_kill(ep->peer);
		expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
	}
}

TEST(retry_reaches_a_responder_that_connects_late)
{
	struct endpoint *ep = endpoint_fork(NULL);

	ep->attr.timeout = 16; /* eight tries of 268 ms */
	if (in_parent()) {
		endpoint_advance(ep, IBV_QPS_RTS);
		fill_pattern(ep->buffer, 8, 1);
		post(ep, IBV_WR_SEND, .length = 8);
		expect_no_wc(ep->cq);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		endpoint_advance(ep, IBV_QPS_INIT);
		post_recv(ep, .length = 8);
		endpoint_advance(ep, IBV_QPS_RTS);
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(ep->buffer, 8, 1);
}

TEST(timeout_of_zero_never_expires)
{
	struct endpoint *ep = endpoint_fork(NULL);

	ep->attr.timeout = 0;
	ep->attr.retry_cnt = 0;
	if (in_parent()) {
		endpoint_advance(ep, IBV_QPS_RTS);
		post(ep, IBV_WR_RDMA_WRITE, .length = 8);
		sleep_ms(5 * QUIET_MS);
		expect_no_wc(ep->cq);
		assert_ok(endpoint_modify(ep, IBV_QPS_ERR, 0));
		expect_wc(ep->cq, 0, IBV_WC_WR_FLUSH_ERR);
	}
}
