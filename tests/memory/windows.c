// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory windows: binding, invalidation, and what each refuses. */
#include "tests/support/access.h"
#include "tests/support/paging.h"
#include "tests/support/window.h"

#define SIZE (8 * PAGE)
#define START (PAGE + 24)
#define LENGTH (3 * PAGE)

/* A client, and an unbound window of the server's beside a region that has no remote rights. */
struct fixture {
	struct client *client;
	struct endpoint *server;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	uint8_t *view; /* the part of the region that the cases show */
};

static struct fixture make_fixture(struct client *client, enum ibv_mw_type type)
{
	uint8_t *data = memset(buffer_alloc(BUFFER_PAGES, SIZE), BLANK, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, BINDABLE));

	return (struct fixture){ client, client->server, mr, make_window(mr->pd, type),
				 data + START };
}

static struct ibv_mw_bind_info usual_view(const struct fixture *fixture)
{
	return VIEW(fixture->mr, fixture->view, LENGTH, ACCESS_REMOTE);
}

static struct fixture bound_fixture(enum ibv_mw_type type)
{
	struct fixture fixture = make_fixture(client_start(NULL), type);

	bind_window(fixture.server, fixture.mw, usual_view(&fixture));
	return fixture;
}

#define expect_open(fixture) \
	expect_granted((fixture).client, IBV_WR_RDMA_WRITE, (fixture).mw->rkey, (fixture).view, 8)
#define expect_shut(fixture, key) \
	expect_denied((fixture).client, IBV_WR_RDMA_WRITE, key, (fixture).view, 8)

TEST_EACH(window_is_good_as_a_remote_key_only, accesses)
{
	struct attempt *attempt = attempt_open(row);

	for (size_t i = 0; i < ARRAY_SIZE(window_types) && row->type != IBV_QPT_UD; i++) {
		struct fixture fixture = make_fixture(attempt->client, window_types[i].type);

		bind_window(fixture.server, fixture.mw, usual_view(&fixture));
		attempt_aim(attempt, fixture.mw->rkey, fixture.view, LENGTH);
		if (uses_remote_key(row)) {
			attempt_succeed(attempt);
		} else {
			attempt_post(attempt);
			attempt_expect_refused(attempt);
		}
		assert_blank(fixture.view - 1, 1);
		assert_blank(fixture.view + attempt->length, 1);
	}
	if (row->type == IBV_QPT_UD) {
		struct fixture fixture = make_fixture(attempt->client, IBV_MW_TYPE_2);

		assert_int_equal(post_bind(fixture.server, fixture.mw, usual_view(&fixture)),
				 EINVAL);
		assert_int_equal(try_post(fixture.server, IBV_WR_LOCAL_INV), EINVAL);
		assert_int_equal(try_post(fixture.server, IBV_WR_SEND_WITH_INV), EINVAL);
	}
}

TEST_EACH(window_shows_any_kind_of_memory, buffer_kinds)
{
	struct client *client = client_start(NULL);
	uint8_t *data = buffer_alloc(row->kind, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr_iova(client->server->pd, data, SIZE,
						MIB + (uintptr_t)data % PAGE, BINDABLE));
	struct ibv_mw *mw = make_window(mr->pd, IBV_MW_TYPE_1);
	uint64_t start = MIB + (uintptr_t)data % PAGE + 8;

	bind_window(client->server, mw, VIEW(mr, start, SIZE - 8, ACCESS_REMOTE));
	fill_pattern(client->buffer, SIZE - 16, 1);
	expect_granted(client, IBV_WR_RDMA_WRITE, mw->rkey, start + 8, SIZE - 16);
	assert_pattern(data + 16, SIZE - 16, 1);
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mw->rkey, start, 8);
	assert_int_equal(*(uint64_t *)(data + 8), 1);
}

