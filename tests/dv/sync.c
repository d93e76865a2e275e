// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sync events within one process. */
#include <pthread.h>
#include <sys/mman.h>

#include "tests/support/dv.h"

static struct arbeldv_sync *open_sync(int cqe)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(pd->context));
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, cqe, NULL, channel, 0));

	return make_sync(pd, .cq = cq);
}

static int arm_at_least(struct arbeldv_sync *sync, uint64_t value)
{
	return arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_GE, value, value);
}

TEST(devices_counter_starts_at_zero_and_wraps)
{
	struct ibv_pd *pd = open_pd();
	struct arbeldv_sync *sync = make_sync(pd);
	uint64_t previous;

	assert_ok(arbeldv_sync_set(sync, 9));
	assert_ok(release(sync));
	sync = make_sync(pd);
	assert_int_equal(arbeldv_sync_get(sync), 0);
	assert_ok(arbeldv_sync_set(sync, UINT64_MAX - 1));
	assert_ok(arbeldv_sync_add(sync, 5, &previous));
	assert_int_equal(previous, UINT64_MAX - 1);
	assert_int_equal(arbeldv_sync_get(sync), 3);
	assert_int_equal(*sync->counter, 3);
}

TEST_EACH(callers_counter_keeps_its_value_and_its_neighbours, buffer_kinds)
{
	uint64_t *words = (uint64_t *)buffer_alloc(row->kind, 3 * sizeof(*words));
	struct arbeldv_sync *sync;

	words[1] = 40;
	sync = make_sync(open_pd(), .counter = &words[1]);
	assert_ptr_equal(sync->counter, &words[1]);
	assert_ok(arbeldv_sync_add(sync, 2, NULL));
	assert_ok(release(sync));
	assert_memory_equal(words, ((uint64_t[]){ 0, 42, 0 }), 3 * sizeof(*words));
}

TEST(bad_attribute_is_refused)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *foreign = own(ibv_create_cq(open_device(), 1, NULL, NULL, 0));
	uint8_t *page = buffer_alloc(BUFFER_PAGES, PAGE);

	assert_refused(try_sync(pd, .comp_mask = 1), EINVAL);
	assert_refused(try_sync(pd, .reserved = 1), EINVAL);
	assert_refused(try_sync(pd, .access = IBV_ACCESS_MW_BIND), EINVAL);
	assert_refused(try_sync(pd, .cq = foreign), EINVAL);
	assert_refused(try_sync(pd, .counter = (void *)(page + 4)), EINVAL);
	assert_refused(arbeldv_create_sync(pd, &(struct arbeldv_sync_init_attr){}, 8), EINVAL);
	assert_ok(mprotect(page, PAGE, PROT_READ));
	assert_refused(try_sync(pd, .counter = (void *)page), EFAULT);
}

TEST(arming_needs_a_cq_and_a_known_condition)
{
	struct arbeldv_sync *sync = open_sync(4), *without_cq = make_sync(sync->pd);

	assert_int_equal(arm_at_least(without_cq, 0), EINVAL);
	assert_int_equal(arbeldv_sync_disarm(without_cq, 0), ENOENT);
	assert_int_equal(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_CHANGED + 1, 0, 0), EINVAL);
	expect_no_wc(sync->cq);
}

#define TOP_BIT (UINT64_C(1) << 63)

static const struct {
	const char *name;
	enum arbeldv_sync_condition condition;
	uint64_t mask, operand;
	uint64_t start, near_miss, hit;
} conditions[] = {
	{ "gt", ARBELDV_SYNC_GT, ALL_BITS, 10, 0, 10, 11 },
	{ "gt_unsigned", ARBELDV_SYNC_GT, ALL_BITS, TOP_BIT - 1, 0, TOP_BIT - 1, TOP_BIT },
	{ "gt_masked", ARBELDV_SYNC_GT, 0xff, 10, 0, 0x100, 0x12340000000b },
	{ "ge", ARBELDV_SYNC_GE, ALL_BITS, 10, 0, 9, 10 },
	{ "ge_masked", ARBELDV_SYNC_GE, 0xf0, 0x20, 0, 0x11f, 0x20 },
	{ "eq", ARBELDV_SYNC_EQ, ALL_BITS, 10, 0, 11, 10 },
	{ "eq_high_word", ARBELDV_SYNC_EQ, ALL_BITS, TOP_BIT | 1, 0, 1, TOP_BIT | 1 },
	{ "eq_masked", ARBELDV_SYNC_EQ, 0xf, 0, 1, 0x11, 0x10 },
	{ "ne", ARBELDV_SYNC_NE, ALL_BITS, 10, 10, 10, 9 },
	{ "ne_masked", ARBELDV_SYNC_NE, 1, 0, 0, 2, 3 },
	{ "changed", ARBELDV_SYNC_CHANGED, ALL_BITS, 99, 7, 7, 6 },
	{ "changed_masked", ARBELDV_SYNC_CHANGED, 0xf0, 99, 0x17, 0x118, 0x27 },
};

