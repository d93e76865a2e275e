// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues. Each side has one, and two QPs on it with a CQ each. */
#include "tests/support/verbs.h"

#define DEPTH 15
#define SLOT 256

struct shared {
	struct ibv_srq *srq;
	struct endpoint *a, *b;
};

static struct shared share(enum ibv_qp_type type)
{
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd();
	struct shared shared = { .srq = own(create_srq(pd, DEPTH, 3)) };

	shared.a = endpoint_to(peer, OPTIONS(.type = type, .pd = pd, .srq = shared.srq));
	shared.b = endpoint_to(peer, OPTIONS(.type = type, .pd = pd, .srq = shared.srq));
	return shared;
}

static struct ibv_srq_attr query(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(ibv_query_srq(srq, &attr));
	return attr;
}

static int set_limit(struct ibv_srq *srq, uint32_t limit)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = limit }, IBV_SRQ_LIMIT);
}

/* Both sides call it. */
static void send_pattern(struct endpoint *ep, uint32_t seed)
{
	peer_sync(ep->peer);
	if (in_parent()) {
		fill_pattern(ep->buffer, 100, seed);
		complete(ep, IBV_WR_SEND, .length = 100);
	}
	peer_sync(ep->peer);
}

TEST(query_returns_what_was_granted)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 100, .max_sge = 2 } };
	struct ibv_srq *srq = own(ibv_create_srq(open_pd(), &init));

	assert_true(init.attr.max_wr >= 100 && init.attr.max_sge >= 2);
	assert_int_equal(query(srq).max_wr, init.attr.max_wr);
	assert_int_equal(query(srq).max_sge, init.attr.max_sge);
	assert_int_equal(query(srq).srq_limit, 0);
}

TEST(bad_modification_changes_nothing)
{
	struct ibv_srq *srq = own(create_srq(open_pd(), DEPTH, 1));
	struct ibv_srq_attr attr = { .max_wr = UINT32_MAX, .srq_limit = 1 };

	assert_int_equal(set_limit(srq, query(srq).max_wr + 1), EINVAL);
	assert_int_not_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);
	assert_int_equal(query(srq).srq_limit, 0);
}

TEST(bad_posts_are_refused)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_srq *srq = own(create_srq(pd, DEPTH, 1));
	struct endpoint *ep = endpoint_open(OPTIONS(.pd = pd, .srq = srq));
	struct ibv_recv_wr wr = { 0 }, *bad = NULL;
	struct ibv_sge sges[32] = { 0 };

	endpoint_advance(ep, IBV_QPS_INIT);
	if (!on_libmthca()) {
		assert_int_equal(ibv_post_recv(ep->qp, &wr, &bad), EINVAL);
		assert_ptr_equal(bad, &wr);
	}
	assert_int_equal(try_post_recv(ep, .sges = sges, .sge_count = query(srq).max_sge + 1),
			 post_error(EINVAL));
	post_recvs(ep, query(srq).max_wr, 8);
	assert_int_equal(try_post_recv(ep, .length = 8), post_error(ENOMEM));
}

TEST_EACH(qps_take_receives_in_the_order_posted, transports)
{
	struct shared shared = share(row->type);

	if (in_child())
		post_recvs(shared.a, 6, SLOT);
	for (size_t i = 0; i < 6; i++) {
		struct endpoint *ep = i % 3 ? shared.a : shared.b;

		send_pattern(ep, i);
		if (in_child()) {
			assert_int_equal(expect_wc(ep->cq, i, IBV_WC_SUCCESS).qp_num,
					 ep->qp->qp_num);
			assert_pattern(shared.a->buffer + i * SLOT + row->header, 100, i);
		}
	}
}

TEST(message_is_scattered)
{
	struct endpoint *ep = share(IBV_QPT_RC).a;
	struct ibv_sge sges[] = { sge_at(ep, 0, 1), sge_at(ep, 1, 49), sge_at(ep, 50, 50) };

	post_recv(ep, .sges = sges, .sge_count = 3);
	send_pattern(ep, 1);
	if (in_child()) {
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer, 100, 1);
	}
}

/* Polling the later completion first returns the entries to the free list out of order. */
TEST(entries_freed_out_of_order_are_reused)
{
	struct shared shared = share(IBV_QPT_RC);
	const uint64_t depth = query(shared.srq).max_wr;

	if (in_child())
		post_recvs(shared.a, depth, SLOT);
	for (uint64_t id = 0; id < 5 * depth; id += 2) {
		send_pattern(shared.a, id);
		send_pattern(shared.b, id + 1);
		if (in_parent())
			continue;
		expect_wc(shared.b->cq, id + 1, IBV_WC_SUCCESS);
		expect_wc(shared.a->cq, id, IBV_WC_SUCCESS);
		for (uint64_t done = id; done < id + 2; done++) {
			assert_pattern(shared.a->buffer + done * SLOT, 100, done);
			post_recv(shared.a, .id = done + depth, .offset = (done + depth) * SLOT,
				  .length = SLOT);
		}
	}
}

