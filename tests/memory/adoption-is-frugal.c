// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registration takes neither memory that the program never touched nor its share of mappings. */
#include <sys/mman.h>

#include "tests/support/client.h"
#include "tests/support/process.h"

#define HUGE_SIZE (1024 * MIB)
#define STRIDE (64 * MIB)
#define OVERHEAD (8 * MIB)
#define SCATTERED 10000
#define MOST_MAPPINGS 4096
#define SPARE_MAPPINGS 64 /* for the heap and the device's tables */

static void expect_patterns(const uint8_t *data)
{
	for (size_t at = 0; at < HUGE_SIZE; at += STRIDE) {
		assert_pattern(data + at, PAGE, at / STRIDE);
		assert_filled(data + at + PAGE, PAGE, 0);
	}
}

TEST(untouched_pages_stay_uncommitted)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, HUGE_SIZE);
	struct ibv_pd *pd = open_pd();
	struct ibv_mr *mr;
	size_t limit;

	for (size_t at = 0; at < HUGE_SIZE; at += STRIDE)
		fill_pattern(data + at, PAGE, at / STRIDE);
	limit = committed_bytes() + OVERHEAD;
	mr = own(ibv_reg_mr(pd, data, HUGE_SIZE, ACCESS_ALL));
	assert_true(is_adopted(data + HUGE_SIZE - 1));
	assert_in_range(committed_bytes(), 0, limit);
	expect_patterns(data);
	if (in_disposable_process()) {
		assert_in_range(committed_bytes(), 0, limit);
		expect_patterns(data);
		return;
	}
	assert_ok(release(mr));
	assert_in_range(committed_bytes(), 0, limit);
	expect_patterns(data);
}

TEST(adopted_pages_are_not_kept_twice)
{
	uint8_t *data = memset(buffer_alloc(BUFFER_PAGES, STRIDE), 1, STRIDE);
	struct ibv_pd *pd = open_pd();
	size_t limit = committed_bytes() + OVERHEAD;
	struct ibv_mr *mr = own(ibv_reg_mr(pd, data, STRIDE, ACCESS_ALL));

	assert_true(is_adopted(data));
	assert_in_range(committed_bytes(), 0, limit);
	assert_ok(release(mr));
	assert_in_range(committed_bytes(), 0, limit);
}

/* Every other page, so that each adoption would cost two mappings. */
static void register_scattered(struct client *client, size_t count, size_t mapping_limit)
{
	struct ibv_mr **regions = own_zeroed(count * sizeof(struct ibv_mr *));
	uint8_t *data = buffer_alloc(BUFFER_PAGES, 2 * count * PAGE);

	for (size_t i = 0; i < count; i++)
		regions[i] = expose(client->server, data + 2 * i * PAGE, PAGE);
	assert_in_range(count_mappings(""), 0, mapping_limit);
	assert_true(is_adopted(data));
	assert_shared(client, regions[0], 1);
	assert_shared(client, regions[count - 1], 2);
	while (count)
		assert_ok(release(regions[--count]));
}

TEST(few_of_the_mappings_are_used)
{
	struct client *client = client_start(NULL);
	size_t before = count_mappings("") + SPARE_MAPPINGS;

	register_scattered(client, SCATTERED, before + MOST_MAPPINGS);
	assert_in_range(count_mappings(""), 0, before);
}
