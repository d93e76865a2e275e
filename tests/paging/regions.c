// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* On-demand regions whose faults the device resolves. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "tests/support/access.h"
#include "tests/support/chance.h"
#include "tests/support/paging.h"
#include "tests/support/process.h"
#include "tests/support/seccomp.h"

#define SLOT (2 * MIB)
#define READ_AHEAD (16 * MIB)

/* Around each size at which the device changes its way. */
static const uint32_t lengths[] = { 8, 200, 1000, 20000, MIB + 200 * KIB };

static void succeed_cold_and_warm(struct attempt *attempt, bool implicit)
{
	struct endpoint *server = attempt->client->server;
	size_t size = ARRAY_SIZE(lengths) * SLOT;
	uint8_t *data = isolated_pages(size);
	struct ibv_mr *mr =
		implicit ? implicit_region(server->pd) : demand_region(server->pd, data, size);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *start = data + i * SLOT + PAGE - 104;
		uint64_t faults = faults_so_far(server->context);

		attempt_aim(attempt, mr->lkey, start, lengths[i]);
		attempt_fill_source(attempt);
		attempt_post(attempt);
		attempt_complete(attempt);
		attempt_verify(attempt);
		assert_int_equal(faults_so_far(server->context), faults + 1);
		assert_int_equal(start[-1] | start[attempt->length], 0);

		attempt_succeed(attempt);
		assert_int_equal(faults_so_far(server->context), faults + 1);
	}
}

TEST_EACH(explicit_region_faults_once_for, accesses)
{
	succeed_cold_and_warm(attempt_open(row), false);
}

TEST_EACH(implicit_region_faults_once_for, accesses)
{
	succeed_cold_and_warm(attempt_open(row), true);
}

/* As in a container, where not even a process's own memory can be reached by these. */
TEST_EACH(pages_are_reached_and_holes_refused_without_cma, accesses)
{
	struct attempt *attempt;
	uint8_t *data;

	if (!in_disposable_process())
		return;
	deny_cma();
	attempt = attempt_open(row);
	data = isolated_pages(MIB);
	attempt_aim(attempt, demand_region(attempt->client->server->pd, data, MIB)->lkey, data + 8,
		    300 * KIB);
	attempt_succeed(attempt);
	assert_ok(syscall(SYS_munmap, data, MIB));
	attempt_post(attempt);
	attempt_expect_refused(attempt);
}

TEST(registration_touches_nothing_and_needs_no_mapping)
{
	struct ibv_pd *pd = open_pd();
	size_t size = 64 * KIB * MIB;
	uint8_t *data = isolated_pages(size);
	size_t before = committed_bytes();

	demand_region(pd, data, size);
	implicit_region(pd);
	assert_in_range(committed_bytes(), 0, before + MIB);
	assert_int_equal(resident_pages(data, 64 * MIB), 0);
	assert_false(is_adopted(data));
	assert_ok(munmap(data, size));
	demand_region(pd, data, size);
}

TEST(bad_registration_is_refused)
{
	struct ibv_pd *pd = open_pd();
	uint8_t *data = isolated_pages(PAGE);

	assert_null(ibv_reg_mr(pd, NULL, SIZE_MAX, ACCESS_ALL));
	assert_refused(ibv_reg_mr(pd, data, SIZE_MAX, ON_DEMAND), EINVAL);
	assert_refused(ibv_reg_mr(pd, data, PAGE, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_REMOTE_WRITE),
		       EINVAL);
	assert_refused(ibv_reg_mr(pd, NULL, SIZE_MAX, ON_DEMAND | IBV_ACCESS_HUGETLB), EINVAL);
}

TEST(implicit_region_reaches_every_kind_of_memory)
{
	struct client *client = client_start(NULL);
	uint32_t key = implicit_region(client->server->pd)->rkey;

	for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++) {
		uint8_t *data = buffer_alloc(kind, 3 * PAGE);

		fill_pattern(client->buffer, 3 * PAGE, kind);
		expect_granted(client, IBV_WR_RDMA_WRITE, key, data, 3 * PAGE);
		assert_pattern(data, 3 * PAGE, kind);
		*(uint64_t *)data = 41;
		expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, key, data, 8);
		assert_int_equal(*(uint64_t *)data, 42);
	}
}

