// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* For test_arbelctl.py: makes objects of each kind, prints their numbers, and waits for EOF. */
#include <infiniband/arbeldv.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/debug/common.h"

static void make_sync_event(struct ibv_pd *pd)
{
	struct arbeldv_sync_init_attr init = { 0 };
	struct arbeldv_sync *sync = arbeldv_create_sync(pd, &init, sizeof(init));

	if (sync)
		assert_ok(arbeldv_sync_set(sync, 42));
}

static void make_srq(struct ibv_pd *pd)
{
	struct ibv_srq_init_attr init = { .attr = { 7, 1, 0 } };
	struct ibv_srq *gone = own(ibv_create_srq(pd, &init));

	post_recvs(endpoint_open(OPTIONS(.pd = pd, .srq = own(ibv_create_srq(pd, &init)))), 2, 8);
	assert_ok(release(gone));
}

static void make_traffic(struct ends ends)
{
	post_recvs(ends.b, 5, 100);
	for (int i = 0; i < 3; i++)
		complete(ends.a, IBV_WR_SEND, .length = 100);
	expect_wc(ends.b->cq, 0, IBV_WC_SUCCESS);
	/* These find no receive, for ever. */
	post(ends.b, IBV_WR_SEND);
	post(ends.b, IBV_WR_SEND);
}

static void make_failure(struct ends ends)
{
	post(ends.a, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = ends.b->size);
	expect_wc(ends.a->cq, 0, IBV_WC_REM_ACCESS_ERR);
}

TEST(subject)
{
	struct ends busy, failed;
	struct ibv_mr *file, *small;
	char byte;

	busy = connected_ends(.type = IBV_QPT_RC);
	failed = connected_ends(.pd = busy.a->pd);
	file = own(ibv_reg_mr(busy.a->pd, buffer_alloc(BUFFER_FILE, PAGE), PAGE,
			      IBV_ACCESS_REMOTE_READ));
	small = own(ibv_reg_mr(busy.a->pd, buffer_alloc(BUFFER_PAGES, PAGE), 8, ACCESS_ALL));
	make_traffic(busy);
	make_failure(failed);
	make_srq(busy.a->pd);
	make_sync_event(busy.a->pd);
	printf("{\"sender\": %u, \"receiver\": %u, \"culprit\": %u, \"victim\": %u, "
	       "\"pages\": %u, \"file\": %u, \"small\": %u}\n",
	       busy.a->qp->qp_num, busy.b->qp->qp_num, failed.a->qp->qp_num, failed.b->qp->qp_num,
	       busy.a->mr->rkey, file->rkey, small->rkey);
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	_Exit(EXIT_SUCCESS);
}
