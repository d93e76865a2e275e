// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/inbox.h"

#include <stdlib.h>

#include "tests/support/chance.h"

/* Partial pages take another way than whole ones. */
void area_open(struct area *area, struct ibv_pd *pd, size_t size)
{
	area->size = size;
	area->block = calloc(1, size + PAGE);
	assert_non_null(area->block);
	area->bytes = one_in(2) ? area->block : u64_to_ptr(ALIGN_UP((uintptr_t)area->block, PAGE));
	area->mr = ibv_reg_mr(pd, area->bytes, size, ACCESS_ALL);
	assert_non_null(area->mr);
}

void area_revoke(struct area *area)
{
	if (!area->mr)
		return;
	assert_ok(ibv_dereg_mr(area->mr));
	area->mr = NULL;
	memset(area->bytes, BLANK, area->size);
}

void area_reuse(struct area *area, struct ibv_pd *pd)
{
	if (!area->block)
		return;
	area->successor = ibv_reg_mr(pd, area->bytes, area->size, ACCESS_ALL);
	assert_non_null(area->successor);
}

void area_close(struct area *area)
{
	if (!area->block)
		return;
	area_revoke(area);
	if (area->successor)
		assert_ok(ibv_dereg_mr(area->successor));
	if (area->bytes[0] != BLANK || memcmp(area->bytes, area->bytes + 1, area->size - 1) != 0)
		fail_at(HERE, "something landed after ibv_dereg_mr");
	free(area->block);
	*area = (struct area){ 0 };
}

static uint32_t slot_size(const struct inbox *inbox)
{
	return inbox->area.size / RECEIVES;
}

void inbox_open(struct inbox *inbox, struct ibv_pd *pd, size_t longest)
{
	area_open(&inbox->area, pd, RECEIVES * longest);
	for (uint64_t slot = 0; slot < RECEIVES; slot++)
		inbox_offer(inbox, slot);
}

void inbox_offer(struct inbox *inbox, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)inbox->area.bytes + slot * slot_size(inbox),
			       slot_size(inbox), inbox->area.mr->lkey };
	struct ibv_recv_wr wr = { RECEIVE_ID | slot, NULL, &sge, 1 }, *bad;

	assert_ok(inbox->srq ? ibv_post_srq_recv(inbox->srq, &wr, &bad) :
			       ibv_post_recv(inbox->qp, &wr, &bad));
	inbox->posted |= BIT(slot);
}

const uint8_t *inbox_take(struct inbox *inbox, uint64_t slot)
{
	if (slot >= RECEIVES || !(inbox->posted & BIT(slot)))
		fail_at(HERE, "receive %d completed, but was not posted", (int)slot);
	inbox->posted &= ~BIT(slot);
	return inbox->area.bytes + slot * slot_size(inbox);
}
