// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Faults of single requests, verbs and connections. Times are checked only from below. */
#include <endian.h>
#include <stdio.h>

#include "tests/debug/common.h"
#include "tests/support/cm.h"

#define STATUS(name, NAME)                                      \
	{                                                       \
		name, "request:n=2,status=" name, IBV_WC_##NAME \
	}

static const struct {
	const char *name, *spec;
	enum ibv_wc_status status;
} statuses[] = {
	STATUS("loc_len_err", LOC_LEN_ERR),	  STATUS("loc_qp_op_err", LOC_QP_OP_ERR),
	STATUS("loc_prot_err", LOC_PROT_ERR),	  STATUS("wr_flush_err", WR_FLUSH_ERR),
	STATUS("mw_bind_err", MW_BIND_ERR),	  STATUS("bad_resp_err", BAD_RESP_ERR),
	STATUS("loc_access_err", LOC_ACCESS_ERR), STATUS("rem_inv_req_err", REM_INV_REQ_ERR),
	STATUS("rem_access_err", REM_ACCESS_ERR), STATUS("rem_op_err", REM_OP_ERR),
	STATUS("retry_exc_err", RETRY_EXC_ERR),	  STATUS("rnr_retry_exc_err", RNR_RETRY_EXC_ERR),
	STATUS("rem_abort_err", REM_ABORT_ERR),	  STATUS("general_err", GENERAL_ERR),
};

TEST_EACH(nth_request_fails_and_lands_nothing, statuses)
{
	struct ends ends = connected_ends(.type = IBV_QPT_RC);

	fill_pattern(ends.a->buffer, 8, 1);
	inject(row->spec);
	for (uint64_t id = 0; id < 3; id++)
		post(ends.a, IBV_WR_RDMA_WRITE, .id = id, .length = 8, .remote_offset = 8 * id);
	expect_wc(ends.a->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ends.a->cq, 1, row->status);
	expect_wc(ends.a->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ends.a->qp), IBV_QPS_ERR);
	assert_pattern(ends.b->buffer, 8, 1);
	assert_blank(ends.b->buffer + 8, 16);
}

TEST(nth_verb_fails_and_no_other)
{
	struct endpoint *ep = endpoint_open(NULL);

	inject("verb:name=reg_mr,n=2; verb:name=ibv_create_cq,errno=EPERM,every=2");
	for (int call = 1; call <= 4; call++) {
		if (call == 2)
			assert_refused(ibv_reg_mr(ep->pd, ep->buffer, 8, 0), ENOMEM);
		else
			own(ibv_reg_mr(ep->pd, ep->buffer, 8, 0));
	}
	/* Apart, since on the card a CQ's ring is registered too. */
	for (int call = 1; call <= 4; call++) {
		if (call % 2)
			own(ibv_create_cq(ep->context, 1, NULL, NULL, 0));
		else
			assert_refused(ibv_create_cq(ep->context, 1, NULL, NULL, 0), EPERM);
	}
}

