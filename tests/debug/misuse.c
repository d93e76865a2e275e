// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Under --check, what works here and fails on hardware is flagged, and its correct twin is not. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/debug/common.h"

#define POISON 0xa5
#define LENGTH 256
/* A request is held for a millisecond, and a loaded machine may take longer to misuse it. */
#define TRIES 50

static struct ends open_ends(void)
{
	capture_stderr();
	return connected_ends(.by_gid = true, .channel = true);
}

TEST(send_buffer_changed_before_its_completion)
{
	struct ends ends = open_ends();

	/* The second is surely still waiting, behind one that has no receive. */
	post(ends.a, IBV_WR_SEND, .id = 1);
	post(ends.a, IBV_WR_RDMA_WRITE, .id = 2, .length = LENGTH);
	ends.a->buffer[LENGTH - 1]++;
	post_recv(ends.b, .id = 3);
	expect_wcs(ends.a->cq, 1, 2, IBV_WC_SUCCESS);
	expect_misuse("QP %#x, wr_id 2: the buffer at %p was changed between the post and *",
		      ends.a->qp->qp_num, (void *)ends.a->buffer);
}

TEST(request_is_held_so_that_an_early_change_shows)
{
	struct ends ends = open_ends();
	int tries = 0;

	do {
		assert_true(tries++ < TRIES);
		post(ends.a, IBV_WR_RDMA_WRITE, .length = 1);
		ends.a->buffer[0]++;
		expect_wc(ends.a->cq, 0, IBV_WC_SUCCESS);
	} while (ends.b->buffer[0] != ends.a->buffer[0]);
	expect_misuse("QP %#x, wr_id 0: the buffer at * was changed *", ends.a->qp->qp_num);
}

TEST(buffer_may_change_if_inline_or_completed_or_filled_by_a_read)
{
	struct ends ends = open_ends();

	post(ends.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .flags = IBV_SEND_INLINE);
	ends.a->buffer[0]++;
	expect_wc(ends.a->cq, 1, IBV_WC_SUCCESS);
	complete(ends.a, IBV_WR_RDMA_WRITE, .length = LENGTH);
	ends.a->buffer[0]++;
	fill_pattern(ends.b->buffer, LENGTH, 1);
	post(ends.a, IBV_WR_RDMA_READ, .id = 2, .length = LENGTH);
	post(ends.a, IBV_WR_RDMA_WRITE, .id = 3, .length = LENGTH, .remote_offset = LENGTH,
	     .flags = IBV_SEND_FENCE);
	expect_wcs(ends.a->cq, 2, 2, IBV_WC_SUCCESS);
	assert_pattern(ends.b->buffer + LENGTH, LENGTH, 1);
}

