// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device remembers a good key check. Each case first makes many good requests. */
#include <sys/syscall.h>

#include "tests/support/access.h"
#include "tests/support/paging.h"
#include "tests/support/window.h"

#define SIZE (4 * PAGE)
#define LENGTH 64

static void wear_in(struct attempt *attempt)
{
	for (int i = 0; i < 8; i++)
		attempt_succeed(attempt);
}

static struct ibv_mr *worn_region(struct attempt *attempt, uint8_t *data, int access)
{
	struct ibv_mr *mr = own(ibv_reg_mr(attempt->client->server->pd, data, SIZE, access));

	attempt_aim(attempt, mr->lkey, data + PAGE, LENGTH);
	wear_in(attempt);
	return mr;
}

static void expect_refused_and_harmless(struct attempt *attempt)
{
	attempt_fill(attempt);
	attempt_post(attempt);
	attempt_expect_refused(attempt);
	assert_blank(attempt_destination(attempt), attempt->length);
}

TEST_EACH(deregistration_ends, accesses)
{
	struct attempt *attempt = attempt_open(row);
	uint8_t *data = isolated_pages(SIZE);

	assert_ok(release(worn_region(attempt, data, ACCESS_ALL)));
	/* This is likely to take the old region's place in the table. */
	own(ibv_reg_mr(attempt->client->server->pd, data, SIZE, ACCESS_ALL));
	expect_refused_and_harmless(attempt);
}

TEST_EACH(reregistration_redirects_or_ends, accesses)
{
	struct attempt *attempt = attempt_open(row);
	struct ibv_pd *pd = attempt->client->server->pd, *other = own(ibv_alloc_pd(pd->context));
	uint8_t *data = isolated_pages(2 * SIZE);
	struct ibv_mr *mr = worn_region(attempt, data, ACCESS_ALL);

	assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, data + SIZE, SIZE, 0));
	expect_refused_and_harmless(attempt);
	attempt_aim(attempt, mr->lkey, data + SIZE, LENGTH);
	wear_in(attempt);

	assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
	expect_refused_and_harmless(attempt);
	assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
	wear_in(attempt);

	assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	if (row->kind == ARBELDV_FAULT_LOCAL_READ)
		attempt_succeed(attempt);
	else
		expect_refused_and_harmless(attempt);
}

static void move_away_and_back(uint8_t *data)
{
	uint8_t *away = data + SIZE;

	assert_ptr_equal(mremap(data, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, away), away);
	assert_ptr_equal(mremap(away, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, data), data);
}

TEST_EACH(pages_that_mremap_has_handled_still_get, accesses)
{
	struct attempt *attempt = attempt_open(row);
	uint8_t *data = isolated_pages(2 * SIZE);

	worn_region(attempt, data, ACCESS_ALL);
	move_away_and_back(data);
	wear_in(attempt);
}

TEST_EACH(bounds_still_hold_for, accesses)
{
	struct attempt *attempt = attempt_open(row);
	uint8_t *data = isolated_pages(SIZE + 2 * PAGE) + PAGE;
	uint32_t key = worn_region(attempt, data, ACCESS_ALL)->lkey;
	/* Atomics are aligned, so they can only be wholly outside. */
	size_t overhang = attempt->length == 8 ? 8 : 1;
	uint8_t *first = data, *last = data + SIZE - attempt->length;

	attempt_aim(attempt, key, last, LENGTH);
	wear_in(attempt);
	attempt_aim(attempt, key, last + overhang, LENGTH);
	expect_refused_and_harmless(attempt);
	attempt_aim(attempt, key, first, LENGTH);
	wear_in(attempt);
	attempt_aim(attempt, key, first - overhang, LENGTH);
	expect_refused_and_harmless(attempt);
}

static const struct right {
	const char *name;
	enum ibv_wr_opcode opcode;
	int access;
} rights[] = {
	{ "read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ "write", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static void access_often(struct client *client, enum ibv_wr_opcode opcode, uint32_t key, void *data)
{
	for (int i = 0; i < 8; i++)
		expect_granted(client, opcode, key, data, 8);
}

TEST_EACH(one_right_brings_no_other, rights)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = own(
		ibv_reg_mr(client->server->pd, data, SIZE, IBV_ACCESS_LOCAL_WRITE | row->access));

	for (const struct right *other = rights; other < rights + ARRAY_SIZE(rights); other++) {
		access_often(client, row->opcode, mr->rkey, data);
		if (other != row)
			expect_denied(client, other->opcode, mr->rkey, data, 8);
	}
}

TEST_EACH(qp_may_withdraw_the_right_to, rights)
{
	struct client *client = client_start(NULL);
	struct endpoint *server = client->server;

	access_often(client, row->opcode, server->mr->rkey, server->buffer);
	server->attr.qp_access_flags &= ~row->access;
	assert_ok(endpoint_modify(server, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	assert_int_not_equal(
		client_access(client, row->opcode, server->mr->rkey, server->local.buffer, 8),
		IBV_WC_SUCCESS);
}

static void receive_often(struct client *client, uint32_t key, void *data)
{
	for (int i = 0; i < 8; i++) {
		post_recv(client->server, THROUGH(key, data, PAGE));
		expect_granted(client, IBV_WR_SEND, 0, 0, PAGE);
		server_expect(client, IBV_WC_SUCCESS);
	}
}

TEST(key_that_was_good_for_receives_gives_no_remote_right)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, IBV_ACCESS_LOCAL_WRITE));

	receive_often(client, mr->lkey, data);
	expect_denied(client, IBV_WR_RDMA_WRITE, mr->rkey, data, 8);
}