TEST_EACH(window_has_its_own_bounds_and_rights, window_types)
{
	struct fixture fixture = make_fixture(client_start(NULL), row->type);
	struct client *client = fixture.client;
	uint32_t key;

	expect_shut(fixture, fixture.mw->rkey);
	bind_window(fixture.server, fixture.mw,
		    VIEW(fixture.mr, fixture.view, LENGTH, IBV_ACCESS_REMOTE_READ));
	key = fixture.mw->rkey;
	expect_granted(client, IBV_WR_RDMA_READ, key, fixture.view, LENGTH);
	expect_denied(client, IBV_WR_RDMA_READ, key, fixture.view - 1, 2);
	expect_denied(client, IBV_WR_RDMA_READ, key, fixture.view + 1, LENGTH);
	expect_denied(client, IBV_WR_RDMA_WRITE, key, fixture.view, 8);
	expect_denied(client, IBV_WR_ATOMIC_FETCH_AND_ADD, key, fixture.view, 8);
	expect_denied(client, IBV_WR_RDMA_READ, fixture.mr->rkey, fixture.view, 8);
	expect_denied(client, IBV_WR_RDMA_READ, ibv_inc_rkey(key), fixture.view, 8);
	assert_blank(fixture.mr->addr, SIZE);
}

TEST_EACH(only_type_2_is_tied_to_its_qp, window_types)
{
	struct fixture fixture = bound_fixture(row->type);
	struct client *sibling = client_start(OPTIONS(.pd = fixture.server->pd));
	struct client *stranger =
		client_start(OPTIONS(.pd = own(ibv_alloc_pd(fixture.server->context))));

	assert_int_equal(client_access(sibling, IBV_WR_RDMA_READ, fixture.mw->rkey,
				       (uintptr_t)fixture.view, 8),
			 row->type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	expect_denied(stranger, IBV_WR_RDMA_READ, fixture.mw->rkey, fixture.view, 8);
	expect_open(fixture);
}

TEST_EACH(bound_window_holds_its_region_and_any_window_its_domain, window_types)
{
	struct fixture fixture = bound_fixture(row->type);
	struct ibv_mw *second = make_window(fixture.server->pd, row->type);
	struct ibv_pd *pd = own(ibv_alloc_pd(fixture.server->context));

	bind_window(fixture.server, second, usual_view(&fixture));
	assert_int_equal(release(fixture.mr), EBUSY);
	assert_int_equal(ibv_rereg_mr(fixture.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EBUSY);
	expect_open(fixture);
	unbind_window(fixture.server, fixture.mw);
	assert_int_equal(release(fixture.mr), EBUSY);
	assert_ok(release(second));
	assert_ok(release(fixture.mr));

	make_window(pd, row->type);
	assert_int_equal(release(pd), EBUSY);
}

TEST(type_1_moves_to_another_region_under_a_new_key_each_time)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_1);
	struct ibv_mr *other =
		own(ibv_reg_mr(fixture.server->pd, fixture.mr->addr, SIZE, BINDABLE));
	uint32_t old_key = fixture.mw->rkey;

	/* More times than a key has variants, but not a multiple of that. */
	for (int i = 0; i < 300; i++)
		bind_window(fixture.server, fixture.mw,
			    VIEW(other, fixture.view, LENGTH, ACCESS_REMOTE));
	assert_ok(release(fixture.mr));
	expect_shut(fixture, old_key);
	expect_open(fixture);
	assert_ok(release(fixture.mw));
}

TEST(type_2_takes_the_key_that_its_user_picks)
{
	struct fixture fixture = make_fixture(client_start(NULL), IBV_MW_TYPE_2);

	for (uint32_t variant = 0; variant < 256; variant += 51) {
		fixture.mw->rkey = (fixture.mw->rkey & ~0xffu) | variant;
		bind_window(fixture.server, fixture.mw, usual_view(&fixture));
		expect_open(fixture);
		unbind_window(fixture.server, fixture.mw);
	}
}

