// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Buffers from ibv_alloc_buf(), which peers map even where other memory cannot be adopted. */
#include <sys/syscall.h>

#include "tests/invariants/support/filter.h"
#include "tests/invariants/support/process.h"
#include "tests/invariants/support/visitor.h"

#if RDMA_CORE_RELEASE >= 64
#define SIZE (3 * PAGE + 100)

static int free_buf(void *buf)
{
	ibv_free_buf(buf);
	return 0;
}

static uint8_t *make_buf(struct ibv_pd *pd, struct ibv_buf **buf)
{
	uint8_t *data = ibv_alloc_buf(pd, SIZE, buf);

	assert_non_null(data);
	own_with(*buf, free_buf);
	assert_int_equal((uintptr_t)data % PAGE, 0);
	return data;
}

TEST(buffer_is_mapped_in_a_threaded_program_with_no_userfaultfd)
{
	struct endpoint *host;
	struct ibv_buf *buf;
	uint8_t *data;

	if (!in_disposable_process())
		return;
	deny_system_call(SYS_userfaultfd);
	host = visitor_start();
	start_idle_thread();
	data = make_buf(host->pd, &buf);
	assert_shared(host, own(ibv_reg_buf_mr(host->pd, buf, data, SIZE, ACCESS_ALL)), 1);
	assert_int_equal(is_adopted(data), way_is("auto"));
	assert_int_equal(is_adopted(data + SIZE - 1), way_is("auto"));
}

TEST(part_of_a_page_is_reached_while_its_owner_is_stopped)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct ibv_buf *buf;
	uint64_t *word = (uint64_t *)(make_buf(ep->pd, &buf) + PAGE + 64);
	struct ibv_mr *mr = own(ibv_reg_buf_mr(ep->pd, buf, word, sizeof(*word), ACCESS_ALL));

	*word = 41;
	ep->remote.buffer = peer_swap(ep->peer, (uintptr_t)word);
	ep->remote.rkey = peer_swap(ep->peer, mr->rkey);
	if (in_parent()) {
		complete(ep, IBV_WR_RDMA_READ, .length = 8);
		/* Only its owner could do an atomic on memory that is not mapped. */
		if (way_is("auto"))
			peer_stop(ep->peer);
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		if (way_is("auto"))
			peer_continue(ep->peer);
	}
	peer_sync(ep->peer);
	assert_int_equal(*word, in_parent() ? 41 : 42);
}

TEST(buffer_keeps_its_bytes_and_its_domain_until_it_is_freed)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_buf *buf;
	uint8_t *data = make_buf(pd, &buf);

	fill_pattern(data, SIZE, 1);
	assert_ok(release(own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL))));
	assert_pattern(data, SIZE, 1);
	assert_int_equal(is_adopted(data), way_is("auto"));
	assert_int_equal(release(pd), EBUSY);
	assert_ok(release(buf));
	assert_false(is_adopted(data));
	assert_ok(release(pd));
}

TEST(forked_child_has_a_copy)
{
	struct ibv_buf *buf;
	uint8_t *data = make_buf(open_pd(), &buf);
	struct peer *peer;

	fill_pattern(data, SIZE, 1);
	peer = peer_fork();
	assert_pattern(data, SIZE, 1);
	if (in_child())
		fill_pattern(data, SIZE, 2);
	peer_sync(peer);
	assert_pattern(data, SIZE, in_parent() ? 1 : 2);
}

TEST(bad_sizes_and_ranges_are_refused)
{
	struct ibv_pd *pd = open_pd(), *other = own(ibv_alloc_pd(pd->context));
	struct ibv_buf *buf;
	uint8_t *data;

	assert_refused(ibv_alloc_buf(pd, 0, &buf), EINVAL);
	assert_refused(ibv_alloc_buf(pd, SIZE_MAX, &buf), ENOMEM);
	assert_refused(ibv_alloc_buf(pd, SIZE_MAX / 2, &buf), ENOMEM);
	data = make_buf(pd, &buf);
	assert_refused(ibv_reg_buf_mr(pd, buf, data + 1, SIZE, ACCESS_ALL), EINVAL);
	assert_refused(ibv_reg_buf_mr(other, buf, data, SIZE, ACCESS_ALL), EINVAL);
}
#endif
