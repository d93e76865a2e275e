// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Polling, overrun, resizing, and the removal of a departed QP's entries. */
#include <endian.h>

#include "tests/support/verbs.h"

TEST(poll_returns_no_more_than_asked)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct ibv_wc wcs[8];

	assert_int_equal(ibv_poll_cq(ep->cq, 8, wcs), 0);
	deliver(ep, 0, 5);
	if (in_child()) {
		assert_int_equal(ibv_poll_cq(ep->cq, 0, wcs), 0);
		assert_int_equal(ibv_poll_cq(ep->cq, 3, wcs), 3);
		assert_int_equal(ibv_poll_cq(ep->cq, 5, wcs + 3), 2);
		for (int i = 0; i < 5; i++)
			assert_int_equal(wcs[i].wr_id, i);
	}
}

TEST(cq_holds_as_many_as_it_reports_lap_after_lap)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.cqe = 5));

	assert_true(ep->cq->cqe >= 5);
	for (int lap = 0; lap < 10; lap++) {
		deliver(ep, lap, ep->cq->cqe);
		if (in_child())
			expect_wcs(ep->cq, lap, ep->cq->cqe, IBV_WC_SUCCESS);
	}
	expect_no_event(ep->context);
}

static void expect_overrun(struct endpoint *ep)
{
	expect_event(ep->cq, IBV_EVENT_CQ_ERR);
	expect_event(ep->qp, IBV_EVENT_QP_FATAL);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
	expect_no_event(ep->context);
}

TEST(send_completions_overrun_a_cq)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.cqe = 3));

	if (in_parent()) {
		for (int i = 0; i <= ep->cq->cqe; i++)
			post(ep, IBV_WR_RDMA_WRITE);
		expect_overrun(ep);
	}
}

TEST(a_peers_sends_overrun_a_cq)
{
	struct endpoint *ep = fork_impatient(OPTIONS(.cqe = 3));

	endpoint_connect(ep);
	deliver(ep, 0, ep->cq->cqe);
	if (in_parent()) {
		post(ep, IBV_WR_SEND, .length = 8);
		next_wc(ep->cq);
		expect_no_event(ep->context);
	} else {
		post_recv(ep, .length = 8);
		expect_overrun(ep);
	}
}

TEST(flushes_overrun_a_cq)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.cqe = 3));

	flush_receives(ep, 0, ep->cq->cqe + 1);
	expect_event(ep->cq, IBV_EVENT_CQ_ERR);
}

TEST(resize_keeps_pending_entries_wherever_the_ring_stands)
{
	static const int sizes[] = { 40, 6, 300, 15, 7, 16, 6 };
	struct endpoint *ep = endpoint_pair(OPTIONS(.cqe = 7));

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		deliver(ep, 0, 5);
		assert_ok(ibv_resize_cq(ep->cq, sizes[i]));
		assert_true(ep->cq->cqe >= sizes[i]);
		deliver(ep, 5, 1);
		if (in_child())
			expect_wcs(ep->cq, 0, 6, IBV_WC_SUCCESS);
	}
	expect_no_wc(ep->cq);
}

TEST(grown_cq_holds_its_new_size)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.cqe = 3));

	deliver(ep, 0, 3);
	assert_ok(ibv_resize_cq(ep->cq, 50));
	deliver(ep, 3, 47);
	if (in_child())
		expect_wcs(ep->cq, 0, 50, IBV_WC_SUCCESS);
}

TEST(resize_below_the_pending_entries_is_refused)
{
	struct endpoint *ep = endpoint_pair(NULL);
	const int size = ep->cq->cqe;

	deliver(ep, 0, 20);
	if (in_child()) {
		assert_int_equal(ibv_resize_cq(ep->cq, 7), on_card() ? ENOMEM : EINVAL);
		assert_int_equal(ep->cq->cqe, size);
		expect_wcs(ep->cq, 0, 20, IBV_WC_SUCCESS);
	}
}