TEST_EACH(bad_bind_fails_and_opens_nothing, window_types)
{
	struct fixture fixture = make_fixture(client_start(NULL), row->type);
	struct ibv_pd *pd = fixture.server->pd, *other = own(ibv_alloc_pd(pd->context));
	uint8_t *data = fixture.mr->addr;
	struct ibv_mr *plain = own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	struct ibv_mr *read_only = own(ibv_reg_mr(pd, data, SIZE, IBV_ACCESS_MW_BIND));
	struct ibv_mr *foreign = own(ibv_reg_mr(other, data, SIZE, BINDABLE));
	struct ibv_mw *foreign_window = make_window(other, row->type);
	const struct ibv_mw_bind_info views[] = {
		VIEW(plain, data, SIZE, IBV_ACCESS_REMOTE_READ),
		VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_WRITE),
		VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_ATOMIC),
		VIEW(fixture.mr, data - 1, SIZE, ACCESS_REMOTE),
		VIEW(fixture.mr, data + 1, SIZE, ACCESS_REMOTE),
		VIEW(fixture.mr, data + 8, UINT64_MAX - 7, ACCESS_REMOTE),
		VIEW(fixture.mr, data, (UINT64_C(1) << 32) + SIZE, ACCESS_REMOTE),
	};

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		uint32_t key = fixture.mw->rkey, bad_key;

		assert_ok(post_bind(fixture.server, fixture.mw, views[i]));
		server_expect(fixture.client, IBV_WC_MW_BIND_ERR);
		bad_key = fixture.mw->rkey;
		fixture.mw->rkey = key;
		expect_denied(fixture.client, IBV_WR_RDMA_READ, bad_key, fixture.view, 8);
	}

	/* libibverbs itself refuses this one for type 1. */
	if (!post_bind(fixture.server, fixture.mw, VIEW(foreign, data, SIZE, ACCESS_REMOTE)))
		server_expect(fixture.client, IBV_WC_MW_BIND_ERR);
	assert_ok(post_bind(fixture.server, foreign_window,
			    VIEW(foreign, data, SIZE, ACCESS_REMOTE)));
	server_expect(fixture.client, IBV_WC_MW_BIND_ERR);

	assert_ok(release(foreign));
	bind_window(fixture.server, fixture.mw,
		    VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_READ));
	expect_granted(fixture.client, IBV_WR_RDMA_READ, fixture.mw->rkey, data, SIZE);
	assert_ok(release(fixture.mw));
}

TEST_EACH(failed_bind_leaves_the_old_binding, window_types)
{
	struct fixture fixture = bound_fixture(row->type);
	uint32_t key = fixture.mw->rkey;
	struct ibv_mw_bind_info view = usual_view(&fixture);

	/* Type 2 cannot be bound twice, however good the range. */
	if (row->type == IBV_MW_TYPE_1)
		view.length = SIZE;
	assert_ok(post_bind(fixture.server, fixture.mw, view));
	expect_wc(fixture.server->cq, 0, IBV_WC_MW_BIND_ERR);
	assert_int_equal(qp_state(fixture.server->qp), IBV_QPS_ERR);
	client_reconnect(fixture.client);
	expect_shut(fixture, fixture.mw->rkey);
	fixture.mw->rkey = key;
	expect_open(fixture);
}

TEST(bind_needs_a_window_of_the_verb_s_type)
{
	struct fixture fixture = make_fixture(client_start(NULL), IBV_MW_TYPE_1);
	struct ibv_mw misnamed = *fixture.mw;

	assert_refused(ibv_alloc_mw(fixture.server->pd, IBV_MW_TYPE_2 + 1), EINVAL);
	misnamed.type = IBV_MW_TYPE_2;
	misnamed.rkey = fixture.mr->rkey;
	assert_ok(post_bind(fixture.server, &misnamed, usual_view(&fixture)));
	server_expect(fixture.client, IBV_WC_MW_BIND_ERR);
	expect_shut(fixture, misnamed.rkey);
	post(fixture.server, IBV_WR_RDMA_WRITE, THROUGH(fixture.mr->lkey, fixture.view, 8));
	server_expect(fixture.client, IBV_WC_SUCCESS);
}