TEST(short_receive_is_not_overrun_though_its_region_has_room)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, IBV_ACCESS_LOCAL_WRITE));

	receive_often(client, mr->lkey, data);
	memset(data, BLANK, SIZE);
	post_recv(client->server, THROUGH(mr->lkey, data, LENGTH - 1));
	client_post(client, 0, IBV_WR_SEND, .length = LENGTH);
	client_expect(client, IBV_WC_REM_INV_REQ_ERR);
	server_expect(client, IBV_WC_LOC_LEN_ERR);
	assert_blank(data + LENGTH - 1, 1);
}

TEST_EACH(window_is_checked_anew_after_each_change, window_types)
{
	struct client *client = client_start(NULL);
	struct endpoint *server = client->server;
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(server->pd, data, SIZE, BINDABLE));
	struct ibv_mw *mw = make_window(server->pd, row->type);
	uint32_t key;

	bind_window(server, mw, VIEW(mr, data, PAGE, ACCESS_REMOTE));
	access_often(client, IBV_WR_RDMA_WRITE, key = mw->rkey, data);
	if (row->type == IBV_MW_TYPE_2)
		unbind_window(server, mw);
	bind_window(server, mw, VIEW(mr, data, PAGE, ACCESS_REMOTE));
	expect_denied(client, IBV_WR_RDMA_WRITE, key, data, 8);

	access_often(client, IBV_WR_RDMA_WRITE, mw->rkey, data);
	expect_denied(client, IBV_WR_RDMA_WRITE, mw->rkey, data + PAGE - 4, 8);
	access_often(client, IBV_WR_RDMA_WRITE, key = mw->rkey, data);
	unbind_window(server, mw);
	expect_denied(client, IBV_WR_RDMA_WRITE, key, data, 8);

	bind_window(server, mw, VIEW(mr, data, PAGE, ACCESS_REMOTE));
	access_often(client, IBV_WR_RDMA_WRITE, key = mw->rkey, data);
	assert_ok(release(mw));
	expect_denied(client, IBV_WR_RDMA_WRITE, key, data, 8);
}

TEST(window_that_is_bound_again_under_the_same_key_shows_its_new_range)
{
	struct client *client = client_start(NULL);
	struct endpoint *server = client->server;
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(server->pd, data, SIZE, BINDABLE));
	struct ibv_mw *mw = make_window(server->pd, IBV_MW_TYPE_2);
	uint32_t unbound_key = mw->rkey;

	for (size_t offset = 0; offset < SIZE; offset += PAGE) {
		mw->rkey = unbound_key;
		bind_window(server, mw,
			    VIEW(mr, data + offset, PAGE, ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED));
		access_often(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mw->rkey, NULL);
		assert_int_equal(*(uint64_t *)(data + offset), 8);
		post_recv(server, .length = 8);
		client_post(client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(mw->rkey));
		client_expect(client, IBV_WC_SUCCESS);
		server_expect(client, IBV_WC_SUCCESS);
	}
	expect_denied(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mw->rkey, 0, 8);
}

TEST(key_that_was_good_on_one_qp_is_no_good_on_another_domain_s)
{
	struct client *client = client_start(NULL);
	struct client *stranger =
		client_start(OPTIONS(.pd = own(ibv_alloc_pd(client->server->context))));

	access_often(client, IBV_WR_RDMA_WRITE, client->server->mr->rkey, client->server->buffer);
	expect_denied(stranger, IBV_WR_RDMA_WRITE, client->server->mr->rkey, client->server->buffer,
		      8);
}

TEST(window_follows_pages_that_mremap_has_handled)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(2 * SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, BINDABLE));
	struct ibv_mw *mw = make_window(mr->pd, IBV_MW_TYPE_1);

	bind_window(client->server, mw, VIEW(mr, data, SIZE, ACCESS_REMOTE));
	access_often(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mw->rkey, data);
	move_away_and_back(data);
	access_often(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mw->rkey, data);
	assert_int_equal(*(uint64_t *)data, 16);
}

/* Within one process any address would do as a pointer, until it is unmapped. */
TEST_EACH(on_demand_memory_is_never_remembered_as_a_pointer_for, rights)
{
	for (int local = 0; local <= 1; local++) {
		struct endpoint *a, *b;

		endpoint_loopback(NULL, &a, &b);
		page_on_demand(local ? a : b, false);
		a->remote = b->local;
		for (int i = 0; i < 8; i++)
			complete(a, row->opcode, .length = 8);
		assert_ok(syscall(SYS_munmap, (local ? a : b)->buffer, PAGE));
		post(a, row->opcode, .length = 8);
		expect_wc(a->cq, 0, local ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
	}
}

/* The client's memory cannot be mapped, and a local key's check is reused only where it can. */
TEST_EACH(local_key_is_checked_anew_for, rights)
{
	enum {
		DEREGISTER,
		MOVE,
		OVERRUN,
		MAKE_READ_ONLY
	};
	const int last = row->opcode == IBV_WR_RDMA_WRITE ? OVERRUN : MAKE_READ_ONLY;

	for (int change = DEREGISTER; change <= last; change++) {
		struct endpoint *a, *b;
		struct ibv_sge sge;

		endpoint_loopback(NULL, &a, &b);
		sge = sge_at(a, a->size - 8, 8);
		for (int i = 0; i < 8; i++)
			complete(a, row->opcode, .sges = &sge, .sge_count = 1);
		if (change == DEREGISTER)
			assert_ok(release(a->mr));
		else if (change == MOVE)
			assert_ok(ibv_rereg_mr(a->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
					       a->buffer, PAGE, 0));
		else if (change == OVERRUN)
			sge.addr++;
		else
			assert_ok(
				ibv_rereg_mr(a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
		post(a, row->opcode, .sges = &sge, .sge_count = 1);
		expect_wc(a->cq, 0, IBV_WC_LOC_PROT_ERR);
	}
}
