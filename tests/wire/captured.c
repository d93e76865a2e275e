// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Traffic for test_capture.py, which knows what each case sends. The parent prints its ends. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/harness.h"

#define LAST_PSNS 0xfffffe
#define LONG_SIZE (MIB + 3000)

static struct endpoint *open_pair(enum ibv_qp_type type)
{
	struct endpoint *ep =
		endpoint_fork(OPTIONS(.type = type, .size = 2 * LONG_SIZE,
				      .by_gid = getenv("TEST_GID"), .gid_index = host_gid_index()));

	for (size_t i = 0; i < ep->size; i++)
		ep->buffer[i] = (i + in_child()) % 251;
	ep->attr.sq_psn = ep->attr.rq_psn = LAST_PSNS;
	ep->attr.rnr_retry = 2;
	ep->attr.timeout = 20; /* so that a busy machine repeats nothing */
	endpoint_connect(ep);
	if (in_parent())
		printf("{\"ours\": %u, \"theirs\": %u, \"key\": %u, \"address\": %" PRIu64 "}\n",
		       ep->local.qpn, ep->remote.qpn, ep->remote.rkey, ep->remote.buffer);
	fflush(stdout);
	return ep;
}

static struct endpoint *open_pair_with_receives(enum ibv_qp_type type)
{
	struct endpoint *ep = open_pair(type);

	for (int i = 0; i < 2 && in_child(); i++)
		post_recv(ep, .offset = LONG_SIZE, .length = 4 * KIB);
	peer_sync(ep->peer);
	return ep;
}

TEST(rc)
{
	struct endpoint *ep = open_pair_with_receives(IBV_QPT_RC);
	struct ibv_sge parts[] = { sge_at(ep, 0, 100), sge_at(ep, 100, 3000),
				   sge_at(ep, 3100, 1901) };

	if (in_child())
		return;
	complete(ep, IBV_WR_SEND, .length = 2501);
	complete(ep, IBV_WR_RDMA_WRITE_WITH_IMM, .sges = parts, .sge_count = 3,
		 .remote_offset = 8192, .immediate = 0x01020304);
	complete(ep, IBV_WR_RDMA_WRITE);
	complete(ep, IBV_WR_RDMA_READ, .sges = parts, .sge_count = 3, .remote_offset = 16);
	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 5);
	complete(ep, IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8, .compare_add = 6, .swap = 7);
}

TEST(longer_than_a_fragment)
{
	struct endpoint *ep = open_pair(IBV_QPT_RC);

	if (in_child())
		return;
	complete(ep, IBV_WR_RDMA_WRITE, .length = LONG_SIZE, .remote_offset = LONG_SIZE);
	complete(ep, IBV_WR_RDMA_READ, .length = LONG_SIZE);
}

TEST(not_ready)
{
	struct endpoint *ep = open_pair(IBV_QPT_RC);

	if (in_child())
		return;
	post(ep, IBV_WR_SEND, .length = 30);
	expect_wc(ep->cq, 0, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(refused)
{
	struct endpoint *ep = open_pair(IBV_QPT_RC);

	if (in_child())
		return;
	post(ep, IBV_WR_RDMA_WRITE, .length = 10, .remote_offset = ep->size);
	expect_wc(ep->cq, 0, IBV_WC_REM_ACCESS_ERR);
}

TEST(uc)
{
	struct endpoint *ep = open_pair_with_receives(IBV_QPT_UC);

	if (in_parent())
		complete(ep, IBV_WR_SEND, .length = 1025);
	else
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST(ud)
{
	struct endpoint *ep = open_pair_with_receives(IBV_QPT_UD);

	if (in_parent())
		complete(ep, IBV_WR_SEND_WITH_IMM, .length = 33, .immediate = 0x01020304);
	else
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}
