// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* libibverbs' completion counters, and the sync events behind them. */
#include "tests/support/dv.h"

#if RDMA_CORE_RELEASE >= 65
#define OP(name) IBV_QP_ATTACH_COMP_CNTR_OP_##name
#define EVERY_OP (2 * OP(REMOTE_RDMA_WRITE) - 1)

enum operation {
	SEND,
	RECV,
	READ,
	REMOTE_READ,
	WRITE,
	REMOTE_WRITE,
	OPERATIONS,
};

/* An endpoint with a counter for each operation. */
struct counted {
	struct endpoint *ep;
	struct ibv_comp_cntr *of[OPERATIONS];
};

static int destroy_counter(void *counter)
{
	return ibv_destroy_comp_cntr(counter);
}

#define try_counter(context, ...) \
	ibv_create_comp_cntr(context, &(struct ibv_comp_cntr_init_attr){ __VA_ARGS__ })
#define make_counter(context, ...) own_with(try_counter(context, __VA_ARGS__), destroy_counter)

static int attach(struct ibv_qp *qp, struct ibv_comp_cntr *counter, uint32_t op_mask)
{
	return ibv_qp_attach_comp_cntr(
		qp, counter, &(struct ibv_qp_attach_comp_cntr_attr){ .op_mask = op_mask });
}

static uint64_t successes(struct ibv_comp_cntr *counter)
{
	uint64_t value;

	assert_ok(ibv_read_comp_cntr(counter, &value));
	return value;
}

static uint64_t errors(struct ibv_comp_cntr *counter)
{
	uint64_t value;

	assert_ok(ibv_read_err_comp_cntr(counter, &value));
	return value;
}

/* The counters are older than the QP, so that they are destroyed after it. */
static struct counted open_counted(struct endpoint_options options, enum ibv_comp_cntr_type type)
{
	struct counted counted;

	options.pd = options.pd ?: open_pd();
	for (int i = 0; i < OPERATIONS; i++)
		counted.of[i] = make_counter(options.pd->context, .type = type);
	counted.ep = endpoint_open(&options);
	for (int i = 0; i < OPERATIONS; i++)
		assert_ok(attach(counted.ep->qp, counted.of[i], BIT(i)));
	return counted;
}

static void join(struct endpoint *ep, struct peer *peer)
{
	endpoint_meet(ep, peer);
	endpoint_connect(ep);
}

static struct counted counted_pair(struct endpoint_options options, enum ibv_comp_cntr_type type)
{
	struct peer *peer = peer_fork();
	struct counted counted = open_counted(options, type);

	join(counted.ep, peer);
	return counted;
}

/* The arguments give the values by operation; the rest must be 0. */
#define expect_counts(counted, read, ...) \
	expect_counts_at(HERE, counted, read, (const uint64_t[OPERATIONS]){ __VA_ARGS__ })

static void expect_counts_at(struct site site, const struct counted *counted,
			     uint64_t (*read)(struct ibv_comp_cntr *), const uint64_t *expected)
{
	for (int i = 0; i < OPERATIONS; i++)
		if (read(counted->of[i]) != expected[i])
			fail_at(site, "operation %d counts %llu, not %llu", i,
				(unsigned long long)read(counted->of[i]),
				(unsigned long long)expected[i]);
}

/* A responder may count a failure after its requester has heard of it. */
static void await_error(struct ibv_comp_cntr *counter)
{
	wait_until(errors(counter));
}

TEST(values_are_set_and_incremented_apart_and_wrap)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_cntr *counter = make_counter(context);
	struct ibv_comp_cntr_caps caps;

	assert_ok(ibv_query_comp_cntr_caps(context, &caps));
	assert_int_equal(caps.supported_qp_attach_ops, EVERY_OP);
	assert_ptr_equal(counter->context, context);
	assert_int_equal(successes(counter) | errors(counter), 0);
	assert_ok(ibv_set_comp_cntr(counter, caps.max_value - 1));
	assert_ok(ibv_set_err_comp_cntr(counter, 40));
	assert_ok(ibv_inc_comp_cntr(counter, 5));
	assert_ok(ibv_inc_err_comp_cntr(counter, 2));
	assert_int_equal(successes(counter), 3);
	assert_int_equal(errors(counter), 42);
}