/* Holds up the server's send queue until the client posts a receive. */
static void block_queue(const struct fixture *fixture)
{
	post(fixture->server, IBV_WR_SEND, .unsignalled = true);
}

TEST_EACH(bind_waits_its_turn, window_types)
{
	struct fixture fixture = make_fixture(client_start(NULL), row->type);

	block_queue(&fixture);
	assert_ok(post_bind(fixture.server, fixture.mw, usual_view(&fixture)));
	expect_no_wc(fixture.server->cq);
	client_post_recv(fixture.client, 0);
	client_expect(fixture.client, IBV_WC_SUCCESS);
	server_expect(fixture.client, IBV_WC_SUCCESS);
	expect_open(fixture);
}

TEST_EACH(flushed_bind_binds_nothing, window_types)
{
	struct fixture fixture = make_fixture(client_start(NULL), row->type);

	block_queue(&fixture);
	assert_ok(post_bind(fixture.server, fixture.mw, usual_view(&fixture)));
	assert_ok(endpoint_modify(fixture.server, IBV_QPS_ERR, 0));
	expect_wc(fixture.server->cq, 0, IBV_WC_WR_FLUSH_ERR);
	server_expect(fixture.client, IBV_WC_WR_FLUSH_ERR);
	expect_shut(fixture, fixture.mw->rkey);
	assert_ok(release(fixture.mr));
}

TEST_EACH(waiting_bind_fails_if_its_region_or_window_has_gone, window_types)
{
	struct client *client = client_start(NULL);

	for (int window_goes = 0; window_goes <= 1; window_goes++) {
		struct fixture fixture = make_fixture(client, row->type);
		uint32_t key;

		block_queue(&fixture);
		assert_ok(post_bind(fixture.server, fixture.mw, usual_view(&fixture)));
		key = fixture.mw->rkey;
		assert_ok(release(window_goes ? (void *)fixture.mw : fixture.mr));
		client_post_recv(client, 0);
		server_expect(client, IBV_WC_MW_BIND_ERR);
		expect_shut(fixture, key);
	}
}

TEST(extended_qp_binds_and_invalidates_in_one_batch)
{
	const uint64_t ops =
		IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
	struct fixture fixture =
		make_fixture(client_start(OPTIONS(.send_ops = ops)), IBV_MW_TYPE_2);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(fixture.server->qp);
	struct ibv_mw_bind_info view = usual_view(&fixture);
	uint32_t first = ibv_inc_rkey(fixture.mw->rkey), second = ibv_inc_rkey(first);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	qp->wr_id = 1;
	ibv_wr_bind_mw(qp, fixture.mw, first, &view);
	qp->wr_id = 2;
	ibv_wr_local_inv(qp, first);
	qp->wr_id = 3;
	ibv_wr_bind_mw(qp, fixture.mw, second, &view);
	assert_ok(ibv_wr_complete(qp));
	expect_wcs(fixture.server->cq, 1, 3, IBV_WC_SUCCESS);
	expect_granted(fixture.client, IBV_WR_RDMA_WRITE, second, fixture.view, 8);
	expect_shut(fixture, first);
}