TEST_EACH(arm_fires_once_for_the_first_value_that_meets_it, conditions)
{
	struct arbeldv_sync *sync = open_sync(4);

	assert_ok(arbeldv_sync_set(sync, row->start));
	assert_ok(arbeldv_sync_arm(sync, row->mask, row->condition, row->operand, UINT64_MAX));
	assert_ok(arbeldv_sync_set(sync, row->near_miss));
	expect_no_wc(sync->cq);

	assert_ok(arbeldv_sync_add(sync, row->hit - row->near_miss, NULL));
	assert_ok(arbeldv_sync_set(sync, row->start));
	assert_ok(arbeldv_sync_set(sync, row->hit));
	expect_met(sync->cq, UINT64_MAX, row->hit);
	expect_no_wc(sync->cq);
}

TEST(arm_that_is_already_met_fires_at_once)
{
	struct arbeldv_sync *sync = open_sync(4);

	assert_ok(arbeldv_sync_set(sync, 8));
	assert_ok(arm_at_least(sync, 5));
	expect_met(sync->cq, 5, 8);
}

TEST(counter_takes_the_reported_number_of_arms_and_fires_each_in_its_turn)
{
	struct arbeldv_sync *sync = open_sync(1000);
	struct arbeldv_device_attr attr;

	assert_ok(arbeldv_query_device(sync->pd->context, &attr, sizeof(attr)));
	for (uint64_t value = attr.max_sync_arms; value; value--)
		assert_ok(arm_at_least(sync, value));
	assert_int_equal(arm_at_least(sync, 1000), ENOMEM);

	for (uint64_t value = 1; value <= attr.max_sync_arms; value++) {
		assert_ok(arbeldv_sync_add(sync, 1, NULL));
		expect_met(sync->cq, value, value);
		assert_ok(arm_at_least(sync, 1000));
	}
	expect_no_wc(sync->cq);
}

TEST(each_arm_reserves_a_cqe_until_its_completion_is_polled)
{
	struct arbeldv_sync *sync = open_sync(3), *other = make_sync(sync->pd, .cq = sync->cq);
	int room = sync->cq->cqe;

	for (int i = 0; i < room; i++)
		assert_ok(arm_at_least(sync, 1));
	assert_int_equal(arm_at_least(other, 0), ENOMEM);
	assert_int_not_equal(ibv_resize_cq(sync->cq, 1), 0);

	assert_ok(arbeldv_sync_set(sync, 1));
	assert_int_equal(arm_at_least(other, 0), ENOMEM);
	expect_met(sync->cq, 1, 1);
	assert_ok(arm_at_least(other, 0));
	for (int i = 1; i < room; i++)
		expect_met(sync->cq, 1, 1);
	expect_met(sync->cq, 0, 0);
	expect_no_event(sync->pd->context);
}

TEST(disarm_flushes_the_waiting_arms_of_one_wr_id)
{
	struct arbeldv_sync *sync = open_sync(8);

	assert_ok(arm_at_least(sync, 2));
	assert_ok(arm_at_least(sync, 1));
	assert_ok(arm_at_least(sync, 2));
	assert_int_equal(arbeldv_sync_disarm(sync, 3), ENOENT);
	assert_ok(arbeldv_sync_disarm(sync, 2));
	for (int i = 0; i < 2; i++)
		assert_int_equal(expect_wc(sync->cq, 2, IBV_WC_WR_FLUSH_ERR).opcode,
				 ARBELDV_WC_SYNC);

	assert_ok(arbeldv_sync_set(sync, 2));
	assert_int_equal(arbeldv_sync_disarm(sync, 1), ENOENT);
	expect_met(sync->cq, 1, 2);
	expect_no_wc(sync->cq);
}