TEST(as_many_can_be_made_as_the_device_says)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_cntr **counters;
	struct ibv_comp_cntr_caps caps;

	assert_ok(ibv_query_comp_cntr_caps(context, &caps));
	counters = own_zeroed(caps.max_counters * sizeof(void *));
	for (uint32_t i = 0; i < caps.max_counters; i++)
		assert_non_null(counters[i] = try_counter(context));
	assert_refused(try_counter(context), ENOMEM);
	for (uint32_t i = 0; i < caps.max_counters; i++)
		assert_ok(ibv_destroy_comp_cntr(counters[i]));
}

TEST(bad_attributes_are_refused)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_cntr *counter = make_counter(pd->context);
	struct ibv_comp_cntr *foreign = make_counter(open_device());
	struct endpoint *ep = endpoint_open(OPTIONS(.pd = pd));
	struct ibv_qp_attach_comp_cntr_attr extended = { .comp_mask = 1, .op_mask = OP(SEND) };

	assert_refused(try_counter(pd->context, .comp_mask = 1), EINVAL);
	assert_refused(try_counter(pd->context, .flags = 1), EINVAL);
	assert_refused(try_counter(pd->context, .type = 2), EINVAL);
	assert_int_equal(ibv_qp_attach_comp_cntr(ep->qp, counter, &extended), EINVAL);
	assert_int_equal(attach(ep->qp, counter, 0), EINVAL);
	assert_int_equal(attach(ep->qp, counter, EVERY_OP + 1), ENOTSUP);
	assert_int_equal(attach(ep->qp, foreign, OP(SEND)), EINVAL);
	assert_ok(release(counter));
}

TEST(attachment_is_made_before_rtr_and_lasts_as_long_as_the_qp)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_cntr *counter = make_counter(pd->context);
	struct ibv_comp_cntr *other = make_counter(pd->context);
	struct endpoint *ep = endpoint_open(OPTIONS(.pd = pd));

	assert_ok(attach(ep->qp, counter, OP(SEND)));
	endpoint_aim(ep, &ep->local);
	endpoint_advance(ep, IBV_QPS_INIT);
	assert_ok(attach(ep->qp, counter, OP(RDMA_WRITE)));
	assert_int_equal(attach(ep->qp, other, OP(RDMA_READ) | OP(SEND)), EBUSY);
	endpoint_advance(ep, IBV_QPS_RTR);
	assert_int_equal(attach(ep->qp, other, OP(RDMA_READ)), EINVAL);
	assert_ok(release(other));

	assert_ok(endpoint_modify(ep, IBV_QPS_RESET, 0));
	endpoint_advance(ep, IBV_QPS_RTS);
	complete(ep, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 64);
	assert_int_equal(release(counter), EBUSY);
	assert_int_equal(successes(counter), 1);
	assert_int_equal(errors(counter), 0);
	assert_ok(release(ep->qp));
	assert_ok(release(counter));
}

static const struct traffic {
	const char *name;
	enum ibv_comp_cntr_type type;
	enum buffer_kind kind;
	uint32_t length;
} traffics[] = {
	{ "requests", IBV_COMP_CNTR_TYPE_WRS, BUFFER_PAGES, 8 },
	{ "empty_requests", IBV_COMP_CNTR_TYPE_WRS, BUFFER_PAGES, 0 },
	{ "requests_to_a_file", IBV_COMP_CNTR_TYPE_WRS, BUFFER_FILE, 100 },
	{ "long_requests", IBV_COMP_CNTR_TYPE_WRS, BUFFER_PAGES, 2 * MIB + 1 },
	{ "bytes", IBV_COMP_CNTR_TYPE_BYTES, BUFFER_PAGES, 100 },
	{ "bytes_of_long_requests", IBV_COMP_CNTR_TYPE_BYTES, BUFFER_PAGES, 2 * MIB + 1 },
};

