// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The test holds a lock of its own segment, as a thread that has lost its CPU would. */
#include <fcntl.h>
#include <sys/mman.h>

#include "softhca/fabric/lock.h"
#include "softhca/layout/segment.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define SEGMENT_NAME "/memfd:arbel-segment"

static struct segment *map_own_segment(void)
{
	const glob_t *paths = list_paths("/proc/self/fd/*");
	struct segment *segment = MAP_FAILED;

	for (size_t i = 0; segment == MAP_FAILED && i < paths->gl_pathc; i++) {
		char name[sizeof(SEGMENT_NAME)] = "";

		if (readlink(paths->gl_pathv[i], name, sizeof(name) - 1) > 0 &&
		    strcmp(name, SEGMENT_NAME) == 0)
			segment = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED,
				       own_fd(open(paths->gl_pathv[i], O_RDWR | O_CLOEXEC)), 0);
	}
	assert_ptr_not_equal(segment, MAP_FAILED);
	return segment;
}

TEST(write_lands_after_its_forerunner_was_given_up_half_done)
{
	struct segment *segment;
	struct endpoint *a, *b;
	struct lock *lock;

	endpoint_loopback(NULL, &a, &b);
	segment = map_own_segment();
	lock = &segment->cqs[b->cq->handle % MAX_CQS].lock;
	post_recv(b, .length = 8);
	fill_pattern(a->buffer, 64, 1);
	wait_until(lock_try(lock, segment->member));
	post(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 64);
	assert_pattern(b->buffer, 64, 1);
	assert_ok(endpoint_modify(a, IBV_QPS_RESET, 0));
	expect_no_wc(b->cq);
	lock_release(lock);

	endpoint_advance(a, IBV_QPS_RTS);
	fill_pattern(a->buffer, 64, 2);
	complete(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 64);
	assert_pattern(b->buffer, 64, 2);
}

TEST(channel_is_freed_though_its_queue_was_locked_when_it_was_closed)
{
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(open_device()));
	struct segment *segment = map_own_segment();
	struct eq_context *newest = segment->eqs;

	for (struct eq_context *eq = segment->eqs; eq < segment->eqs + MAX_EQS; eq++)
		if (eq->serial > newest->serial)
			newest = eq;
	wait_until(lock_try(&newest->lock, segment->member));
	assert_ok(release(channel));
	assert_true(newest->serial);
	lock_release(&newest->lock);
	wait_until(!load_relaxed(&newest->serial));
}