TEST(implicit_region_refuses_addresses_that_no_process_has)
{
	static const uint64_t addresses[] = { 0,
					      8,
					      UINT64_C(1) << 47,
					      UINT64_C(1) << 56,
					      UINT64_C(1) << 63,
					      UINT64_MAX - 15,
					      UINT64_MAX - 7 };
	struct client *client = client_start(NULL);
	uint32_t key = implicit_region(client->server->pd)->rkey;
	uint8_t *present = isolated_pages(PAGE);

	expect_granted(client, IBV_WR_RDMA_WRITE, key, present, 8);
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		expect_denied(client, IBV_WR_RDMA_READ, key, addresses[i], 16);
		expect_denied(client, IBV_WR_ATOMIC_FETCH_AND_ADD, key, addresses[i], 8);
		post(client->server, IBV_WR_RDMA_WRITE, THROUGH(key, addresses[i], 16));
		server_expect(client, IBV_WC_LOC_PROT_ERR);
	}
	expect_denied(client, IBV_WR_RDMA_WRITE, key, (uintptr_t)present + (UINT64_C(1) << 48), 8);
}

TEST(region_with_an_address_of_its_own_pages_in_the_right_memory)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(4 * PAGE);
	uint64_t iova = 5 * MIB + 8;
	struct ibv_mr *mr =
		own(ibv_reg_mr_iova(client->server->pd, data + 8, 3 * PAGE, iova, ON_DEMAND));

	fill_pattern(client->buffer, PAGE, 1);
	expect_granted(client, IBV_WR_RDMA_WRITE, mr->rkey, iova + PAGE, PAGE);
	assert_pattern(data + 8 + PAGE, PAGE, 1);
	expect_denied(client, IBV_WR_RDMA_WRITE, mr->rkey, data + 8, 8);
}

TEST(pages_may_be_pinned_and_on_demand_at_once)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(4 * PAGE);
	struct ibv_mr *paged = demand_region(client->server->pd, data, 4 * PAGE), *pinned;

	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, paged->rkey, data, 8);
	pinned = own(ibv_reg_mr(client->server->pd, data, 4 * PAGE, ACCESS_ALL));
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, pinned->rkey, data, 8);
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, paged->rkey, data, 8);
	assert_ok(release(pinned));
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, paged->rkey, data, 8);
	assert_int_equal(*(uint64_t *)data, 4);
}

TEST(cold_transfer_takes_a_fault_for_each_read_ahead)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(OPTIONS(.size = PAGE));
	uint64_t faults = faults_so_far(ep->context);

	ep->size = 2 * READ_AHEAD + MIB;
	page_on_demand(ep, false);
	endpoint_meet(ep, peer);
	endpoint_connect(ep);
	if (in_parent()) {
		for (size_t offset = 0; offset < ep->size; offset += MIB)
			fill_pattern(ep->buffer + offset, 64, offset);
		complete(ep, IBV_WR_RDMA_WRITE, .length = ep->size);
	}
	peer_sync(peer);
	assert_int_equal(faults_so_far(ep->context) - faults, 3);
	for (size_t offset = 0; offset < ep->size; offset += MIB)
		assert_pattern(ep->buffer + offset, 64, offset);
}

static const struct pairing {
	const char *name;
	bool parent_paged, child_paged, implicit;
} pairings[] = {
	{ "requester", true, false, false },
	{ "responder", false, true, false },
	{ "both", true, true, false },
	{ "both_implicit", true, true, true },
};

/* Three pieces of the buffer's thirds, last third first, of `length` bytes in all. */
static void pick_pieces(const struct endpoint *ep, struct ibv_sge pieces[3], uint32_t length)
{
	size_t third = ep->size / 3;

	for (int i = 0; i < 3; i++) {
		uint32_t share = i < 2 ? pick(length + 1) : length;

		pieces[i] = sge_at(ep, (2 - i) * third + pick(third - share), share);
		length -= share;
	}
}

static void copy_pieces(const struct ibv_sge pieces[3], uint8_t *flat, bool gather)
{
	for (int i = 0; i < 3; flat += pieces[i++].length) {
		void *piece = u64_to_ptr(pieces[i].addr);

		memcpy(gather ? flat : piece, gather ? piece : flat, pieces[i].length);
	}
}

