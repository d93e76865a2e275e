// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory windows: binding, invalidation, and what each refuses. */
#include "tests/support/access.h"
#include "tests/support/paging.h"
#include "tests/support/window.h"

#define SIZE (8 * PAGE)
#define START (PAGE + 24)
#define LENGTH (3 * PAGE)

/* A client, and an unbound window of the server's beside a region that has no remote rights. */
struct scene {
	struct client *client;
	struct endpoint *server;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	uint8_t *view; /* the part of the region that the cases show */
};

static struct scene set_scene(struct client *client, enum ibv_mw_type type)
{
	uint8_t *data = memset(buffer_alloc(BUFFER_PAGES, SIZE), BLANK, SIZE);
	struct ibv_mr *mr = own(ibv_reg_mr(client->server->pd, data, SIZE, BINDABLE));

	return (struct scene){ client, client->server, mr, make_window(mr->pd, type),
			       data + START };
}

static struct ibv_mw_bind_info usual_view(const struct scene *scene)
{
	return VIEW(scene->mr, scene->view, LENGTH, ACCESS_REMOTE);
}

static struct scene bound_scene(enum ibv_mw_type type)
{
	struct scene scene = set_scene(client_start(NULL), type);

	bind_window(scene.server, scene.mw, usual_view(&scene));
	return scene;
}

#define expect_open(scene) \
	expect_granted((scene).client, IBV_WR_RDMA_WRITE, (scene).mw->rkey, (scene).view, 8)
#define expect_shut(scene, key) \
	expect_denied((scene).client, IBV_WR_RDMA_WRITE, key, (scene).view, 8)