TEST(object_outlives_a_failed_destroy)
{
	struct ends ends = connected_ends(.type = IBV_QPT_RC);

	inject("verb:name=destroy_qp,errno=EBUSY,n=1; verb:name=dereg_mr,errno=EBUSY,n=1");
	assert_int_equal(release(ends.b->qp), EBUSY);
	assert_int_equal(release(ends.b->mr), EBUSY);
	complete(ends.a, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(fault_of_one_device_spares_the_other)
{
	struct ends ends = connected_ends(.type = IBV_QPT_RC);

	inject("request:status=general_err,device=1");
	complete(ends.a, IBV_WR_RDMA_WRITE);
	inject("request:status=general_err,device=arbel0");
	post(ends.a, IBV_WR_RDMA_WRITE);
	expect_wc(ends.a->cq, 0, IBV_WC_GENERAL_ERR);
}

static uint64_t survivors_of(const char *spec)
{
	struct ends ends = connected_ends(.type = IBV_QPT_UD);

	inject(spec);
	return send_datagrams(ends);
}

TEST(dropped_datagram_completes_but_does_not_arrive)
{
	assert_int_equal(survivors_of("drop:n=3"), ~UINT64_C(4));
	assert_int_equal(survivors_of("clear; drop:every=4"), UINT64_C(0x7777777777777777));
	assert_int_equal(survivors_of("clear; drop"), 0);
	assert_int_equal(survivors_of("clear"), UINT64_MAX);
}

TEST(seed_repeats)
{
	uint64_t first = survivors_of("seed=1; drop:p=0.5");

	assert_in_range(__builtin_popcountll(first), DATAGRAMS / 4, DATAGRAMS * 3 / 4);
	assert_int_not_equal(survivors_of("clear; seed=2; drop:p=0.5"), first);
	assert_int_equal(survivors_of("clear; seed=1; drop:p=0.5"), first);
}

TEST(drop_spares_reliable_traffic)
{
	struct ends ends = connected_ends(.type = IBV_QPT_RC);

	inject("drop");
	post_recv(ends.b, .id = 1);
	complete(ends.a, IBV_WR_SEND);
	expect_wc(ends.b->cq, 1, IBV_WC_SUCCESS);
}

TEST(reordered_datagram_arrives_after_the_next)
{
	struct ends ends = connected_ends(.type = IBV_QPT_UD);
	struct ibv_sge sge;
	struct request request = { .opcode = IBV_WR_SEND_WITH_IMM, .length = 8 };
	struct ibv_send_wr first = build_send_wr(ends.a, &request, &sge), second = first, *bad;

	inject("reorder:n=1,time=200ms");
	post_recvs(ends.b, 2, GRH_SIZE + 8);
	fill_pattern(ends.a->buffer, 8, 1);
	first.next = &second;
	second.imm_data = htobe32(1);
	assert_ok(ibv_post_send(ends.a->qp, &first, &bad));
	expect_wcs(ends.a->cq, 0, 1, IBV_WC_SUCCESS);
	expect_wcs(ends.a->cq, 0, 1, IBV_WC_SUCCESS);
	/* The buffer is the program's again. */
	memset(ends.a->buffer, BLANK, 8);
	assert_int_equal(be32toh(expect_wc(ends.b->cq, 0, IBV_WC_SUCCESS).imm_data), 1);
	assert_int_equal(be32toh(expect_wc(ends.b->cq, 1, IBV_WC_SUCCESS).imm_data), 0);
	assert_pattern(ends.b->buffer + GRH_SIZE + 8 + GRH_SIZE, 8, 1);
}

static uint64_t ms_since(uint64_t start)
{
	return (monotonic_ns() - start) / NSEC_PER_MSEC;
}

TEST(delay_holds_back_the_data_and_the_completion)
{
	struct ends ends = connected_ends(.channel = true);
	uint64_t start;

	inject("delay:time=40ms");
	ends.a->buffer[0] = 1;
	assert_ok(ibv_req_notify_cq(ends.a->cq, false));
	start = monotonic_ns();
	post(ends.a, IBV_WR_RDMA_WRITE, .length = 1);
	wait_until(load_acquire(ends.b->buffer) == 1);
	assert_true(ms_since(start) >= 40);
	expect_cq_event(ends.a->cq);
	expect_wc(ends.a->cq, 0, IBV_WC_SUCCESS);
}

TEST(qps_share_the_bandwidth)
{
	struct ends ends = connected_ends(.size = 50000);
	uint64_t start;

	inject("bandwidth:rate=16Mbit/s");
	start = monotonic_ns();
	post(ends.a, IBV_WR_RDMA_WRITE, .length = 50000);
	post(ends.b, IBV_WR_RDMA_WRITE, .length = 50000);
	expect_wc(ends.a->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ends.b->cq, 0, IBV_WC_SUCCESS);
	assert_true(ms_since(start) >= 50);
}

static const struct {
	const char *name, *spec;
	enum ibv_wc_status status;
} refusals[] = {
	{ "within_the_retries", "rnr:times=2", IBV_WC_SUCCESS },
	{ "beyond_the_retries", "rnr:times=3", IBV_WC_RNR_RETRY_EXC_ERR },
};

TEST_EACH(forced_rnr_counts_against_rnr_retry, refusals)
{
	struct ends ends = ends_open(NULL);

	ends.a->attr.rnr_retry = 2;
	ends_connect(ends);
	inject(row->spec);
	post_recv(ends.b, .id = 1);
	complete(ends.a, IBV_WR_RDMA_WRITE);
	post(ends.a, IBV_WR_SEND, .id = 2);
	expect_wc(ends.a->cq, 2, row->status);
	if (row->status)
		expect_no_wc(ends.b->cq);
	else
		expect_wc(ends.b->cq, 1, IBV_WC_SUCCESS);
}

TEST(connection_is_rejected_or_times_out_unseen_by_the_listener)
{
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 0);

	inject("connect-reject:n=1");
	expect_cm(start_connecting(LOOPBACK, port_of(listener)), REJECTED, REJECT_CONSUMER);
	inject("connect-timeout:n=1");
	expect_cm(start_connecting(LOOPBACK, port_of(listener)), UNREACHABLE, -ETIMEDOUT);
	expect_no_cm(listener);
	assert_carries_data(connect_to(listener, LOOPBACK));
}
