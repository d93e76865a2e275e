// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Thread domains, parent domains and their allocators. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/support/client.h"
#include "tests/support/paging.h"

#define WITH_ALLOCATOR \
	(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)

#define try_parent(context, ...) \
	ibv_alloc_parent_domain(context, &(struct ibv_parent_domain_init_attr){ __VA_ARGS__ })

static int destroy_td(void *td)
{
	return ibv_dealloc_td(td);
}

static struct ibv_td *make_td(struct ibv_context *context)
{
	return own_with(ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 }), destroy_td);
}

static struct ibv_cq *cq_in(struct ibv_pd *parent)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 4 * DEFAULT_DEPTH,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = parent };

	return ibv_cq_ex_to_cq(own(ibv_create_cq_ex(parent->context, &attr)));
}

TEST(bad_domain_is_refused)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_context *context = pd->context;
	struct ibv_cq_init_attr_ex cq = { .cqe = 1,
					  .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					  .parent_domain = pd };

	assert_refused(ibv_alloc_td(context, &(struct ibv_td_init_attr){ .comp_mask = 1 }), EINVAL);
	assert_refused(try_parent(context, .pd = NULL), EINVAL);
	assert_refused(try_parent(context, .pd = pd, .comp_mask = 1 << 5), EINVAL);
	assert_refused(try_parent(context, .pd = pd, .comp_mask = WITH_ALLOCATOR), EINVAL);
	assert_refused(try_parent(context, .pd = open_pd()), EINVAL);
	assert_refused(try_parent(context, .pd = pd, .td = make_td(open_device())), EINVAL);
	assert_refused(ibv_create_cq_ex(context, &cq), EINVAL);
}

/* IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC, which older headers lack. */
TEST(permission_to_use_unprotected_memory_is_accepted)
{
	struct ibv_pd *pd = open_pd();

	own(try_parent(pd->context, .pd = pd, .comp_mask = 1 << 2));
}

TEST(each_domain_is_held_by_what_was_made_from_it)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_td *td = make_td(pd->context);
	struct ibv_pd *parent = own(try_parent(pd->context, .pd = pd, .td = td));
	struct ibv_cq *plain = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr qp = smallest_qp(plain, IBV_QPT_RC);
	void *objects[] = { own(ibv_create_qp(parent, &qp)), own(create_srq(parent, 1, 1)),
			    cq_in(parent) };

	assert_int_equal(release(pd), EBUSY);
	assert_int_equal(release(td), EBUSY);
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		assert_int_equal(release(parent), EBUSY);
		assert_ok(release(objects[i]));
	}
	assert_ok(release(parent));
	assert_ok(release(td));
	assert_ok(release(pd));
}

TEST_EACH(parent_domain_is_interchangeable_with_its_pd, transports)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_pd *parent = own(try_parent(pd->context, .pd = pd, .td = make_td(pd->context)));
	struct client *client =
		client_start(OPTIONS(.type = row->type, .pd = parent, .cq = cq_in(parent),
				     .srq = own(create_srq(parent, 4, 1))));
	uint8_t *data = isolated_pages(PAGE);
	struct ibv_mr *mr = demand_region(pd, data, PAGE);
	struct ibv_sge sge = sge_of(mr->lkey, data, PAGE);

	assert_ok(ibv_advise_mr(parent, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge, 1));
	fill_pattern(client->buffer, 100, 1);
	post_recv(client->server, .sges = &sge, .sge_count = 1);
	expect_granted(client, IBV_WR_SEND, 0, 0, 100);
	server_expect(client, IBV_WC_SUCCESS);
	assert_pattern(data + row->header, 100, 1);

	client_post_recv(client, PAGE);
	complete(client->server, IBV_WR_SEND, .length = 100);
	client_expect(client, IBV_WC_SUCCESS);
	assert_blank(client->buffer + row->header, 100);
}

/* Counts what it lends, and checks what it is told. */
struct lender {
	enum {
		LEND,
		DECLINE,
		FAIL
	} mood;
	int good_calls; /* before the mood takes effect */
	struct ibv_pd *parent;
	int calls, loans[ARBELDV_RES_TYPE_SRQ + 1];
};

static void *lend(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t type)
{
	struct lender *lender = context;

	assert_ptr_equal(pd, lender->parent);
	assert_in_range((uint32_t)type, ARBELDV_RES_TYPE_QP, ARBELDV_RES_TYPE_SRQ);
	assert_true(size && alignment && !(alignment & (alignment - 1)));
	if (lender->calls++ >= lender->good_calls && lender->mood != LEND)
		return lender->mood == DECLINE ? IBV_ALLOCATOR_USE_DEFAULT : NULL;
	lender->loans[(uint32_t)type]++;
	return memset(aligned_alloc(alignment, ALIGN_UP(size, alignment)), 0, size);
}