TEST_EACH(window_is_good_as_a_remote_key_only, accesses)
{
	struct attempt *attempt = attempt_open(row);

	for (size_t i = 0; i < ARRAY_SIZE(window_types) && row->type != IBV_QPT_UD; i++) {
		struct scene scene = set_scene(attempt->client, window_types[i].type);

		bind_window(scene.server, scene.mw, usual_view(&scene));
		attempt_aim(attempt, scene.mw->rkey, scene.view, LENGTH);
		if (uses_remote_key(row)) {
			attempt_succeed(attempt);
		} else {
			attempt_post(attempt);
			attempt_expect_refused(attempt);
		}
		assert_blank(scene.view - 1, 1);
		assert_blank(scene.view + attempt->length, 1);
	}
	if (row->type == IBV_QPT_UD) {
		struct scene scene = set_scene(attempt->client, IBV_MW_TYPE_2);

		assert_int_equal(post_bind(scene.server, scene.mw, usual_view(&scene)), EINVAL);
		assert_int_equal(try_post(scene.server, IBV_WR_LOCAL_INV), EINVAL);
		assert_int_equal(try_post(scene.server, IBV_WR_SEND_WITH_INV), EINVAL);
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
	struct scene scene = set_scene(client_start(NULL), row->type);
	struct client *client = scene.client;
	uint32_t key;

	expect_shut(scene, scene.mw->rkey);
	bind_window(scene.server, scene.mw,
		    VIEW(scene.mr, scene.view, LENGTH, IBV_ACCESS_REMOTE_READ));
	key = scene.mw->rkey;
	expect_granted(client, IBV_WR_RDMA_READ, key, scene.view, LENGTH);
	expect_denied(client, IBV_WR_RDMA_READ, key, scene.view - 1, 2);
	expect_denied(client, IBV_WR_RDMA_READ, key, scene.view + 1, LENGTH);
	expect_denied(client, IBV_WR_RDMA_WRITE, key, scene.view, 8);
	expect_denied(client, IBV_WR_ATOMIC_FETCH_AND_ADD, key, scene.view, 8);
	expect_denied(client, IBV_WR_RDMA_READ, scene.mr->rkey, scene.view, 8);
	expect_denied(client, IBV_WR_RDMA_READ, ibv_inc_rkey(key), scene.view, 8);
	assert_blank(scene.mr->addr, SIZE);
}

TEST_EACH(only_type_2_is_tied_to_its_qp, window_types)
{
	struct scene scene = bound_scene(row->type);
	struct client *sibling = client_start(OPTIONS(.pd = scene.server->pd));
	struct client *stranger =
		client_start(OPTIONS(.pd = own(ibv_alloc_pd(scene.server->context))));

	assert_int_equal(
		client_access(sibling, IBV_WR_RDMA_READ, scene.mw->rkey, (uintptr_t)scene.view, 8),
		row->type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	expect_denied(stranger, IBV_WR_RDMA_READ, scene.mw->rkey, scene.view, 8);
	expect_open(scene);
}

TEST_EACH(bound_window_holds_its_region_and_any_window_its_domain, window_types)
{
	struct scene scene = bound_scene(row->type);
	struct ibv_mw *second = make_window(scene.server->pd, row->type);
	struct ibv_pd *pd = own(ibv_alloc_pd(scene.server->context));

	bind_window(scene.server, second, usual_view(&scene));
	assert_int_equal(release(scene.mr), EBUSY);
	assert_int_equal(ibv_rereg_mr(scene.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EBUSY);
	expect_open(scene);
	unbind_window(scene.server, scene.mw);
	assert_int_equal(release(scene.mr), EBUSY);
	assert_ok(release(second));
	assert_ok(release(scene.mr));

	make_window(pd, row->type);
	assert_int_equal(release(pd), EBUSY);
}

TEST(type_1_moves_to_another_region_under_a_new_key_each_time)
{
	struct scene scene = bound_scene(IBV_MW_TYPE_1);
	struct ibv_mr *other = own(ibv_reg_mr(scene.server->pd, scene.mr->addr, SIZE, BINDABLE));
	uint32_t old_key = scene.mw->rkey;

	/* More times than a key has variants, but not a multiple of that. */
	for (int i = 0; i < 300; i++)
		bind_window(scene.server, scene.mw, VIEW(other, scene.view, LENGTH, ACCESS_REMOTE));
	assert_ok(release(scene.mr));
	expect_shut(scene, old_key);
	expect_open(scene);
	assert_ok(release(scene.mw));
}

TEST(type_2_takes_the_key_that_its_user_picks)
{
	struct scene scene = set_scene(client_start(NULL), IBV_MW_TYPE_2);

	for (uint32_t variant = 0; variant < 256; variant += 51) {
		scene.mw->rkey = (scene.mw->rkey & ~0xffu) | variant;
		bind_window(scene.server, scene.mw, usual_view(&scene));
		expect_open(scene);
		unbind_window(scene.server, scene.mw);
	}
}

TEST_EACH(bad_bind_fails_and_opens_nothing, window_types)
{
	struct scene scene = set_scene(client_start(NULL), row->type);
	struct ibv_pd *pd = scene.server->pd, *other = own(ibv_alloc_pd(pd->context));
	uint8_t *data = scene.mr->addr;
	struct ibv_mr *plain = own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	struct ibv_mr *read_only = own(ibv_reg_mr(pd, data, SIZE, IBV_ACCESS_MW_BIND));
	struct ibv_mr *foreign = own(ibv_reg_mr(other, data, SIZE, BINDABLE));
	struct ibv_mw *foreign_window = make_window(other, row->type);
	const struct ibv_mw_bind_info views[] = {
		VIEW(plain, data, SIZE, IBV_ACCESS_REMOTE_READ),
		VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_WRITE),
		VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_ATOMIC),
		VIEW(scene.mr, data - 1, SIZE, ACCESS_REMOTE),
		VIEW(scene.mr, data + 1, SIZE, ACCESS_REMOTE),
		VIEW(scene.mr, data + 8, UINT64_MAX - 7, ACCESS_REMOTE),
		VIEW(scene.mr, data, (UINT64_C(1) << 32) + SIZE, ACCESS_REMOTE),
	};

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		uint32_t key = scene.mw->rkey, bad_key;

		assert_ok(post_bind(scene.server, scene.mw, views[i]));
		server_expect(scene.client, IBV_WC_MW_BIND_ERR);
		bad_key = scene.mw->rkey;
		scene.mw->rkey = key;
		expect_denied(scene.client, IBV_WR_RDMA_READ, bad_key, scene.view, 8);
	}

	/* libibverbs itself refuses this one for type 1. */
	if (!post_bind(scene.server, scene.mw, VIEW(foreign, data, SIZE, ACCESS_REMOTE)))
		server_expect(scene.client, IBV_WC_MW_BIND_ERR);
	assert_ok(
		post_bind(scene.server, foreign_window, VIEW(foreign, data, SIZE, ACCESS_REMOTE)));
	server_expect(scene.client, IBV_WC_MW_BIND_ERR);

	assert_ok(release(foreign));
	bind_window(scene.server, scene.mw, VIEW(read_only, data, SIZE, IBV_ACCESS_REMOTE_READ));
	expect_granted(scene.client, IBV_WR_RDMA_READ, scene.mw->rkey, data, SIZE);
	assert_ok(release(scene.mw));
}