/* Each kind is repeated, so that the later ones take whatever short cut the device has. */
TEST_EACH(each_operation_counts_once_on_its_own_counter, traffics)
{
	struct counted counted = counted_pair(
		(struct endpoint_options){ .kind = row->kind, .size = 3 * MIB }, row->type);
	uint64_t unit = row->type == IBV_COMP_CNTR_TYPE_BYTES ? row->length : 1;
	struct endpoint *ep = counted.ep;

	for (int i = 0; in_child() && i < 5; i++)
		post_recv(ep, .id = i, .length = row->length);
	peer_sync(ep->peer);
	if (in_parent()) {
		for (int i = 0; i < 3; i++)
			post(ep, IBV_WR_SEND, .length = row->length, .unsignalled = i % 2 == 0,
			     .id = 1);
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
		complete(ep, IBV_WR_SEND_WITH_IMM, .length = row->length);
		for (int i = 0; i < 6; i++)
			post(ep, IBV_WR_RDMA_WRITE, .length = row->length, .unsignalled = true);
		complete(ep, IBV_WR_RDMA_WRITE_WITH_IMM, .length = row->length);
		for (int i = 0; i < 6; i++)
			complete(ep, IBV_WR_RDMA_READ, .length = row->length);
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
		expect_counts(&counted,
			      successes, [SEND] = 4 * unit, [WRITE] = 7 * unit, [READ] = 6 * unit);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		expect_counts(&counted, successes, [RECV] = 5 * unit, [REMOTE_WRITE] = 7 * unit,
			      [REMOTE_READ] = 6 * unit);
		expect_wcs(ep->cq, 0, 5, IBV_WC_SUCCESS);
	}
	expect_counts(&counted, errors);
}

TEST(target_counts_for_a_sender_that_has_no_counter)
{
	struct peer *peer = peer_fork();
	struct counted counted = {};
	struct endpoint *ep;

	if (in_child())
		counted = open_counted((struct endpoint_options){}, IBV_COMP_CNTR_TYPE_WRS);
	ep = counted.ep ?: endpoint_open(NULL);
	join(ep, peer);
	if (in_child())
		post_recvs(ep, 10, 8);
	peer_sync(peer);
	for (int i = 0; in_parent() && i < 10; i++) {
		complete(ep, IBV_WR_RDMA_WRITE, .length = 8);
		complete(ep, IBV_WR_RDMA_READ, .length = 8);
		complete(ep, IBV_WR_SEND, .length = 8);
	}
	peer_sync(peer);
	if (in_child())
		expect_counts(&counted,
			      successes, [RECV] = 10, [REMOTE_WRITE] = 10, [REMOTE_READ] = 10);
}

TEST_EACH(counted_receive_is_in_its_buffer_with_no_poll, buffer_kinds)
{
	struct counted counted =
		counted_pair((struct endpoint_options){ .kind = row->kind, .size = KIB },
			     IBV_COMP_CNTR_TYPE_WRS);
	struct endpoint *ep = counted.ep;

	if (in_parent()) {
		fill_pattern(ep->buffer, 64, 1);
		complete(ep, IBV_WR_SEND, .length = 64);
	} else {
		post_recv(ep, .length = 64);
		wait_until(successes(counted.of[RECV]));
		assert_pattern(ep->buffer, 64, 1);
	}
	peer_sync(ep->peer);
}

TEST(polled_completion_has_been_counted)
{
	struct counted counted = counted_pair((struct endpoint_options){}, IBV_COMP_CNTR_TYPE_WRS);
	struct endpoint *ep = counted.ep;

	for (uint64_t i = 1; i <= 200; i++) {
		if (in_parent()) {
			complete(ep, IBV_WR_SEND, .length = 8);
		} else {
			post_recv(ep, .id = i, .length = 8);
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		}
		assert_int_equal(successes(counted.of[in_parent() ? SEND : RECV]), i);
	}
	peer_sync(ep->peer);
}