TEST(sender_waits_for_an_empty_srq)
{
	struct endpoint *ep = share(IBV_QPT_RC).a;

	if (in_parent()) {
		post(ep, IBV_WR_SEND, .length = 8);
		expect_no_wc(ep->cq);
	}
	peer_sync(ep->peer);
	post_recv(ep, .length = 8);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST(limit_fires_once_when_fewer_remain_and_can_be_set_again)
{
	struct shared shared = share(IBV_QPT_RC);

	post_recvs(shared.a, 8, SLOT);
	for (uint32_t limit = 7; limit >= 4; limit -= 3) {
		assert_ok(set_limit(shared.srq, limit));
		send_pattern(shared.a, 0);
		expect_no_event(shared.srq->context);
		assert_int_equal(query(shared.srq).srq_limit, limit);
		send_pattern(shared.b, 0);
		if (in_child()) {
			expect_event(shared.srq, IBV_EVENT_SRQ_LIMIT_REACHED);
			assert_int_equal(query(shared.srq).srq_limit, 0);
		}
		send_pattern(shared.a, 0);
		expect_no_event(shared.srq->context);
	}
}

TEST(qp_in_error_reaches_its_last_wqe_and_leaves_the_rest)
{
	struct shared shared = share(IBV_QPT_RC);

	post_recvs(shared.a, 2, SLOT);
	assert_ok(endpoint_modify(shared.a, IBV_QPS_ERR, 0));
	expect_event(shared.a->qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_no_wc(shared.a->cq);
	send_pattern(shared.b, 1);
	if (in_child())
		expect_wc(shared.b->cq, 0, IBV_WC_SUCCESS);
	expect_no_event(shared.srq->context);
}

TEST(overlong_message_costs_one_receive_and_one_qp)
{
	struct shared shared = share(IBV_QPT_RC);

	post_recvs(shared.a, 2, SLOT);
	if (in_parent())
		post(shared.a, IBV_WR_SEND, .length = SLOT + 1);
	expect_wc(shared.a->cq, 0, in_parent() ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_LOC_LEN_ERR);
	wait_until(next_event(shared.srq->context).event_type == IBV_EVENT_QP_LAST_WQE_REACHED);
	send_pattern(shared.b, 1);
	if (in_child())
		expect_wc(shared.b->cq, 1, IBV_WC_SUCCESS);
}

TEST(destroying_a_qp_frees_the_entries_it_had_not_polled)
{
	struct shared shared = share(IBV_QPT_RC);
	const uint32_t depth = query(shared.srq).max_wr;

	deliver(shared.a, 100, depth);
	assert_ok(release(shared.a->qp));
	deliver(shared.b, 0, depth);
	if (in_child())
		expect_wcs(shared.b->cq, 0, depth, IBV_WC_SUCCESS);
}

TEST(receive_keys_belong_to_the_srqs_pd)
{
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd(), *srq_pd = own(ibv_alloc_pd(pd->context));
	struct endpoint *ep =
		endpoint_to(peer, OPTIONS(.pd = pd, .srq = own(create_srq(srq_pd, DEPTH, 1))));
	struct ibv_sge sge = sge_at(ep, 0, SLOT);

	sge.lkey = own(ibv_reg_mr(srq_pd, ep->buffer, SLOT, IBV_ACCESS_LOCAL_WRITE))->lkey;
	post_recv(ep, .id = 0, .sges = &sge, .sge_count = 1);
	post_recv(ep, .id = 1, .length = SLOT);
	for (int i = 0; in_parent() && i < 2; i++)
		post(ep, IBV_WR_SEND, .id = i, .length = 8);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 1, in_parent() ? IBV_WC_REM_OP_ERR : IBV_WC_LOC_PROT_ERR);
}

TEST(several_processes_take_each_receive_once)
{
	enum {
		SENDERS = 3,
		COUNT = 300,
		TOTAL = SENDERS * COUNT,
		LENGTH = 16
	};
	struct peer *children[SENDERS], *parent = fork_children(children, SENDERS);
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, TOTAL, NULL, NULL, 0));
	struct ibv_srq *srq = own(create_srq(pd, TOTAL, 1));
	bool taken[TOTAL] = { 0 };
	struct endpoint *ep;

	if (parent) {
		ep = endpoint_to(parent, NULL);
		fill_pattern(ep->buffer, LENGTH, ep->remote.qpn);
		peer_sync(parent);
		for (int n = 0; n < COUNT; n++)
			complete(ep, IBV_WR_SEND, .length = LENGTH);
		return;
	}
	for (int i = 0; i < SENDERS; i++)
		ep = endpoint_to(children[i], OPTIONS(.pd = pd, .cq = cq, .srq = srq));
	post_recvs(ep, TOTAL, LENGTH);
	for (int i = 0; i < SENDERS; i++)
		peer_sync(children[i]);
	for (int n = 0; n < TOTAL; n++) {
		struct ibv_wc wc = next_wc(cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_true(wc.wr_id < TOTAL && !taken[wc.wr_id]);
		taken[wc.wr_id] = true;
		assert_pattern(ep->buffer + wc.wr_id * LENGTH, LENGTH, wc.qp_num);
	}
}