TEST(receive_buffer_is_poison_until_its_completion_is_polled)
{
	struct ends ends = open_ends();

	post_recvs(ends.b, 2, LENGTH);
	fill_pattern(ends.a->buffer, LENGTH, 1);
	complete(ends.a, IBV_WR_SEND, .length = LENGTH);
	complete(ends.a, IBV_WR_SEND, .length = LENGTH);
	assert_filled(ends.b->buffer, (size_t)2 * LENGTH, POISON);
	expect_wc(ends.b->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(ends.b->buffer, LENGTH, 1);
	assert_filled(ends.b->buffer + LENGTH, LENGTH, POISON);
	expect_wc(ends.b->cq, 1, IBV_WC_SUCCESS);
	assert_pattern(ends.b->buffer + LENGTH, LENGTH, 1);
}

TEST(device_never_sees_the_poison)
{
	struct ends ends = open_ends();

	post_recv(ends.b, .length = LENGTH);
	fill_pattern(ends.a->buffer, LENGTH, 1);
	complete(ends.a, IBV_WR_SEND, .length = LENGTH);
	complete(ends.a, IBV_WR_RDMA_READ, .offset = LENGTH, .length = LENGTH);
	assert_pattern(ends.a->buffer + LENGTH, LENGTH, 1);
}

TEST(unmapping_a_registered_range)
{
	struct ends ends = open_ends();
	uint8_t *pages = buffer_alloc(BUFFER_PAGES, 3 * PAGE);
	struct ibv_mr *mr = own(ibv_reg_mr(ends.a->pd, pages, 2 * PAGE, ACCESS_ALL));
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

	assert_ptr_not_equal(mmap(pages + 2 * PAGE, PAGE, PROT_NONE, flags, -1, 0), MAP_FAILED);
	assert_ok(munmap(pages + PAGE, PAGE));
	assert_ptr_not_equal(mmap(pages + PAGE, PAGE, PROT_NONE, flags, -1, 0), MAP_FAILED);
	expect_misuse("unmapping %zu bytes at %p takes pages of region %#x,*", PAGE,
		      (void *)(pages + PAGE), mr->lkey);
}

TEST(sending_from_a_protected_buffer)
{
	struct ends ends = open_ends();

	assert_ok(mprotect(ends.a->buffer, PAGE, PROT_NONE));
	post(ends.a, IBV_WR_RDMA_WRITE, .id = 1, .length = LENGTH);
	expect_wc(ends.a->cq, 1, IBV_WC_LOC_PROT_ERR);
	expect_misuse("QP *, wr_id 1: the buffer at %p of region %#x has been unmapped*",
		      (void *)ends.a->buffer, ends.a->mr->lkey);
	expect_reason("QP *, wr_id 1: its buffer is not mapped*");
}

TEST(cq_that_is_too_small_for_its_queues)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 15, NULL, NULL, 0));

	capture_stderr();
	assert_int_equal(cq->cqe, 15);
	endpoint_open(OPTIONS(.pd = pd, .cq = cq, .cap = { 8, 7 }));
	endpoint_open(OPTIONS(.pd = pd, .cq = cq, .cap = { 1, 1 }));
	expect_misuse("CQ * holds 15 completions, but its queues can have 16 requests *");
}

static void *destroy_cq_in_thread(void *cq)
{
	return u64_to_ptr(ibv_destroy_cq(cq));
}

TEST(unacknowledged_event_is_named_before_the_destroy_hangs)
{
	struct ends ends = open_ends();
	struct ibv_cq *cq = ends.a->cq;
	void *context, *result;
	pthread_t thread;

	assert_ok(ibv_req_notify_cq(cq, false));
	complete(ends.a, IBV_WR_RDMA_WRITE);
	assert_ok(ibv_get_cq_event(cq->channel, &cq, &context));
	assert_ok(release(ends.a->qp));
	disown(cq);
	assert_ok(pthread_create(&thread, NULL, destroy_cq_in_thread, cq));
	expect_misuse("CQ * has 1 unacknowledged completion event, and destroying it waits *");
	ibv_ack_cq_events(cq, 1);
	assert_ok(pthread_join(thread, &result));
	assert_null(result);
}

TEST(lid_is_an_address_only_on_infiniband)
{
	struct endpoint *ep;

	capture_stderr();
	ep = endpoint_open(NULL);
	endpoint_aim(ep, &ep->local);
	endpoint_connect(ep);
	if (link_is_roce(ep->context))
		expect_misuse("LID 1 is used as an address on a RoCE port,*");
}

/* The child ends by exit(), with the device open or closed. */
static void leak_in_child(bool closes)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		struct endpoint *ep = endpoint_open(NULL);

		assert_ok(release(ep->qp));
		if (closes)
			ibv_close_device(ep->context);
		exit(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
}

TEST(leaks_are_counted_once)
{
	capture_stderr();
	leak_in_child(false);
	expect_misuse("leaked at exit: CQ (1), region (1), PD (1)");
	leak_in_child(true);
	expect_misuse("leaked *: CQ (1), region (1), PD (1)");
}