TEST(datagram_counts_the_length_of_its_completion)
{
	struct counted counted = counted_pair((struct endpoint_options){ .type = IBV_QPT_UD },
					      IBV_COMP_CNTR_TYPE_BYTES);
	struct endpoint *ep = counted.ep;

	post_recv(ep, .id = 1, .offset = KIB, .length = KIB);
	peer_sync(ep->peer);
	post(ep, IBV_WR_SEND, .length = 100, .unsignalled = true);
	assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).byte_len, GRH_SIZE + 100);
	wait_until(successes(counted.of[SEND]));
	expect_counts(&counted, successes, [SEND] = 100, [RECV] = GRH_SIZE + 100);
	peer_sync(ep->peer);
}

static const struct one_sided {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum operation local, remote;
} one_sided[] = {
	{ "write", IBV_WR_RDMA_WRITE, WRITE, REMOTE_WRITE },
	{ "write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, WRITE, REMOTE_WRITE },
	{ "read", IBV_WR_RDMA_READ, READ, REMOTE_READ },
};

TEST_EACH(refusal_and_flushes_count_as_errors_at_both_ends, one_sided)
{
	struct counted counted =
		counted_pair((struct endpoint_options){}, IBV_COMP_CNTR_TYPE_BYTES);
	uint64_t expected[OPERATIONS] = { [RECV] = 3 };
	struct endpoint *ep = counted.ep;

	post_recvs(ep, 3, 8);
	peer_sync(ep->peer);
	if (in_parent()) {
		post(ep, row->opcode, .length = 100, .remote_offset = ep->size);
		post(ep, IBV_WR_SEND, .length = 100, .unsignalled = true);
		post(ep, IBV_WR_SEND, .length = 100);
		expected[SEND] = 2;
	}
	for (int i = 0; i < (in_parent() ? 6 : 3); i++)
		assert_int_not_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
	expected[in_parent() ? row->local : row->remote] = 1;
	await_error(counted.of[in_parent() ? row->local : row->remote]);
	expect_counts_at(HERE, &counted, errors, expected);
	expect_counts(&counted, successes);
	peer_sync(ep->peer);
}

TEST(one_counter_sums_qps_and_operations_but_takes_a_message_once)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_cntr *counter = make_counter(pd->context);
	struct endpoint *a = endpoint_open(OPTIONS(.pd = pd));
	struct endpoint *b = endpoint_open(OPTIONS(.pd = pd));

	assert_ok(attach(a->qp, counter, EVERY_OP));
	assert_ok(attach(b->qp, counter, EVERY_OP));
	endpoint_aim(a, &b->local);
	endpoint_aim(b, &a->local);
	endpoint_connect(a);
	endpoint_connect(b);
	post_recv(b);
	complete(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 8);
	assert_int_equal(successes(counter), 2);
}

static struct ibv_cq *make_waitable_cq(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(context));

	return own(ibv_create_cq(context, 8, NULL, channel, 0));
}

static struct arbeldv_sync *arm(struct ibv_comp_cntr *counter, enum arbeldv_comp_cntr_value which,
				struct ibv_cq *cq, uint64_t value)
{
	struct arbeldv_sync *sync = arbeldv_comp_cntr_sync(counter, which, cq);

	assert_non_null(sync);
	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_EQ, value, value));
	return sync;
}