TEST(event_keeps_its_pd_and_cq_busy_and_its_end_flushes_its_arms)
{
	struct arbeldv_sync *sync = open_sync(4);
	struct ibv_cq *cq = sync->cq;

	assert_ok(arm_at_least(sync, 1));
	assert_int_equal(release(cq), EBUSY);
	assert_int_equal(release(sync->pd), EBUSY);
	assert_ok(release(sync));
	expect_wc(cq, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(completion_counts_as_solicited)
{
	struct arbeldv_sync *sync = open_sync(4);

	assert_ok(arm_at_least(sync, 1));
	assert_ok(ibv_req_notify_cq(sync->cq, 1));
	expect_no_cq_event(sync->cq->channel);
	assert_ok(arbeldv_sync_set(sync, 1));
	expect_cq_event(sync->cq);
}

TEST(extended_cq_gives_the_value)
{
	const uint64_t value = UINT64_C(0x1122334455667788);
	struct ibv_pd *pd = open_pd();
	struct ibv_cq_ex *cq =
		own(ibv_create_cq_ex(pd->context, &(struct ibv_cq_init_attr_ex){ .cqe = 4 }));
	struct arbeldv_sync *sync = make_sync(pd, .cq = ibv_cq_ex_to_cq(cq));

	assert_ok(arm_at_least(sync, 1));
	assert_ok(arbeldv_sync_set(sync, value));
	assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	assert_int_equal(cq->wr_id, 1);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_opcode(cq), ARBELDV_WC_SYNC);
	assert_int_equal(arbeldv_wc_read_sync_value(cq), value);
	ibv_end_poll(cq);
}

TEST(completion_survives_a_resize_and_the_end_of_a_qp_that_shares_its_cq)
{
	struct endpoint *a, *b;
	struct arbeldv_sync *sync;

	endpoint_loopback(NULL, &a, &b);
	sync = make_sync(a->pd, .cq = a->cq);
	assert_ok(arbeldv_sync_set(sync, TOP_BIT + 7));
	assert_ok(arm_at_least(sync, 3));
	post(a, IBV_WR_RDMA_WRITE, .length = 8);
	assert_ok(ibv_resize_cq(a->cq, 1000));
	assert_ok(release(a->qp));
	expect_met(a->cq, 3, TOP_BIT + 7);
	expect_no_wc(a->cq);
}

TEST(handle_needs_remote_access_and_a_known_version)
{
	struct ibv_pd *pd = open_pd();
	struct arbeldv_sync *sync = make_sync(pd, .access = IBV_ACCESS_REMOTE_ATOMIC);
	struct arbeldv_sync_handle handle;
	uint64_t address = 0;
	uint32_t rkey;

	assert_int_equal(arbeldv_sync_export(make_sync(pd), &handle), EACCES);
	assert_ok(arbeldv_sync_export(sync, &handle));
	assert_ok(arbeldv_sync_import(&handle, &address, &rkey));
	assert_int_equal(address, (uintptr_t)sync->counter);
	handle.version = htobe32(ARBELDV_SYNC_HANDLE_VERSION + 1);
	assert_int_equal(arbeldv_sync_import(&handle, &address, &rkey), EPROTONOSUPPORT);
}

#define RACES 20000
#define CUE_SPIN_NS (100 * NSEC_PER_USEC)

struct race {
	struct arbeldv_sync *sync;
	uint64_t started; /* the round whose update may go ahead; UINT64_MAX ends them all */
};

/* Spins, so as to start together with the arm, but not for a thread that has lost its CPU. */
static void await_cue(const struct race *race, uint64_t round)
{
	uint64_t start = monotonic_ns();

	while (load_acquire(&race->started) < round)
		if (monotonic_ns() - start > CUE_SPIN_NS)
			usleep(1);
}

static void *update_on_cue(void *argument)
{
	struct race *race = argument;
	unsigned int seed = 3;

	for (uint64_t round = 1; round <= RACES; round++) {
		await_cue(race, round);
		jitter(&seed);
		if (round % 2)
			arbeldv_sync_add(race->sync, 1, NULL);
		else
			arbeldv_sync_set(race->sync, round);
	}
	return NULL;
}

static bool completes(struct ibv_cq *cq, uint64_t value)
{
	struct patience patience = patience_for(PATIENCE_MS);
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) != 1)
		if (!keep_waiting(&patience))
			return false;
	return wc.status == IBV_WC_SUCCESS && arbeldv_wc_sync_value(&wc) == value;
}

/* Each round has one update, so nothing later could make up for a lost wake-up. */
TEST(arm_that_races_with_an_update_always_fires)
{
	struct race race = { .sync = open_sync(4) };
	unsigned int seed = 4;
	pthread_t updater;
	uint64_t round;

	assert_ok(pthread_create(&updater, NULL, update_on_cue, &race));
	for (round = 1; round <= RACES; round++) {
		store_release(&race.started, round);
		jitter(&seed);
		if (arm_at_least(race.sync, round) || !completes(race.sync->cq, round))
			break;
	}
	store_release(&race.started, UINT64_MAX);
	assert_ok(pthread_join(updater, NULL));
	assert_int_equal(round, RACES + 1);
}
