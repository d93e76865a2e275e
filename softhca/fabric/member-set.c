/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/fabric/member-set.h"

#include "softhca/fabric/fabric.h"

static void clear_slot(struct member_set *holders, uint32_t slot)
{
	atomic_fetch_and(&holders->slots[slot / 64], ~(UINT64_C(1) << slot % 64));
}

void member_set_join(struct member_set *holders)
{
	uint32_t slot = member_self % FABRIC_MEMBERS;

	atomic_fetch_or(&holders->slots[slot / 64], UINT64_C(1) << slot % 64);
}

bool member_set_join_by_permit(struct member_set *holders)
{
	uint32_t slot = member_self % FABRIC_MEMBERS;
	_Atomic uint64_t *word = &holders->slots[slot / 64];

	for (uint64_t seen = atomic_load(word), old;
	     permit_compare_swap(word, seen, seen | UINT64_C(1) << slot % 64, &old); seen = old)
		if (old == seen)
			return true;
	return false;
}

void member_set_leave(struct member_set *holders)
{
	clear_slot(holders, member_self % FABRIC_MEMBERS);
}

void member_set_dismiss(struct member_set *holders, uint32_t member)
{
	clear_slot(holders, member % FABRIC_MEMBERS);
}

void member_set_reset(struct member_set *holders)
{
	for (size_t i = 0; i < ARRAY_SIZE(holders->slots); i++)
		permit_store(&holders->slots[i], 0);
}

uint32_t member_set_next(const struct member_set *holders, uint32_t *slot)
{
	while (*slot < FABRIC_MEMBERS) {
		uint64_t rest = atomic_load(&holders->slots[*slot / 64]) >> *slot % 64;
		uint32_t id;

		if (!rest) {
			*slot = ALIGN_UP(*slot + 1, 64);
			continue;
		}
		*slot += __builtin_ctzll(rest);
		id = atomic_load(&fabric->members[(*slot)++].id);
		if (member_is_alive(id))
			return id;
	}
	return 0;
}

void member_set_forget_slot(uint32_t slot)
{
	for (uint32_t i = 0; i < min_u64(fabric->gid_count, FABRIC_GIDS); i++)
		clear_slot(&fabric->gid_holders[i], slot);
	for (uint32_t i = 0; i < min_u64(fabric->domain_count, XRC_DOMAINS); i++)
		clear_slot(&fabric->domains[i].holders, slot);
	for (uint32_t i = 0; i < min_u64(fabric->target_count, XRC_TARGETS); i++)
		clear_slot(&fabric->targets[i].holders, slot);
}