TEST(local_invalidation_refuses_any_key_but_a_type_2_window_s_own)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_2);
	struct client *stranger =
		client_start(OPTIONS(.pd = own(ibv_alloc_pd(fixture.server->context))));
	struct ibv_mw *type_1 = make_window(fixture.server->pd, IBV_MW_TYPE_1);

	bind_window(fixture.server, type_1, usual_view(&fixture));
	const uint32_t keys[] = { BAD_KEY, 0, fixture.mr->rkey, type_1->rkey,
				  ibv_inc_rkey(fixture.mw->rkey) };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		post(fixture.server, IBV_WR_LOCAL_INV, INVALIDATING(keys[i]));
		server_expect(fixture.client, IBV_WC_MW_BIND_ERR);
	}
	post(stranger->server, IBV_WR_LOCAL_INV, INVALIDATING(fixture.mw->rkey));
	server_expect(stranger, IBV_WC_MW_BIND_ERR);
	expect_open(fixture);
	expect_granted(fixture.client, IBV_WR_RDMA_WRITE, type_1->rkey, fixture.view, 8);
}

TEST(only_the_qp_that_bound_a_window_invalidates_it)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_2);
	struct client *sibling = client_start(OPTIONS(.pd = fixture.server->pd));

	post(sibling->server, IBV_WR_LOCAL_INV, INVALIDATING(fixture.mw->rkey));
	server_expect(sibling, IBV_WC_MW_BIND_ERR);
	expect_open(fixture);
}

static const struct message {
	const char *name;
	uint32_t length;
} messages[] = { { "empty", 0 }, { "short", 24 }, { "long", 2 * MIB + 1 } };

TEST_EACH(send_invalidates_a_window_and_the_receive_says_which, messages)
{
	struct fixture fixture =
		make_fixture(client_start(OPTIONS(.size = 3 * MIB)), IBV_MW_TYPE_2);
	struct ibv_wc wc;

	bind_window(fixture.server, fixture.mw, usual_view(&fixture));
	fill_pattern(fixture.client->buffer, row->length, 1);
	client_post(fixture.client, 0, IBV_WR_SEND_WITH_INV, .length = row->length,
		    INVALIDATING(fixture.mw->rkey));
	/* Until there is a receive, nothing happens. */
	client_expect_no_wc(fixture.client);
	assert_int_equal(release(fixture.mr), EBUSY);
	post_recv(fixture.server, .length = fixture.server->size);

	wc = expect_wc(fixture.server->cq, 0, IBV_WC_SUCCESS);
	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, fixture.mw->rkey);
	assert_int_equal(wc.byte_len, row->length);
	assert_pattern(fixture.server->buffer, row->length, 1);
	wc = client_next_wc(fixture.client);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.opcode, IBV_WC_SEND);
	expect_shut(fixture, fixture.mw->rkey);
	assert_ok(release(fixture.mr));
}

TEST(extended_cq_gives_the_invalidated_key)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq_ex *cq = own(ibv_create_cq_ex(
		pd->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 8, .wc_flags = IBV_WC_EX_WITH_IMM }));
	struct fixture fixture = make_fixture(
		client_start(OPTIONS(.pd = pd, .cq = ibv_cq_ex_to_cq(cq))), IBV_MW_TYPE_2);

	bind_window(fixture.server, fixture.mw, usual_view(&fixture));
	post_recv(fixture.server, .length = 8);
	client_post(fixture.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(fixture.mw->rkey));
	client_expect(fixture.client, IBV_WC_SUCCESS);
	assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	unsigned int flags = ibv_wc_read_wc_flags(cq), key = ibv_wc_read_invalidated_rkey(cq);

	ibv_end_poll(cq);
	assert_int_equal(flags, IBV_WC_WITH_INV);
	assert_int_equal(key, fixture.mw->rkey);
}

static void expect_invalidation_refused(struct client *client, uint32_t key)
{
	post_recv(client->server, .length = 8);
	client_post(client, 0, IBV_WR_SEND_WITH_INV, .length = 8, INVALIDATING(key));
	client_expect(client, IBV_WC_REM_ACCESS_ERR);
	expect_wc(client->server->cq, 0, IBV_WC_REM_INV_REQ_ERR);
	client_reconnect(client);
}

