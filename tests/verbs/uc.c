// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* UC drops what it cannot deliver, tells the sender nothing, and takes the next message. */
#include "tests/support/verbs.h"

static struct endpoint *uc_pair(void)
{
	return endpoint_pair(OPTIONS(.type = IBV_QPT_UC));
}

/* Both sides call it. */
static void expect_drop(struct endpoint *ep, struct request request)
{
	peer_sync(ep->peer);
	if (in_parent()) {
		fill_pattern(ep->buffer, request.length, 1);
		complete_at(HERE, ep, &request);
	}
	peer_sync(ep->peer);
	expect_no_wc(ep->cq);
	if (in_child())
		assert_blank(ep->buffer, ep->size);
}

TEST(send_with_no_receive_is_dropped)
{
	struct endpoint *ep = uc_pair();

	expect_drop(ep, (struct request){ .opcode = IBV_WR_SEND, .length = 5000 });
	assert_connection_works(ep);
}

TEST(write_out_of_bounds_or_with_a_bad_key_is_dropped)
{
	struct endpoint *ep = uc_pair();

	expect_drop(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE,
					  .length = 5000,
					  .remote_offset = ep->size - 4999 });
	ep->remote.rkey = BAD_KEY;
	expect_drop(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE, .length = 8 });
	assert_connection_works(ep);
}

TEST(write_that_the_qp_forbids_is_dropped)
{
	struct endpoint *ep = uc_pair();

	ep->attr.qp_access_flags = 0;
	assert_ok(endpoint_modify(ep, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	expect_drop(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE, .length = 8 });
	assert_connection_works(ep);
}

TEST(dropped_write_with_immediate_takes_no_receive)
{
	struct endpoint *ep = uc_pair();

	post_recv(ep, .id = 1, .length = 8);
	ep->remote.rkey = BAD_KEY;
	expect_drop(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .length = 8 });
	peer_sync(ep->peer);
	if (in_parent())
		post(ep, IBV_WR_SEND, .id = 1, .length = 8);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
}

TEST(message_to_a_qp_that_is_not_ready_is_not_retried)
{
	struct endpoint *ep = endpoint_fork(OPTIONS(.type = IBV_QPT_UC));

	endpoint_advance(ep, in_parent() ? IBV_QPS_RTS : IBV_QPS_INIT);
	expect_drop(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE, .length = 8 });
	endpoint_connect(ep);
	assert_connection_works(ep);
	if (in_child())
		assert_blank(ep->buffer, 8);
}

TEST(message_to_a_dead_peer_succeeds)
{
	struct endpoint *ep = uc_pair();

	assert_connection_works(ep);
	if (in_parent()) {
		peer_kill(ep->peer);
		complete(ep, IBV_WR_SEND, .length = 8);
		complete(ep, IBV_WR_RDMA_WRITE, .length = 8);
	}
}

TEST(first_packet_of_a_message_sets_the_psn)
{
	struct endpoint *ep = endpoint_fork(OPTIONS(.type = IBV_QPT_UC));

	ep->attr.rq_psn ^= 0x1234;
	endpoint_connect(ep);
	assert_connection_works(ep);
}
