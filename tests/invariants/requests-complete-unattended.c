// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Invariant 5. After posting, the parent only sleeps on its completion channel
 * and the child only sleeps on the harness's socket. Memory is checked before
 * either of them calls the library again.
 */
#include <pthread.h>

#include "tests/support/harness.h"

#define PART (12 * KIB)
#define WRITTEN 0
#define READ PART
#define COUNTER (2 * PART)
#define SENT (3 * PART)
#define DELAY_MS 20 /* long enough for several retries */

static struct endpoint *fork_with_patterns(enum buffer_kind kind)
{
	struct endpoint *ep = endpoint_fork(OPTIONS(.kind = kind, .channel = true));

	if (in_parent()) {
		fill_pattern(ep->buffer + WRITTEN, PART, 1);
	} else {
		fill_pattern(ep->buffer + READ, PART, 2);
		*(uint64_t *)(ep->buffer + COUNTER) = 40;
	}
	assert_ok(ibv_req_notify_cq(ep->cq, in_child()));
	return ep;
}

static void post_one_of_each(struct endpoint *ep)
{
	post(ep, IBV_WR_RDMA_WRITE, .offset = WRITTEN, .remote_offset = WRITTEN, .length = PART,
	     .unsignalled = true);
	post(ep, IBV_WR_RDMA_READ, .offset = READ, .remote_offset = READ, .length = PART,
	     .unsignalled = true);
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = COUNTER, .remote_offset = COUNTER,
	     .length = 8, .compare_add = 2);
}

static void expect_one_of_each(struct endpoint *ep)
{
	if (in_parent())
		assert_true(readable_within(ep->cq->channel->fd, PATIENCE_MS));
	peer_sync(ep->peer);
	assert_pattern(ep->buffer + WRITTEN, PART, 1);
	assert_pattern(ep->buffer + READ, PART, 2);
	assert_int_equal(*(uint64_t *)(ep->buffer + COUNTER), in_parent() ? 40 : 42);
	if (in_parent())
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

static void expect_nothing_yet(struct endpoint *ep)
{
	if (in_parent())
		assert_false(readable_within(ep->cq->channel->fd, DELAY_MS));
	peer_sync(ep->peer);
	if (in_child())
		assert_blank(ep->buffer + WRITTEN, PART);
}

TEST_EACH(requests_complete, buffer_kinds)
{
	struct endpoint *ep = fork_with_patterns(row->kind);

	endpoint_connect(ep);
	if (in_parent())
		post_one_of_each(ep);
	expect_one_of_each(ep);
}

TEST_EACH(requests_behind_a_send_complete_once_it_has_a_receive, buffer_kinds)
{
	struct endpoint *ep = fork_with_patterns(row->kind);

	endpoint_connect(ep);
	if (in_parent()) {
		post(ep, IBV_WR_SEND, .offset = WRITTEN, .length = PART, .unsignalled = true);
		post_one_of_each(ep);
	}
	expect_nothing_yet(ep);
	if (in_child())
		post_recv(ep, .offset = SENT, .length = PART);
	expect_one_of_each(ep);
	if (in_child()) {
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer + SENT, PART, 1);
	}
}

TEST(requests_complete_once_the_peer_is_ready)
{
	struct endpoint *ep = fork_with_patterns(BUFFER_PAGES);

	ep->attr.timeout = 16; /* two seconds in all */
	endpoint_advance(ep, in_parent() ? IBV_QPS_RTS : IBV_QPS_INIT);
	peer_sync(ep->peer);
	if (in_parent())
		post_one_of_each(ep);
	expect_nothing_yet(ep);
	if (in_child())
		endpoint_advance(ep, IBV_QPS_RTR);
	expect_one_of_each(ep);
}

static void *post_send_and_exit(void *ep)
{
	return try_post(ep, IBV_WR_SEND, .length = 8, .unsignalled = true) ? ep : NULL;
}

TEST(request_outlives_the_thread_that_posted_it)
{
	struct endpoint *ep = fork_with_patterns(BUFFER_PAGES);
	pthread_t thread;
	void *failed;

	endpoint_connect(ep);
	if (in_parent()) {
		assert_ok(pthread_create(&thread, NULL, post_send_and_exit, ep));
		assert_ok(pthread_join(thread, &failed));
		assert_null(failed);
		post_one_of_each(ep);
	}
	expect_nothing_yet(ep);
	if (in_child())
		post_recv(ep, .offset = SENT, .length = PART);
	expect_one_of_each(ep);
}

TEST(send_fails_when_its_retries_run_out)
{
	struct endpoint *ep = fork_with_patterns(BUFFER_PAGES);

	ep->attr.rnr_retry = 3;
	endpoint_connect(ep);
	if (in_child())
		return;
	post(ep, IBV_WR_SEND, .length = 8);
	assert_true(readable_within(ep->cq->channel->fd, PATIENCE_MS));
	expect_wc(ep->cq, 0, IBV_WC_RNR_RETRY_EXC_ERR);
}