/* Both processes make the same choices. The parent posts. */
static void move_at_random(struct endpoint *ep, bool paged, uint8_t *flat, uint32_t seed)
{
	const struct operation *operation = &operations[pick(ARRAY_SIZE(operations))];
	uint32_t length = 1 + pick(one_in(8) ? MIB + MIB / 4 : one_in(2) ? 600 : 5 * PAGE);
	bool is_source = in_parent() == (operation->opcode != IBV_WR_RDMA_READ);
	size_t offset = pick(ep->size - length);
	struct ibv_sge pieces[3];

	pick_pieces(ep, pieces, length);
	if (in_child() && operation->completion != IBV_WC_SEND) {
		memset(pieces, 0, sizeof(pieces));
		pieces[0] = sge_at(ep, offset, length);
		pieces[1] = pieces[2] = sge_at(ep, 0, 0);
	}
	if (one_in(2) && paged)
		assert_ok(madvise(ep->buffer, ep->size, MADV_DONTNEED));
	if (is_source) {
		fill_pattern(flat, length, seed);
		copy_pieces(pieces, flat, false);
	}
	if (in_child() && operation->takes_receive)
		post_recv(ep, .sges = pieces, .sge_count = 3);
	peer_sync(ep->peer);
	if (in_parent())
		complete(ep, operation->opcode, .sges = pieces, .sge_count = 3,
			 .remote_offset = offset);
	else if (operation->takes_receive)
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).byte_len, length);
	peer_sync(ep->peer);
	copy_pieces(pieces, flat, true);
	assert_pattern(flat, length, seed);
}

TEST_EACH(scattered_messages_arrive_whole_with_paging_at, pairings)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(OPTIONS(.size = 4 * MIB));
	bool paged = in_parent() ? row->parent_paged : row->child_paged;
	uint8_t *flat = own_zeroed(2 * MIB);

	if (paged)
		page_on_demand(ep, row->implicit);
	endpoint_meet(ep, peer);
	endpoint_connect(ep);
	chance_seed(row - pairings);
	for (uint32_t seed = 0; seed < 60; seed++)
		move_at_random(ep, paged, flat, seed);
}

TEST(both_ends_may_be_on_demand_in_one_process)
{
	struct endpoint *a = endpoint_open(NULL), *b = endpoint_open(NULL);

	page_on_demand(a, false);
	page_on_demand(b, true);
	endpoint_aim(a, &b->local);
	endpoint_aim(b, &a->local);
	endpoint_connect(a);
	endpoint_connect(b);
	fill_pattern(a->buffer, 2 * PAGE, 1);
	post_recv(b, .length = 2 * PAGE);
	complete(a, IBV_WR_SEND, .length = 2 * PAGE);
	expect_wc(b->cq, 0, IBV_WC_SUCCESS);
	complete(a, IBV_WR_RDMA_READ, .offset = 4 * PAGE, .length = 2 * PAGE);
	assert_pattern(a->buffer + 4 * PAGE, 2 * PAGE, 1);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 7 * PAGE, .length = 8,
		 .remote_offset = 7 * PAGE, .compare_add = 5);
	assert_int_equal(*(uint64_t *)(b->buffer + 7 * PAGE), 5);

	assert_ok(munmap(b->buffer, b->size));
	post(a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_wc(a->cq, 0, IBV_WC_REM_ACCESS_ERR);
}

TEST(multicast_reaches_members_whose_buffers_are_absent)
{
	static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 5 } };
	const uint16_t group_lid = 0xc005;
	struct endpoint *members[3];

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		members[i] = endpoint_open(OPTIONS(.type = IBV_QPT_UD, .by_gid = true));
		page_on_demand(members[i], false);
		endpoint_aim(members[i],
			     &(struct address){ .gid = group, .lid = group_lid, .qpn = 0xffffff });
		endpoint_connect(members[i]);
		assert_ok(ibv_attach_mcast(members[i]->qp, &group, group_lid));
		post_recv(members[i], .id = 1, .length = PAGE);
		post_recv(members[i], .id = 2, .length = PAGE);
	}
	fill_pattern(members[0]->buffer + PAGE, 700, 1);
	post(members[0], IBV_WR_SEND, .offset = PAGE, .length = 700, .unsignalled = true);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		expect_wc(members[i]->cq, 1, IBV_WC_SUCCESS);
		assert_pattern(members[i]->buffer + GRH_SIZE, 700, 1);
		expect_no_wc(members[i]->cq);
		assert_ok(ibv_detach_mcast(members[i]->qp, &group, group_lid));
	}
}
