// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_advise_mr(): prefetching spares the faults. */
#include "tests/support/client.h"
#include "tests/support/paging.h"
#include "tests/support/window.h"

#define SIZE (32 * PAGE)

#define PREFETCH IBV_ADVISE_MR_ADVICE_PREFETCH
#define PREFETCH_WRITE IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
#define NO_FAULT IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
#define FLUSH IBV_ADVISE_MR_FLAG_FLUSH

static int advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, uint32_t key,
		  const void *data, size_t length)
{
	struct ibv_sge sge = sge_of(key, data, length);

	return ibv_advise_mr(pd, advice, flags, &sge, 1);
}

/* How many faults a request of the client's takes. */
static uint64_t faults_of(struct client *client, enum ibv_wr_opcode opcode, const struct ibv_mr *mr,
			  const void *data, uint32_t length)
{
	uint64_t before = faults_so_far(mr->context);

	expect_granted(client, opcode, mr->rkey, data, length);
	return faults_so_far(mr->context) - before;
}

static const struct prefetch {
	const char *name;
	enum ibv_advise_mr_advice advice;
	enum ibv_wr_opcode opcode;
	bool implicit;
} prefetches[] = {
	{ "read", PREFETCH, IBV_WR_RDMA_READ, false },
	{ "write", PREFETCH_WRITE, IBV_WR_RDMA_WRITE, false },
	{ "read_after_write_advice", PREFETCH_WRITE, IBV_WR_RDMA_READ, false },
	{ "implicit", PREFETCH_WRITE, IBV_WR_RDMA_WRITE, true },
};

TEST_EACH(flushed_advice_spares_the_fault_of_its_ranges_only, prefetches)
{
	struct client *client = client_start(NULL);
	struct ibv_pd *pd = client->server->pd;
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = row->implicit ? implicit_region(pd) : demand_region(pd, data, SIZE);
	struct ibv_sge sges[] = { sge_of(mr->lkey, data + 100, 2 * PAGE),
				  sge_of(mr->lkey, data + 8 * PAGE, 1) };

	fill_pattern(data, PAGE, 1);
	assert_ok(ibv_advise_mr(pd, row->advice, FLUSH, sges, ARRAY_SIZE(sges)));
	assert_pattern(data, PAGE, 1);
	assert_int_equal(faults_of(client, row->opcode, mr, data, 3 * PAGE), 0);
	assert_int_equal(faults_of(client, row->opcode, mr, data + 8 * PAGE, PAGE), 0);
	assert_int_equal(faults_of(client, row->opcode, mr, data + 3 * PAGE, 1), 1);
}

TEST(advice_without_flush_takes_effect_soon)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = demand_region(client->server->pd, data, SIZE);

	assert_ok(advise(mr->pd, PREFETCH_WRITE, 0, mr->lkey, data, SIZE));
	wait_until(resident_pages(data, SIZE) == SIZE / PAGE);
	/* The device is through with the first advice by the time that it returns from this one. */
	assert_ok(advise(mr->pd, PREFETCH, FLUSH, mr->lkey, data, 1));
	assert_int_equal(faults_of(client, IBV_WR_RDMA_WRITE, mr, data, SIZE), 0);
}

TEST(region_and_pages_may_go_right_after_advice_without_flush)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(8 * MIB);
	struct ibv_mr *mr = demand_region(client->server->pd, data, 8 * MIB);

	assert_ok(advise(mr->pd, PREFETCH_WRITE, 0, mr->lkey, data, 8 * MIB));
	assert_ok(release(mr));
	map_afresh(data, 8 * MIB);
	mr = demand_region(client->server->pd, data, 8 * MIB);
	sleep_ms(QUIET_MS);
	assert_int_equal(faults_of(client, IBV_WR_RDMA_WRITE, mr, data + 7 * MIB, PAGE), 1);
}

TEST(no_fault_advice_takes_only_what_the_cpu_has)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = demand_region(client->server->pd, data, SIZE);

	fill_pattern(data + PAGE, PAGE, 1);
	assert_ok(advise(mr->pd, NO_FAULT, FLUSH, mr->lkey, data, SIZE));
	assert_int_equal(resident_pages(data, SIZE), 1);
	assert_int_equal(faults_of(client, IBV_WR_RDMA_READ, mr, data + PAGE, PAGE), 0);
	assert_int_equal(faults_of(client, IBV_WR_RDMA_READ, mr, data, PAGE), 1);
}

TEST(bad_advice_is_refused)
{
	struct ibv_pd *pd = open_pd(), *other = own(ibv_alloc_pd(pd->context));
	uint8_t *data = isolated_pages(SIZE);
	uint32_t key = demand_region(pd, data + PAGE, SIZE - 2 * PAGE)->lkey;
	uint32_t read_only = own(ibv_reg_mr(pd, data, SIZE, IBV_ACCESS_ON_DEMAND))->lkey;
	uint32_t pinned = own(ibv_reg_mr(pd, data, PAGE, ACCESS_ALL))->lkey;
	uint32_t window = make_window(pd, IBV_MW_TYPE_1)->rkey;

	for (uint32_t flags = 0; flags <= FLUSH; flags += FLUSH) {
		assert_int_equal(advise(pd, PREFETCH, flags, BAD_KEY, data + PAGE, 1), ENOENT);
		assert_int_equal(advise(pd, PREFETCH, flags, pinned, data, 1), EINVAL);
		assert_int_not_equal(advise(pd, PREFETCH, flags, window, data, 1), 0);
		assert_int_equal(advise(other, PREFETCH, flags, key, data + PAGE, 1), EPERM);
		assert_int_equal(advise(pd, PREFETCH_WRITE, flags, read_only, data, 1), EPERM);
		assert_int_equal(advise(pd, PREFETCH, flags, key, data + PAGE - 1, 2), EFAULT);
		assert_int_equal(advise(pd, PREFETCH, flags, key, data + PAGE, SIZE), EFAULT);
		assert_int_equal(advise(pd, NO_FAULT + 1, flags, key, data + PAGE, 1), EOPNOTSUPP);
	}
	assert_int_equal(advise(pd, PREFETCH, FLUSH << 1, key, data + PAGE, 1), EINVAL);
	assert_int_equal(resident_pages(data + PAGE, SIZE - PAGE), 0);

	assert_ok(munmap(data + 2 * PAGE, PAGE));
	assert_int_equal(advise(pd, PREFETCH, FLUSH, key, data + PAGE, 3 * PAGE), EFAULT);
	assert_ok(advise(pd, PREFETCH, 0, key, data + PAGE, 3 * PAGE));
}

TEST(advice_takes_a_long_list)
{
	struct ibv_pd *pd = open_pd();
	const size_t count = 1000;
	uint8_t *data = isolated_pages(count * PAGE);
	struct ibv_sge *sges = own_zeroed(count * sizeof(*sges));
	uint32_t key = demand_region(pd, data, count * PAGE)->lkey;

	for (size_t i = 0; i < count; i++)
		sges[i] = sge_of(key, data + i * PAGE, 1);
	assert_ok(ibv_advise_mr(pd, PREFETCH_WRITE, FLUSH, sges, count));
	assert_int_equal(resident_pages(data, count * PAGE), count);
}