TEST_EACH(failed_bind_leaves_the_old_binding, window_types)
{
	struct scene scene = bound_scene(row->type);
	uint32_t key = scene.mw->rkey;
	struct ibv_mw_bind_info view = usual_view(&scene);

	/* Type 2 cannot be bound twice, however good the range. */
	if (row->type == IBV_MW_TYPE_1)
		view.length = SIZE;
	assert_ok(post_bind(scene.server, scene.mw, view));
	expect_wc(scene.server->cq, 0, IBV_WC_MW_BIND_ERR);
	assert_int_equal(qp_state(scene.server->qp), IBV_QPS_ERR);
	client_reconnect(scene.client);
	expect_shut(scene, scene.mw->rkey);
	scene.mw->rkey = key;
	expect_open(scene);
}

TEST(bind_needs_a_window_of_the_verb_s_type)
{
	struct scene scene = set_scene(client_start(NULL), IBV_MW_TYPE_1);
	struct ibv_mw misnamed = *scene.mw;

	assert_refused(ibv_alloc_mw(scene.server->pd, IBV_MW_TYPE_2 + 1), EINVAL);
	misnamed.type = IBV_MW_TYPE_2;
	misnamed.rkey = scene.mr->rkey;
	assert_ok(post_bind(scene.server, &misnamed, usual_view(&scene)));
	server_expect(scene.client, IBV_WC_MW_BIND_ERR);
	expect_shut(scene, misnamed.rkey);
	post(scene.server, IBV_WR_RDMA_WRITE, THROUGH(scene.mr->lkey, scene.view, 8));
	server_expect(scene.client, IBV_WC_SUCCESS);
}

/* Holds up the server's send queue until the client posts a receive. */
static void block_queue(const struct scene *scene)
{
	post(scene->server, IBV_WR_SEND, .unsignalled = true);
}

TEST_EACH(bind_waits_its_turn, window_types)
{
	struct scene scene = set_scene(client_start(NULL), row->type);

	block_queue(&scene);
	assert_ok(post_bind(scene.server, scene.mw, usual_view(&scene)));
	expect_no_wc(scene.server->cq);
	client_post_recv(scene.client, 0);
	client_expect(scene.client, IBV_WC_SUCCESS);
	server_expect(scene.client, IBV_WC_SUCCESS);
	expect_open(scene);
}

TEST_EACH(flushed_bind_binds_nothing, window_types)
{
	struct scene scene = set_scene(client_start(NULL), row->type);

	block_queue(&scene);
	assert_ok(post_bind(scene.server, scene.mw, usual_view(&scene)));
	assert_ok(endpoint_modify(scene.server, IBV_QPS_ERR, 0));
	expect_wc(scene.server->cq, 0, IBV_WC_WR_FLUSH_ERR);
	server_expect(scene.client, IBV_WC_WR_FLUSH_ERR);
	expect_shut(scene, scene.mw->rkey);
	assert_ok(release(scene.mr));
}

