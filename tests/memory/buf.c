// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Buffers from arbeldv_alloc_buf() and ibv_alloc_buf(), which peers map even where other memory
 * cannot be adopted. */
#include <infiniband/arbeldv.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/client.h"
#include "tests/support/process.h"

#define SIZE (3 * PAGE + 100)

static int free_buf(void *buf)
{
	arbeldv_free_buf(buf);
	return 0;
}

static uint8_t *make_buf(struct ibv_pd *pd, struct arbeldv_buf **buf)
{
	uint8_t *data = arbeldv_alloc_buf(pd, SIZE, buf);

	assert_non_null(data);
	own_with(*buf, free_buf);
	assert_int_equal((uintptr_t)data % PAGE, 0);
	return data;
}

TEST(buffer_is_mapped_in_a_threaded_program)
{
	struct client *client;
	struct arbeldv_buf *buf;
	uint8_t *data;

	if (!in_disposable_process())
		return;
	client = client_start(NULL);
	start_idle_thread();
	data = make_buf(client->server->pd, &buf);
	assert_shared(client, own(ibv_reg_mr(client->server->pd, data, SIZE, ACCESS_ALL)), 1);
	assert_int_equal(is_adopted(data), way_is("auto"));
	assert_int_equal(is_adopted(data + SIZE - 1), way_is("auto"));
}

TEST(part_of_a_page_is_reached_while_its_owner_is_stopped)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_buf *buf;
	uint64_t *word = (uint64_t *)(make_buf(ep->pd, &buf) + PAGE + 64);
	struct ibv_mr *mr = own(ibv_reg_mr(ep->pd, word, sizeof(*word), ACCESS_ALL));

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
	struct arbeldv_buf *buf;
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
	struct arbeldv_buf *buf;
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

static uint8_t *flushed_before_forks;

static void flush(void)
{
	if (flushed_before_forks)
		*flushed_before_forks = 42;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(flush, NULL, NULL);
}

TEST(child_sees_what_an_earlier_fork_handler_wrote)
{
	struct arbeldv_buf *buf;
	uint8_t *data = flushed_before_forks = make_buf(open_pd(), &buf);

	peer_fork();
	flushed_before_forks = NULL;
	assert_int_equal(*data, 42);
}

TEST(child_that_shares_descriptors_leaves_the_buffers_file_open)
{
	struct arbeldv_buf *buf;
	uint8_t *data = make_buf(open_pd(), &buf);
	pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);

	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
	*data = 1;
	assert_ok(madvise(data, PAGE, MADV_DONTNEED));
	assert_int_equal(*data, 0);
}

TEST(buffer_stays_mapped_through_what_gives_other_pages_back)
{
	struct client *client = client_start(NULL);
	struct arbeldv_buf *buf;
	uint8_t *data = make_buf(client->server->pd, &buf);
	struct ibv_mr *mr = expose(client->server, data, SIZE);

	if (in_disposable_process())
		return;
	assert_shared(client, mr, 1);
	assert_ok(madvise(data, PAGE, MADV_DONTNEED));
	assert_filled(data, PAGE, 0);
	assert_shared(client, mr, 2);
	assert_int_equal(is_adopted(data), way_is("auto"));
}

TEST(freeing_returns_the_memory)
{
	struct ibv_pd *pd = open_pd();
	size_t limit = committed_bytes() + 4 * MIB;
	struct arbeldv_buf *buf;
	uint8_t *data = arbeldv_alloc_buf(pd, 32 * MIB, &buf);

	assert_non_null(data);
	assert_filled(data, 32 * MIB, 0);
	memset(data, 1, 32 * MIB);
	arbeldv_free_buf(buf);
	assert_in_range(committed_bytes(), 0, limit);
}

TEST(bad_sizes_are_refused)
{
	struct ibv_pd *pd = open_pd();
	struct arbeldv_buf *buf;

	assert_refused(arbeldv_alloc_buf(pd, 0, &buf), EINVAL);
	assert_refused(arbeldv_alloc_buf(pd, SIZE_MAX, &buf), ENOMEM);
	assert_refused(arbeldv_alloc_buf(pd, SIZE_MAX / 2, &buf), ENOMEM);
}

#if RDMA_CORE_RELEASE >= 64
static int free_standard_buf(void *buf)
{
	ibv_free_buf(buf);
	return 0;
}

TEST(standard_verb_gives_the_same_memory)
{
	struct client *client = client_start(NULL);
	struct ibv_pd *other = own(ibv_alloc_pd(client->server->context));
	struct ibv_buf *buf;
	uint8_t *data = ibv_alloc_buf(client->server->pd, SIZE, &buf);

	assert_non_null(data);
	own_with(buf, free_standard_buf);
	assert_int_equal(is_adopted(data), way_is("auto"));
	assert_shared(client, own(ibv_reg_buf_mr(client->server->pd, buf, data, SIZE, ACCESS_ALL)),
		      1);
	assert_refused(ibv_reg_buf_mr(client->server->pd, buf, data + 1, SIZE, ACCESS_ALL), EINVAL);
	assert_refused(ibv_reg_buf_mr(other, buf, data, SIZE, ACCESS_ALL), EINVAL);
}
#endif
