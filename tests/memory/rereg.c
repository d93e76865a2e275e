// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_rereg_mr(). That it ends what the key allowed before is in key-checks.c. */
#include "tests/support/client.h"
#include "tests/support/paging.h"
#include "tests/support/process.h"

#define SIZE (8 * PAGE)

#define TRANSLATION IBV_REREG_MR_CHANGE_TRANSLATION
#define DOMAIN IBV_REREG_MR_CHANGE_PD
#define RIGHTS IBV_REREG_MR_CHANGE_ACCESS

static void expect_writable(struct client *client, const struct ibv_mr *mr)
{
	static uint32_t seed;

	fill_pattern(client->buffer, mr->length, ++seed);
	expect_granted(client, IBV_WR_RDMA_WRITE, mr->rkey, mr->addr, mr->length);
	assert_pattern(mr->addr, mr->length, seed);
}

TEST_EACH(everything_changes_at_once_but_the_keys, buffer_kinds)
{
	struct client *client = client_start(NULL);
	struct ibv_pd *first = own(ibv_alloc_pd(client->server->context));
	uint8_t *old = buffer_alloc(BUFFER_PAGES, SIZE), *new = buffer_alloc(row->kind, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(first, old, SIZE, IBV_ACCESS_LOCAL_WRITE));
	struct ibv_mr before = *mr;

	fill_pattern(old, SIZE, 1000);
	assert_ok(ibv_rereg_mr(mr, TRANSLATION | DOMAIN | RIGHTS, client->server->pd, new, SIZE - 3,
			       ACCESS_ALL));
	assert_int_equal(mr->lkey, before.lkey);
	assert_int_equal(mr->rkey, before.rkey);
	expect_writable(client, mr);
	expect_denied(client, IBV_WR_RDMA_WRITE, mr->rkey, new, SIZE - 2);
	assert_false(is_adopted(old));
	assert_pattern(old, SIZE, 1000);
	assert_ok(release(first));
}

TEST(region_holds_its_new_domain)
{
	struct ibv_pd *first = open_pd(), *second = own(ibv_alloc_pd(first->context));
	struct ibv_mr *mr = own(ibv_reg_mr(first, buffer_alloc(BUFFER_PAGES, SIZE), SIZE, 0));

	assert_ok(ibv_rereg_mr(mr, DOMAIN, second, NULL, 0, 0));
	assert_int_equal(release(second), EBUSY);
}

TEST(region_grows_shrinks_and_slides_over_its_data)
{
	static const size_t ranges[][2] = { { 1, 2 }, { 0, 8 }, { 3, 2 }, { 4, 4 }, { 0, 1 } };
	struct client *client = client_start(NULL);
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, PAGE, ACCESS_ALL));

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		fill_pattern(data, SIZE, i);
		assert_ok(ibv_rereg_mr(mr, TRANSLATION, NULL, data + ranges[i][0] * PAGE,
				       ranges[i][1] * PAGE, 0));
		assert_pattern(data, SIZE, i);
		expect_writable(client, mr);
		assert_int_equal(is_adopted(mr->addr), way_is("auto"));
	}
}

TEST(new_rights_keep_the_region_s_own_address)
{
	struct client *client = client_start(NULL);
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr_iova(client->server->pd, data, SIZE, MIB, 0));

	assert_ok(ibv_rereg_mr(mr, RIGHTS, NULL, NULL, 0, ACCESS_ALL));
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mr->rkey, MIB + 8, 8);
	assert_int_equal(*(uint64_t *)(data + 8), 1);
}

TEST(region_becomes_on_demand_and_pinned_again)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(2 * SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, ACCESS_ALL));
	uint64_t faults = faults_so_far(mr->context);

	expect_writable(client, mr);
	assert_ok(ibv_rereg_mr(mr, RIGHTS, NULL, NULL, 0, ON_DEMAND));
	expect_writable(client, mr);
	assert_ok(ibv_rereg_mr(mr, TRANSLATION, NULL, data + SIZE, SIZE, 0));
	expect_writable(client, mr);
	assert_int_equal(faults_so_far(mr->context), faults + 2);
	assert_ok(ibv_rereg_mr(mr, RIGHTS, NULL, NULL, 0, ACCESS_ALL));
	expect_writable(client, mr);
	assert_int_equal(faults_so_far(mr->context), faults + 2);
}

TEST(bad_change_is_refused_and_the_region_stays)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(3 * SIZE), *hole = data + SIZE, *read_only = hole + SIZE;
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, ACCESS_ALL)), *reader;

	assert_ok(munmap(hole, SIZE));
	assert_ok(mprotect(read_only, SIZE, PROT_READ));
	assert_int_equal(ibv_rereg_mr(mr, TRANSLATION, NULL, hole, SIZE, 0), IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EFAULT);
	assert_int_equal(ibv_rereg_mr(mr, TRANSLATION, NULL, read_only, SIZE, 0),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(ibv_rereg_mr(mr, RIGHTS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(ibv_rereg_mr(mr, DOMAIN, open_pd(), NULL, 0, 0), IBV_REREG_MR_ERR_CMD);
	expect_writable(client, mr);

	reader = own(ibv_reg_mr(client->server->pd, read_only, SIZE, IBV_ACCESS_REMOTE_READ));
	assert_int_equal(ibv_rereg_mr(reader, RIGHTS, NULL, NULL, 0, ACCESS_ALL),
			 IBV_REREG_MR_ERR_CMD);
	expect_denied(client, IBV_WR_RDMA_WRITE, reader->rkey, read_only, 8);
}

TEST(message_that_has_arrived_is_in_place_before_the_region_moves)
{
	struct client *client = client_start(NULL);
	uint8_t *old = buffer_alloc(BUFFER_MALLOC, 64), *new = buffer_alloc(BUFFER_MALLOC, 64);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, old, 64, ACCESS_ALL));

	post_recv(client->server, THROUGH(mr->lkey, old, 64));
	fill_pattern(client->buffer, 64, 1);
	expect_granted(client, IBV_WR_SEND, 0, 0, 64);
	assert_ok(ibv_rereg_mr(mr, TRANSLATION, NULL, new, 64, 0));
	assert_pattern(old, 64, 1);
	memset(old, BLANK, 64);
	server_expect(client, IBV_WC_SUCCESS);
	assert_blank(old, 64);
	assert_filled(new, 64, 0);
}

TEST(traffic_to_a_range_that_stays_is_not_disturbed)
{
	struct endpoint *ep = endpoint_pair(NULL);
	const uint64_t count = 300;

	for (uint64_t i = 0; in_child() && i < count; i++)
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
	for (int i = 0; in_parent() && !readable_within(ep->peer->socket, 0); i++)
		assert_ok(ibv_rereg_mr(ep->mr, TRANSLATION, NULL, ep->buffer, PAGE << i % 2, 0));
	peer_sync(ep->peer);
	if (in_parent())
		assert_int_equal(*(uint64_t *)ep->buffer - *(uint64_t *)(ep->buffer + 8), count);
}