TEST_EACH(waiting_bind_fails_if_its_region_or_window_has_gone, window_types)
{
	struct client *client = client_start(NULL);

	for (int window_goes = 0; window_goes <= 1; window_goes++) {
		struct scene scene = set_scene(client, row->type);
		uint32_t key;

		block_queue(&scene);
		assert_ok(post_bind(scene.server, scene.mw, usual_view(&scene)));
		key = scene.mw->rkey;
		assert_ok(release(window_goes ? (void *)scene.mw : scene.mr));
		client_post_recv(client, 0);
		server_expect(client, IBV_WC_MW_BIND_ERR);
		expect_shut(scene, key);
	}
}

TEST(extended_qp_binds_and_invalidates_in_one_batch)
{
	const uint64_t ops =
		IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
	struct scene scene = set_scene(client_start(OPTIONS(.send_ops = ops)), IBV_MW_TYPE_2);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(scene.server->qp);
	struct ibv_mw_bind_info view = usual_view(&scene);
	uint32_t first = ibv_inc_rkey(scene.mw->rkey), second = ibv_inc_rkey(first);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	qp->wr_id = 1;
	ibv_wr_bind_mw(qp, scene.mw, first, &view);
	qp->wr_id = 2;
	ibv_wr_local_inv(qp, first);
	qp->wr_id = 3;
	ibv_wr_bind_mw(qp, scene.mw, second, &view);
	assert_ok(ibv_wr_complete(qp));
	expect_wcs(scene.server->cq, 1, 3, IBV_WC_SUCCESS);
	expect_granted(scene.client, IBV_WR_RDMA_WRITE, second, scene.view, 8);
	expect_shut(scene, first);
}

TEST(local_invalidation_refuses_any_key_but_a_type_2_window_s_own)
{
	struct scene scene = bound_scene(IBV_MW_TYPE_2);
	struct client *stranger =
		client_start(OPTIONS(.pd = own(ibv_alloc_pd(scene.server->context))));
	struct ibv_mw *type_1 = make_window(scene.server->pd, IBV_MW_TYPE_1);

	bind_window(scene.server, type_1, usual_view(&scene));
	const uint32_t keys[] = { BAD_KEY, 0, scene.mr->rkey, type_1->rkey,
				  ibv_inc_rkey(scene.mw->rkey) };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		post(scene.server, IBV_WR_LOCAL_INV, INVALIDATING(keys[i]));
		server_expect(scene.client, IBV_WC_MW_BIND_ERR);
	}
	post(stranger->server, IBV_WR_LOCAL_INV, INVALIDATING(scene.mw->rkey));
	server_expect(stranger, IBV_WC_MW_BIND_ERR);
	expect_open(scene);
	expect_granted(scene.client, IBV_WR_RDMA_WRITE, type_1->rkey, scene.view, 8);
}

TEST(only_the_qp_that_bound_a_window_invalidates_it)
{
	struct scene scene = bound_scene(IBV_MW_TYPE_2);
	struct client *sibling = client_start(OPTIONS(.pd = scene.server->pd));

	post(sibling->server, IBV_WR_LOCAL_INV, INVALIDATING(scene.mw->rkey));
	server_expect(sibling, IBV_WC_MW_BIND_ERR);
	expect_open(scene);
}

static const struct message {
	const char *name;
	uint32_t length;
} messages[] = { { "empty", 0 }, { "short", 24 }, { "long", 2 * MIB + 1 } };

