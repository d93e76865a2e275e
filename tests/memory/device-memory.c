// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory: allocation, copies, and regions of it. */
#include <stdlib.h>

#include "tests/support/access.h"
#include "tests/support/process.h"
#include "tests/support/window.h"

#define SIZE (64 * KIB)
#define ZERO_BASED (ACCESS_ALL | IBV_ACCESS_ZERO_BASED)

static int destroy_dm(void *dm)
{
	return ibv_free_dm(dm);
}

#define try_dm(context, ...) ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ __VA_ARGS__ })
#define make_dm(context, ...) own_with(try_dm(context, __VA_ARGS__), destroy_dm)

static size_t dm_limit(struct ibv_context *context)
{
	struct ibv_device_attr_ex attr;

	assert_ok(ibv_query_device_ex(context, NULL, &attr));
	return attr.max_dm_size;
}

TEST(allocations_are_apart_and_keep_what_is_copied)
{
	static const size_t sizes[] = { 4, 60, 4096, 4100, 12, SIZE };
	struct ibv_context *context = open_device();
	uint8_t *data = own_zeroed(SIZE + 1);
	struct ibv_dm *dms[ARRAY_SIZE(sizes)];

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		dms[i] = make_dm(context, .length = sizes[i]);
		fill_pattern(data + 1, sizes[i], i);
		assert_ok(ibv_memcpy_to_dm(dms[i], 0, data + 1, sizes[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_ok(ibv_memcpy_from_dm(data, dms[i], 0, sizes[i] - 4));
		assert_ok(ibv_memcpy_from_dm(data + sizes[i] - 4, dms[i], sizes[i] - 4, 4));
		assert_pattern(data, sizes[i], i);
	}
}

TEST(bad_copy_is_refused)
{
	static const uint64_t ranges[][2] = {
		{ 0, 68 }, { 64, 4 }, { 2, 4 }, { 0, 6 }, { UINT64_MAX - 3, 8 }, { 8, SIZE_MAX - 3 }
	};
	struct ibv_dm *dm = make_dm(open_device(), .length = 64);
	uint8_t data[128];

	fill_pattern(data, 64, 1);
	assert_ok(ibv_memcpy_to_dm(dm, 0, data, 64));
	memset(data, BLANK, sizeof(data));
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		assert_int_not_equal(ibv_memcpy_to_dm(dm, ranges[i][0], data, ranges[i][1]), 0);
		assert_int_not_equal(ibv_memcpy_from_dm(data, dm, ranges[i][0], ranges[i][1]), 0);
	}
	assert_blank(data, sizeof(data));
	assert_ok(ibv_memcpy_from_dm(data, dm, 0, 64));
	assert_pattern(data, 64, 1);
}

TEST(reported_size_can_be_had_whole_or_in_parts_and_no_more)
{
	struct ibv_context *context = open_device();
	size_t limit = dm_limit(context);
	struct ibv_dm *parts[64];

	assert_int_equal(limit, 64 * MIB);
	assert_null(try_dm(context, .length = limit + 1));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		parts[i] = make_dm(context, .length = limit / ARRAY_SIZE(parts));
	assert_refused(try_dm(open_device(), .length = 4), ENOMEM);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		assert_ok(release(parts[i]));
	assert_ok(ibv_memcpy_to_dm(make_dm(context, .length = limit), limit - 4, &limit, 4));
}

TEST(closing_a_context_frees_its_device_memory)
{
	for (int i = 0; i < 2; i++) {
		struct ibv_context *context = open_device();
		struct ibv_dm *dm = try_dm(context, .length = dm_limit(context));

		assert_non_null(dm);
		assert_ok(release(context));
		free(dm);
	}
}

TEST(bad_allocation_or_registration_is_refused)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_dm *dm = make_dm(pd->context, .length = 64, .log_align_req = 6);
	struct ibv_mr *mr;

	assert_refused(try_dm(pd->context, .length = 0), EINVAL);
	assert_refused(try_dm(pd->context, .length = 64, .log_align_req = 63), EINVAL);
	assert_null(try_dm(pd->context, .length = 64, .comp_mask = 1));
	assert_refused(ibv_reg_dm_mr(pd, dm, 0, 64, ACCESS_ALL), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, 0, 65, ZERO_BASED), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, 8, 64, ZERO_BASED), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, UINT64_MAX - 7, 16, ZERO_BASED), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, 0, 64, ZERO_BASED | IBV_ACCESS_ON_DEMAND), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, 0, 64, ZERO_BASED & ~IBV_ACCESS_LOCAL_WRITE), EINVAL);
	assert_null(ibv_reg_dm_mr(open_pd(), dm, 0, 64, ZERO_BASED));

	mr = own(ibv_reg_dm_mr(pd, dm, 0, 64, ZERO_BASED));
	assert_int_equal(release(dm), EBUSY);
	assert_int_not_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, &dm, 8, 0), 0);
	assert_int_equal(errno, EINVAL);
}