static const struct awaited {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum operation local, remote;
} awaited[] = {
	{ "send", IBV_WR_SEND, SEND, RECV },
	{ "write", IBV_WR_RDMA_WRITE, WRITE, REMOTE_WRITE },
	{ "write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, WRITE, REMOTE_WRITE },
	{ "read", IBV_WR_RDMA_READ, READ, REMOTE_READ },
};

TEST_EACH(sleeper_is_woken_by_the_count_that_it_waits_for, awaited)
{
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = make_waitable_cq(pd->context);
	struct counted counted =
		open_counted((struct endpoint_options){ .pd = pd }, IBV_COMP_CNTR_TYPE_WRS);

	join(counted.ep, peer);
	post_recvs(counted.ep, 4, 8);
	arm(counted.of[in_parent() ? row->local : row->remote], ARBELDV_COMP_CNTR_COMPLETIONS, cq,
	    3);
	assert_ok(ibv_req_notify_cq(cq, 0));
	peer_sync(peer);
	for (int i = 0; in_parent() && i < 2; i++)
		complete(counted.ep, row->opcode, .length = 8);
	peer_sync(peer);
	expect_no_cq_event(cq->channel);
	peer_sync(peer);
	for (int i = 0; in_parent() && i < 2; i++)
		post(counted.ep, row->opcode, .length = 8, .unsignalled = true);
	expect_cq_event(cq);
	expect_met(cq, 3, 3);
	peer_sync(peer);
}

TEST(arm_may_complete_on_the_cq_of_the_receives_that_it_counts)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = make_waitable_cq(pd->context);
	struct counted counted = open_counted((struct endpoint_options){ .pd = pd, .recv_cq = cq },
					      IBV_COMP_CNTR_TYPE_WRS);
	struct endpoint *ep = counted.ep;

	endpoint_aim(ep, &ep->local);
	endpoint_connect(ep);
	arm(counted.of[RECV], ARBELDV_COMP_CNTR_COMPLETIONS, cq, 1);
	arm(counted.of[RECV], ARBELDV_COMP_CNTR_ERRORS, cq, 1);
	post_recv(ep, .id = 10, .offset = KIB, .length = 8);
	post_recv(ep, .id = 11, .offset = KIB, .length = 8);
	complete(ep, IBV_WR_SEND, .length = 8);
	expect_wc(cq, 10, IBV_WC_SUCCESS);
	expect_met(cq, 1, 1);
	assert_ok(endpoint_modify(ep, IBV_QPS_ERR, 0));
	expect_wc(cq, 11, IBV_WC_WR_FLUSH_ERR);
	expect_met(cq, 1, 1);
}

TEST(sync_event_belongs_to_its_counter)
{
	struct ibv_context *context = open_device();
	struct ibv_cq *cq = make_waitable_cq(context), *other = make_waitable_cq(context);
	struct ibv_cq *foreign = make_waitable_cq(open_device());
	struct ibv_comp_cntr *counter = make_counter(context);
	struct arbeldv_sync *sync = arbeldv_comp_cntr_sync(counter, ARBELDV_COMP_CNTR_ERRORS, NULL);

	assert_int_equal(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_EQ, 1, 1), EINVAL);
	assert_int_equal(arbeldv_destroy_sync(sync), EINVAL);
	assert_int_equal(arbeldv_sync_export(sync, &(struct arbeldv_sync_handle){}), EACCES);
	assert_refused(arbeldv_comp_cntr_sync(counter, 2, cq), EINVAL);
	assert_refused(arbeldv_comp_cntr_sync(counter, ARBELDV_COMP_CNTR_ERRORS, foreign), EINVAL);

	for (uint64_t value = 5; value < 8; value++)
		assert_ptr_equal(arm(counter, ARBELDV_COMP_CNTR_ERRORS, cq, value), sync);
	assert_refused(arbeldv_comp_cntr_sync(counter, ARBELDV_COMP_CNTR_ERRORS, other), EBUSY);
	assert_ok(ibv_set_err_comp_cntr(counter, 5));
	expect_met(cq, 5, 5);
	assert_ok(ibv_inc_err_comp_cntr(counter, 1));
	expect_met(cq, 6, 6);
	assert_int_equal(release(cq), EBUSY);
	assert_ok(release(counter));
	expect_wc(cq, 7, IBV_WC_WR_FLUSH_ERR);
}
#endif
