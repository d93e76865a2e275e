// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each reported limit can be reached, and one past it is a clean error. */
#include "tests/support/verbs.h"

#define MAX_INLINE 972
#define MAX_UD_INLINE 940

struct parents {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

static void *make_pd(const struct parents *in)
{
	return ibv_alloc_pd(in->context);
}

static void *make_mr(const struct parents *in)
{
	static uint64_t word;

	return ibv_reg_mr(in->pd, &word, sizeof(word), ACCESS_ALL);
}

static void *make_cq(const struct parents *in)
{
	return ibv_create_cq(in->context, 1, NULL, NULL, 0);
}

static void *make_srq(const struct parents *in)
{
	return create_srq(in->pd, 1, 1);
}

static void *make_qp(const struct parents *in)
{
	struct ibv_qp_init_attr init = smallest_qp(in->cq, IBV_QPT_RC);

	return ibv_create_qp(in->pd, &init);
}

static void *make_ah(const struct parents *in)
{
	return ibv_create_ah(in->pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = PORT });
}

#define COUNTED(object, parents_made)                                                  \
	{                                                                              \
#object, offsetof(struct ibv_device_attr, max_##object), parents_made, \
			make_##object, destroy_##object                                \
	}

static const struct {
	const char *name;
	size_t limit;
	int among_parents;
	void *(*make)(const struct parents *in);
	destructor *destroy;
} counted[] = {
	COUNTED(pd, 1),	 COUNTED(mr, 0), COUNTED(cq, 1),
	COUNTED(srq, 0), COUNTED(qp, 0), COUNTED(ah, 0),
};

TEST_EACH(count_limit_is_exact, counted)
{
	struct ibv_pd *pd = open_pd();
	struct parents parents = { pd->context, pd,
				   own(ibv_create_cq(pd->context, 1, NULL, NULL, 0)) };
	struct ibv_device_attr attr = device_attr(pd->context);
	int limit = *(int *)((char *)&attr + row->limit);
	void *last = NULL;

	for (int count = row->among_parents; count < limit; count++) {
		last = row->make(&parents);
		if (!last)
			fail_at(HERE, "only %d of %d: %s", count, limit, strerror(errno));
		own_with(last, row->destroy);
	}
	assert_refused(row->make(&parents), ENOMEM);
	assert_ok(release(last));
	own_with(row->make(&parents), row->destroy);
}

TEST(cq_size_limit_is_exact)
{
	struct ibv_context *context = open_device();
	int limit = device_attr(context).max_cqe;
	struct ibv_cq *cq = own(ibv_create_cq(context, limit, NULL, NULL, 0));

	assert_true(cq->cqe >= limit);
	assert_refused(ibv_create_cq(context, limit + 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, INT32_MAX, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	assert_int_equal(ibv_resize_cq(cq, limit + 1), EINVAL);
	assert_int_equal(ibv_resize_cq(cq, -1), EINVAL);
	assert_ok(ibv_resize_cq(cq, 1));
	assert_ok(ibv_resize_cq(cq, limit));
	assert_true(cq->cqe >= limit);
}

TEST(completion_vector_limit_is_exact)
{
	struct ibv_context *context = open_device();

	own(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors - 1));
	assert_refused(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors), EINVAL);
	assert_refused(ibv_create_cq(context, 1, NULL, NULL, -1), EINVAL);
}

TEST(srq_size_limits_are_exact)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_device_attr attr = device_attr(pd->context);

	own(create_srq(pd, attr.max_srq_wr, attr.max_srq_sge));
	assert_refused(create_srq(pd, attr.max_srq_wr + 1, 1), EINVAL);
	assert_refused(create_srq(pd, 1, attr.max_srq_sge + 1), EINVAL);
	assert_refused(create_srq(pd, UINT32_MAX, 1), EINVAL);
	assert_refused(create_srq(pd, 1, UINT32_MAX), EINVAL);
}

static struct ibv_qp_cap largest_cap(struct ibv_context *context, enum ibv_qp_type type)
{
	struct ibv_device_attr attr = device_attr(context);

	return (struct ibv_qp_cap){
		.max_send_wr = attr.max_qp_wr,
		.max_recv_wr = attr.max_qp_wr,
		.max_send_sge = attr.max_sge,
		.max_recv_sge = attr.max_sge,
		.max_inline_data = type == IBV_QPT_UD ? MAX_UD_INLINE : MAX_INLINE,
	};
}