TEST(remote_invalidation_refuses_any_key_but_a_type_2_window_s_own)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_2);
	struct client *sibling = client_start(OPTIONS(.pd = fixture.server->pd));
	struct ibv_mw *type_1 = make_window(fixture.server->pd, IBV_MW_TYPE_1);

	bind_window(fixture.server, type_1, usual_view(&fixture));
	expect_invalidation_refused(fixture.client, BAD_KEY);
	expect_invalidation_refused(fixture.client, fixture.server->mr->rkey);
	expect_invalidation_refused(fixture.client, type_1->rkey);
	expect_invalidation_refused(fixture.client, ibv_inc_rkey(fixture.mw->rkey));
	expect_invalidation_refused(sibling, fixture.mw->rkey);
	expect_open(fixture);
	expect_granted(fixture.client, IBV_WR_RDMA_WRITE, type_1->rkey, fixture.view, 8);
}

TEST(send_that_does_not_fit_invalidates_nothing)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_2);

	post_recv(fixture.server, .length = 8);
	client_post(fixture.client, 0, IBV_WR_SEND_WITH_INV, .length = 9,
		    INVALIDATING(fixture.mw->rkey));
	client_expect(fixture.client, IBV_WC_REM_INV_REQ_ERR);
	server_expect(fixture.client, IBV_WC_LOC_LEN_ERR);
	expect_open(fixture);
}

TEST(type_2_window_is_not_inherited_by_a_later_qp)
{
	struct fixture fixture = bound_fixture(IBV_MW_TYPE_2);
	struct client *successor;

	assert_ok(release(fixture.server->qp));
	successor = client_start(OPTIONS(.pd = fixture.server->pd));
	expect_denied(successor, IBV_WR_RDMA_READ, fixture.mw->rkey, fixture.view, 8);
}

/* Writes through the key until that fails. */
static void write_until_shut(struct endpoint *ep)
{
	enum ibv_wc_status status;

	ep->remote.rkey = peer_swap(ep->peer, 0);
	memset(ep->buffer, 1, ep->size);
	do {
		post(ep, IBV_WR_RDMA_WRITE, .length = ep->size);
		status = next_wc(ep->cq).status;
	} while (!status);
	assert_int_equal(status, IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(nothing_lands_once_a_window_is_unbound, window_types)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.size = 2 * MIB));
	struct ibv_mr *mr = own(ibv_reg_mr(ep->pd, ep->buffer, ep->size, BINDABLE));
	struct ibv_mw *mw = make_window(ep->pd, row->type);

	for (int round = 0; round < 10; round++) {
		if (in_child()) {
			write_until_shut(ep);
			peer_sync(ep->peer);
		} else {
			bind_window(ep, mw, VIEW(mr, ep->buffer, ep->size, ACCESS_REMOTE));
			peer_swap(ep->peer, mw->rkey);
			wait_until(load_relaxed(ep->buffer) != BLANK);
			unbind_window(ep, mw);
			/* From the end, to meet a write that is under way. */
			for (size_t left = ep->size; left; left -= PAGE)
				ep->buffer[left - PAGE] = BLANK;
			peer_sync(ep->peer);
			for (size_t offset = 0; offset < ep->size; offset += PAGE)
				assert_blank(ep->buffer + offset, 1);
		}
		reconnect(ep);
	}
}

TEST(uc_send_invalidates_too_and_one_with_a_bad_key_is_dropped)
{
	struct fixture fixture;

	skip_between_hosts_if(true); /* UC has no such packet */
	fixture = make_fixture(client_start(OPTIONS(.type = IBV_QPT_UC)), IBV_MW_TYPE_2);
	bind_window(fixture.server, fixture.mw, usual_view(&fixture));
	post_recv(fixture.server, .length = 8);
	client_post(fixture.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(BAD_KEY));
	client_post(fixture.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(fixture.mw->rkey));
	assert_int_equal(expect_wc(fixture.server->cq, 0, IBV_WC_SUCCESS).invalidated_rkey,
			 fixture.mw->rkey);
	assert_ok(release(fixture.mr));
}