TEST(resize_under_traffic_loses_nothing)
{
	enum {
		COUNT = 2000
	};
	struct endpoint *ep = endpoint_pair(OPTIONS(.cap = { COUNT, COUNT }));

	if (in_child())
		post_recvs(ep, COUNT, 8);
	peer_sync(ep->peer);
	for (int i = 0; i < COUNT; i++) {
		if (i % 50 == 0)
			assert_ok(ibv_resize_cq(ep->cq, i % 100 ? COUNT : 2 * COUNT));
		if (in_parent())
			post(ep, IBV_WR_SEND, .id = i, .length = 8);
		else
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
	}
	if (in_parent())
		expect_wcs(ep->cq, 0, COUNT, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	bool destroy;
} departures[] = { { "destroy", true }, { "reset", false } };

TEST_EACH(departing_qp_takes_only_its_own_entries, departures)
{
	struct endpoint *stays = endpoint_pair(OPTIONS(.cqe = 15));
	struct endpoint *goes = endpoint_to(stays->peer, OPTIONS(.pd = stays->pd, .cq = stays->cq));
	const int size = stays->cq->cqe;

	/* The entries straddle the end of the ring. */
	deliver(stays, 0, size - 3);
	if (in_child())
		expect_wcs(stays->cq, 0, size - 3, IBV_WC_SUCCESS);
	for (int i = 0; i < 4; i++) {
		deliver(goes, 100, 2);
		deliver(stays, i, 1);
	}
	assert_ok(row->destroy ? release(goes->qp) : endpoint_modify(goes, IBV_QPS_RESET, 0));

	/* The room that they took is free again. */
	deliver(stays, 4, size - 4);
	if (in_child())
		expect_wcs(stays->cq, 0, size, IBV_WC_SUCCESS);
	expect_no_wc(stays->cq);
}

TEST_EACH(departing_qp_cleans_both_its_cqs, departures)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *recv_cq = own(ibv_create_cq(pd->context, 8, NULL, NULL, 0));
	struct endpoint *ep = endpoint_open(OPTIONS(.pd = pd, .recv_cq = recv_cq));

	flush_receives(ep, 0, 3);
	post(ep, IBV_WR_SEND);
	assert_ok(row->destroy ? release(ep->qp) : endpoint_modify(ep, IBV_QPS_RESET, 0));
	expect_no_wc(ep->cq);
	expect_no_wc(recv_cq);
}

TEST(several_processes_complete_into_one_cq)
{
	enum {
		SENDERS = 3,
		COUNT = 500
	};
	struct peer *children[SENDERS], *parent = fork_children(children, SENDERS);
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, SENDERS * COUNT, NULL, NULL, 0));
	struct endpoint *eps[SENDERS];
	uint64_t next[SENDERS] = { 0 };

	if (parent) {
		struct endpoint *ep = endpoint_to(parent, NULL);
		uint32_t sender = peer_swap(parent, 0);

		for (int n = 0; n < COUNT; n++)
			complete(ep, IBV_WR_SEND_WITH_IMM, .immediate = sender);
		return;
	}
	for (int i = 0; i < SENDERS; i++) {
		eps[i] = endpoint_to(children[i],
				     OPTIONS(.pd = pd, .cq = cq, .cap.max_recv_wr = COUNT));
		post_recvs(eps[i], COUNT, 0);
	}
	for (int i = 0; i < SENDERS; i++)
		peer_swap(children[i], i);
	for (int n = 0; n < SENDERS * COUNT; n++) {
		struct ibv_wc wc = next_wc(cq);
		uint32_t sender = be32toh(wc.imm_data);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_in_range(sender, 0, SENDERS - 1);
		assert_int_equal(wc.qp_num, eps[sender]->qp->qp_num);
		assert_int_equal(wc.wr_id, next[sender]++);
	}
}
