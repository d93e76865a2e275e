// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Under --netdev, keys and QP numbers are all that another host would have to guess. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/window.h"

/* A bit that is random stays the same through so many keys once in 2^63. */
#define SAMPLES 64
/* A region's entry is in bits 8 to 25, and a window's has the top two of those set. */
#define WINDOW_BITS 0x03000000u

struct spread {
	uint32_t ones, zeros;
};

static void note(struct spread *spread, uint32_t value)
{
	spread->ones |= value;
	spread->zeros |= ~value;
}

static uint32_t varying_bits(const struct spread *spread)
{
	return spread->ones & spread->zeros;
}

/* The device starts afresh each time that it is opened. */
TEST(every_bit_of_a_first_key_is_random)
{
	struct spread regions = {}, windows = {}, numbers = {};

	for (int i = 0; i < SAMPLES; i++) {
		struct endpoint *ep = endpoint_open(OPTIONS(.size = 64, .kind = BUFFER_MALLOC));
		struct ibv_mw *mw = own_with(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_1), destroy_mw);

		note(&regions, ep->mr->rkey);
		note(&windows, mw->rkey);
		note(&numbers, ep->qp->qp_num);
		assert_true(release_all());
	}
	assert_int_equal(varying_bits(&regions), UINT32_MAX);
	assert_int_equal(varying_bits(&windows), ~WINDOW_BITS);
	assert_int_equal(varying_bits(&numbers), 0x3fff00);
}

TEST(one_key_does_not_give_away_the_next)
{
	struct ibv_pd *pd = open_pd();
	struct spread steps = {};
	static char byte;
	uint32_t last = 0;

	for (int i = 0; i <= SAMPLES; i++) {
		uint32_t key = own(ibv_reg_mr(pd, &byte, 1, 0))->rkey;

		if (i)
			note(&steps, key - last);
		last = key;
	}
	assert_int_equal(varying_bits(&steps), UINT32_MAX);
}

static int compare_entries(const void *a, const void *b)
{
	return (int)((*(struct ibv_mr *const *)a)->lkey >> 8 & 0x3ffff) -
	       (int)((*(struct ibv_mr *const *)b)->lkey >> 8 & 0x3ffff);
}

TEST(as_many_regions_as_reported_have_an_entry_each)
{
	struct ibv_pd *pd = open_pd();
	int count = device_attr(pd->context).max_mr;
	struct ibv_mr **mrs = own_zeroed(count * sizeof(struct ibv_mr *));
	static char byte;

	for (int i = 0; i < count; i++) {
		mrs[i] = ibv_reg_mr(pd, &byte, 1, 0);
		assert_non_null(mrs[i]);
	}
	assert_refused(ibv_reg_mr(pd, &byte, 1, 0), ENOMEM);
	assert_ok(ibv_dereg_mr(mrs[0]));
	mrs[0] = ibv_reg_mr(pd, &byte, 1, 0);
	assert_non_null(mrs[0]);

	qsort(mrs, count, sizeof(struct ibv_mr *), compare_entries);
	for (int i = 1; i < count; i++)
		assert_int_not_equal(compare_entries(&mrs[i - 1], &mrs[i]), 0);
	for (int i = 0; i < count; i++)
		assert_ok(ibv_dereg_mr(mrs[i]));
}

/* 64 entries make a page. */
TEST(keys_that_come_and_go_stay_in_a_few_pages_of_the_table)
{
	bool *touched = own_zeroed(4096);
	struct ibv_pd *pd = open_pd();
	unsigned int pages = 0;
	static char byte;

	for (int i = 0; i < 10000; i++) {
		struct ibv_mr *mr = own(ibv_reg_mr(pd, &byte, 1, 0));
		bool *page = &touched[mr->lkey >> 14 & 0xfff];

		pages += !*page;
		*page = true;
		assert_ok(release(mr));
	}
	assert_in_range(pages, 8, 9);
}