TEST_EACH(qp_size_limits_hold_together_and_are_exact, transports)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	const struct ibv_qp_cap largest = largest_cap(pd->context, row->type);
	struct ibv_qp_init_attr init = smallest_qp(cq, row->type);
	uint32_t *fields[] = { &init.cap.max_send_wr, &init.cap.max_recv_wr, &init.cap.max_send_sge,
			       &init.cap.max_recv_sge, &init.cap.max_inline_data };

	init.cap = largest;
	own(ibv_create_qp(pd, &init));
	assert_memory_equal(&init.cap, &largest, sizeof(largest));
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		init.cap = largest;
		++*fields[i];
		assert_refused(ibv_create_qp(pd, &init), EINVAL);
		*fields[i] = UINT32_MAX;
		assert_refused(ibv_create_qp(pd, &init), EINVAL);
	}
}

TEST_EACH(granted_capabilities_cover_the_request_and_can_be_asked_for, transports)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr init = smallest_qp(cq, row->type);

	for (uint32_t n = 1; n <= (uint32_t)device_attr(pd->context).max_sge; n++) {
		init.cap = (struct ibv_qp_cap){ 7 * n, 5 * n, n, n, 31 * n };
		own(ibv_create_qp(pd, &init));
		assert_true(init.cap.max_send_wr >= 7 * n && init.cap.max_recv_wr >= 5 * n);
		assert_true(init.cap.max_send_sge >= n && init.cap.max_recv_sge >= n);
		assert_true(init.cap.max_inline_data >= 31 * n);
		own(ibv_create_qp(pd, &init));
	}
}

TEST(deepest_queues_hold_and_complete_every_request)
{
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd();
	const uint32_t depth = device_attr(pd->context).max_qp_wr;
	struct endpoint *ep = endpoint_to(peer, OPTIONS(.pd = pd, .cap = { depth, depth }));

	if (in_child()) {
		post_recvs(ep, depth, 1);
		assert_int_equal(try_post_recv(ep, .length = 1), ENOMEM);
	}
	peer_sync(peer);
	if (in_parent()) {
		fill_pattern(ep->buffer, depth, 1);
		for (uint32_t i = 0; i < depth; i++)
			post(ep, IBV_WR_SEND, .id = i, .offset = i, .length = 1);
		assert_int_equal(try_post(ep, IBV_WR_SEND), ENOMEM);
	}
	expect_wcs(ep->cq, 0, depth, IBV_WC_SUCCESS);
	assert_pattern(ep->buffer, depth, 1);
}

TEST(largest_cq_holds_every_entry)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_device_attr attr = device_attr(pd->context);
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, attr.max_cqe, NULL, NULL, 0));

	for (int held = 0; held < attr.max_cqe; held += attr.max_qp_wr)
		flush_receives(endpoint_open(OPTIONS(.pd = pd, .cq = cq,
						     .cap.max_recv_wr = attr.max_qp_wr)),
			       held, min_u64(attr.max_qp_wr, attr.max_cqe - held));
	expect_no_event(pd->context);
	expect_wcs(cq, 0, attr.max_cqe, IBV_WC_WR_FLUSH_ERR);
}

TEST_EACH(longest_inline_message_arrives, transports)
{
	const uint32_t length = row->type == IBV_QPT_UD ? MAX_UD_INLINE : MAX_INLINE;
	struct endpoint *ep =
		endpoint_pair(OPTIONS(.type = row->type, .cap.max_inline_data = length));

	post_recv(ep, .length = row->header + length);
	peer_sync(ep->peer);
	if (in_parent()) {
		fill_pattern(ep->buffer, length, 1);
		complete(ep, IBV_WR_SEND, .length = length, .flags = IBV_SEND_INLINE);
	} else {
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer + row->header, length, 1);
	}
}

/* Every SGE names the same bytes, so the message needs a sixteenth of its size in memory. */
TEST(message_size_limit_is_exact)
{
	enum {
		PARTS = 16
	};
	const uint32_t part = (1u << 31) / PARTS;
	struct endpoint *ep =
		endpoint_pair(OPTIONS(.size = part, .cap = { 2, 2, PARTS + 1, PARTS + 1 }));
	struct ibv_sge sges[PARTS + 1];

	for (int i = 0; i <= PARTS; i++)
		sges[i] = sge_at(ep, 0, i < PARTS ? part : 1);
	if (in_parent()) {
		fill_pattern(ep->buffer + part - MIB, MIB, 1);
		complete(ep, IBV_WR_SEND, .sges = sges, .sge_count = PARTS);
		expect_rejected(ep,
				(struct request){ .opcode = IBV_WR_SEND,
						  .sges = sges,
						  .sge_count = PARTS + 1 },
				IBV_WC_LOC_LEN_ERR);
	} else {
		post_recv(ep, .sges = sges, .sge_count = PARTS + 1);
		post_recv(ep, .sges = sges, .sge_count = PARTS + 1);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).byte_len, 1u << 31);
		assert_pattern(ep->buffer + part - MIB, MIB, 1);
		expect_no_wc(ep->cq);
	}
}