static void take_back(struct ibv_pd *pd, void *context, void *loan, uint64_t type)
{
	struct lender *lender = context;

	assert_ptr_equal(pd, lender->parent);
	assert_true(lender->loans[(uint32_t)type]-- > 0);
	free(loan);
}

static struct lender *open_lender(int mood, int good_calls)
{
	struct lender *lender = own_zeroed(sizeof(*lender));
	struct ibv_pd *pd = open_pd();

	*lender = (struct lender){ .mood = mood, .good_calls = good_calls };
	lender->parent = own(try_parent(pd->context, .pd = pd, .comp_mask = WITH_ALLOCATOR,
					.alloc = lend, .free = take_back, .pd_context = lender));
	return lender;
}

static const struct mood {
	const char *name;
	int mood;
} moods[] = { { "lends", LEND }, { "declines", DECLINE } };

TEST_EACH(queues_work_and_give_back_what_an_allocator_that, moods)
{
	struct lender *lender = open_lender(row->mood, 0);
	struct ibv_srq *srq = own(create_srq(lender->parent, 4, 1));
	struct client *client = client_start(OPTIONS(.pd = lender->parent, .srq = srq));

	assert_true(lender->calls >= 2);
	assert_int_equal(lender->loans[ARBELDV_RES_TYPE_QP] > 0, row->mood == LEND);
	assert_int_equal(lender->loans[ARBELDV_RES_TYPE_SRQ] > 0, row->mood == LEND);
	post_recv(client->server, .id = 7, .length = 8);
	expect_granted(client, IBV_WR_SEND, 0, 0, 8);
	expect_wc(client->server->cq, 7, IBV_WC_SUCCESS);
	complete(client->server, IBV_WR_RDMA_WRITE, .id = 8, .length = 8);

	assert_ok(release(client->server->qp));
	assert_ok(release(srq));
	assert_filled(lender->loans, sizeof(lender->loans), 0);
}

TEST(allocator_s_failure_at_any_call_leaves_nothing_lent)
{
	struct lender *lender = open_lender(FAIL, 0);
	struct ibv_cq *cq = own(ibv_create_cq(lender->parent->context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = smallest_qp(cq, IBV_QPT_RC);
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_qp *qp;

	assert_refused(ibv_create_srq(lender->parent, &srq), ENOMEM);
	for (lender->calls = 0; !(qp = ibv_create_qp(lender->parent, &attr)); lender->calls = 0) {
		assert_int_equal(errno, ENOMEM);
		assert_filled(lender->loans, sizeof(lender->loans), 0);
		assert_in_range(++lender->good_calls, 1, 8);
	}
	own(qp);
	assert_true(lender->good_calls > 0);
}

#define ADDS 2000

/* Returns NULL unless something failed. Threads that share a CQ take any completion. */
static void *add_often(void *endpoint)
{
	struct endpoint *ep = endpoint;
	struct patience patience = patience_for(PATIENCE_MS);
	struct request add = { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
			       .length = 8,
			       .compare_add = 1 };
	struct ibv_sge sge;
	struct ibv_send_wr *bad, wr = build_send_wr(ep, &add, &sge);
	struct ibv_wc wc;

	for (int i = 0; i < ADDS; i++) {
		if (ibv_post_send(ep->qp, &wr, &bad))
			return ep;
		while (!ibv_poll_cq(ep->cq, 1, &wc))
			if (!keep_waiting(&patience))
				return ep;
		if (wc.status)
			return ep;
	}
	return NULL;
}

static const struct sharing {
	const char *name;
	bool thread_domains;
} sharings[] = { { "each_with_a_thread_domain", true }, { "on_one_qp_without", false } };

TEST_EACH(threads_lose_no_request, sharings)
{
	struct ibv_pd *pd = open_pd();
	struct endpoint *ends[2], *target;
	uint64_t *counter = own_zeroed(sizeof(*counter));
	struct ibv_mr *mr = own(ibv_reg_mr(pd, counter, sizeof(*counter), ACCESS_ALL));
	pthread_t thread;
	void *failures[2];

	for (int i = 0; i < 2; i++) {
		struct ibv_td *td = row->thread_domains ? make_td(pd->context) : NULL;
		struct ibv_pd *parent = own(try_parent(pd->context, .pd = pd, .td = td));

		endpoint_loopback(OPTIONS(.pd = parent, .cq = cq_in(parent)), &ends[i], &target);
		ends[i]->remote =
			(struct address){ .buffer = (uintptr_t)counter, .rkey = mr->rkey };
	}
	assert_ok(pthread_create(&thread, NULL, add_often, ends[row->thread_domains]));
	failures[0] = add_often(ends[0]);
	assert_ok(pthread_join(thread, &failures[1]));
	assert_true(!failures[0] && !failures[1]);
	assert_int_equal(*counter, 2 * ADDS);
}