TEST_EACH(region_counts_from_its_own_start_for, accesses)
{
	static const uint32_t lengths[] = { 16, 400, 20000 };
	const size_t start = 264, offset = 16;
	struct attempt *attempt = attempt_open(row);
	struct ibv_pd *pd = attempt->client->server->pd;
	struct ibv_dm *dm = make_dm(pd->context, .length = SIZE, .log_align_req = 3);
	struct ibv_mr *mr = own(ibv_reg_dm_mr(pd, dm, start, SIZE / 2, ZERO_BASED));
	uint8_t *copy = own_zeroed(SIZE);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		attempt_aim(attempt, mr->lkey, copy + start + offset, lengths[i]);
		attempt->address = offset;
		attempt_fill(attempt);
		assert_ok(ibv_memcpy_to_dm(dm, 0, copy, SIZE));
		attempt_post(attempt);
		attempt_complete(attempt);
		assert_ok(ibv_memcpy_from_dm(copy, dm, 0, SIZE));
		attempt_verify(attempt);
		assert_filled(copy, start + offset, 0);
	}
	attempt->address = SIZE / 2;
	attempt_post(attempt);
	attempt_expect_refused(attempt);
}

TEST(window_shows_device_memory)
{
	struct client *client = client_start(NULL);
	struct ibv_pd *pd = client->server->pd;
	struct ibv_dm *dm = make_dm(pd->context, .length = 256);
	struct ibv_mr *mr = own(ibv_reg_dm_mr(pd, dm, 64, 128, BINDABLE | IBV_ACCESS_ZERO_BASED));
	struct ibv_mw *mw = make_window(pd, IBV_MW_TYPE_2);
	uint64_t word;

	bind_window(client->server, mw, VIEW(mr, 32, 16, ACCESS_REMOTE));
	fill_pattern(client->buffer, 8, 1);
	expect_granted(client, IBV_WR_RDMA_WRITE, mw->rkey, 40, 8);
	assert_ok(ibv_memcpy_from_dm(&word, dm, 64 + 40, 8));
	assert_pattern(&word, 8, 1);
	expect_denied(client, IBV_WR_RDMA_WRITE, mw->rkey, 48, 8);
}

/* Any way but the mapped one would need the owner for an atomic. */
TEST(device_memory_is_reached_while_its_owner_is_stopped)
{
	struct endpoint *ep;
	uint32_t key = 0;

	skip_between_hosts_if(true); /* only its owner reads the wire */
	if (way_is("agent"))
		skip();
	ep = endpoint_pair(NULL);

	if (in_child())
		key = own(ibv_reg_dm_mr(ep->pd, make_dm(ep->context, .length = SIZE), 0, SIZE,
					ZERO_BASED))
			      ->rkey;
	ep->remote = (struct address){ .rkey = peer_swap(ep->peer, key) };
	if (in_child())
		return;
	complete(ep, IBV_WR_RDMA_WRITE, .length = SIZE);
	peer_stop(ep->peer);
	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
	complete(ep, IBV_WR_RDMA_READ, .length = SIZE);
	assert_int_equal(ep->buffer[0] + ep->buffer[7], 2 * BLANK + 1);
}

TEST(freed_memory_spoils_no_queue_that_takes_its_place)
{
	struct ibv_context *context = open_device();
	uint8_t *ones = memset(own_zeroed(SIZE), 0xff, SIZE);
	struct endpoint *a, *b;

	for (size_t size = 4; size <= SIZE; size *= 2) {
		struct ibv_dm *dm = make_dm(context, .length = size);

		assert_ok(ibv_memcpy_to_dm(dm, 0, ones, size));
		assert_ok(release(dm));
	}
	endpoint_loopback(NULL, &a, &b);
	post_recv(b, .length = 8);
	complete(a, IBV_WR_SEND, .length = 8);
	expect_wc(b->cq, 0, IBV_WC_SUCCESS);
	expect_no_wc(b->cq);
}