TEST_EACH(send_invalidates_a_window_and_the_receive_says_which, messages)
{
	struct scene scene = set_scene(client_start(OPTIONS(.size = 3 * MIB)), IBV_MW_TYPE_2);
	struct ibv_wc wc;

	bind_window(scene.server, scene.mw, usual_view(&scene));
	fill_pattern(scene.client->buffer, row->length, 1);
	client_post(scene.client, 0, IBV_WR_SEND_WITH_INV, .length = row->length,
		    INVALIDATING(scene.mw->rkey));
	/* Until there is a receive, nothing happens. */
	client_expect_no_wc(scene.client);
	assert_int_equal(release(scene.mr), EBUSY);
	post_recv(scene.server, .length = scene.server->size);

	wc = expect_wc(scene.server->cq, 0, IBV_WC_SUCCESS);
	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, scene.mw->rkey);
	assert_int_equal(wc.byte_len, row->length);
	assert_pattern(scene.server->buffer, row->length, 1);
	wc = client_next_wc(scene.client);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.opcode, IBV_WC_SEND);
	expect_shut(scene, scene.mw->rkey);
	assert_ok(release(scene.mr));
}

TEST(extended_cq_gives_the_invalidated_key)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq_ex *cq = own(ibv_create_cq_ex(
		pd->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 8, .wc_flags = IBV_WC_EX_WITH_IMM }));
	struct scene scene = set_scene(client_start(OPTIONS(.pd = pd, .cq = ibv_cq_ex_to_cq(cq))),
				       IBV_MW_TYPE_2);

	bind_window(scene.server, scene.mw, usual_view(&scene));
	post_recv(scene.server, .length = 8);
	client_post(scene.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(scene.mw->rkey));
	client_expect(scene.client, IBV_WC_SUCCESS);
	assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	unsigned int flags = ibv_wc_read_wc_flags(cq), key = ibv_wc_read_invalidated_rkey(cq);

	ibv_end_poll(cq);
	assert_int_equal(flags, IBV_WC_WITH_INV);
	assert_int_equal(key, scene.mw->rkey);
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
	struct scene scene = bound_scene(IBV_MW_TYPE_2);
	struct client *sibling = client_start(OPTIONS(.pd = scene.server->pd));
	struct ibv_mw *type_1 = make_window(scene.server->pd, IBV_MW_TYPE_1);

	bind_window(scene.server, type_1, usual_view(&scene));
	expect_invalidation_refused(scene.client, BAD_KEY);
	expect_invalidation_refused(scene.client, scene.server->mr->rkey);
	expect_invalidation_refused(scene.client, type_1->rkey);
	expect_invalidation_refused(scene.client, ibv_inc_rkey(scene.mw->rkey));
	expect_invalidation_refused(sibling, scene.mw->rkey);
	expect_open(scene);
	expect_granted(scene.client, IBV_WR_RDMA_WRITE, type_1->rkey, scene.view, 8);
}

TEST(send_that_does_not_fit_invalidates_nothing)
{
	struct scene scene = bound_scene(IBV_MW_TYPE_2);

	post_recv(scene.server, .length = 8);
	client_post(scene.client, 0, IBV_WR_SEND_WITH_INV, .length = 9,
		    INVALIDATING(scene.mw->rkey));
	client_expect(scene.client, IBV_WC_REM_INV_REQ_ERR);
	server_expect(scene.client, IBV_WC_LOC_LEN_ERR);
	expect_open(scene);
}

TEST(type_2_window_is_not_inherited_by_a_later_qp)
{
	struct scene scene = bound_scene(IBV_MW_TYPE_2);
	struct client *heir;

	assert_ok(release(scene.server->qp));
	heir = client_start(OPTIONS(.pd = scene.server->pd));
	expect_denied(heir, IBV_WR_RDMA_READ, scene.mw->rkey, scene.view, 8);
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
	struct scene scene;

	skip_between_hosts_if(true); /* UC has no such packet */
	scene = set_scene(client_start(OPTIONS(.type = IBV_QPT_UC)), IBV_MW_TYPE_2);
	bind_window(scene.server, scene.mw, usual_view(&scene));
	post_recv(scene.server, .length = 8);
	client_post(scene.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(BAD_KEY));
	client_post(scene.client, 0, IBV_WR_SEND_WITH_INV, INVALIDATING(scene.mw->rkey));
	assert_int_equal(expect_wc(scene.server->cq, 0, IBV_WC_SUCCESS).invalidated_rkey,
			 scene.mw->rkey);
	assert_ok(release(scene.mr));
}
