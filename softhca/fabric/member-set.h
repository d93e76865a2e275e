/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Who has a GID, or keeps an XRC domain or target in being; those change under their locks. */
#ifndef SOFTHCA_FABRIC_MEMBER_SET_H
#define SOFTHCA_FABRIC_MEMBER_SET_H

#include "softhca/layout/fabric.h"

void member_set_join(struct member_set *holders);
/* Under a lock that is held by permit, as is member_set_reset(). False if that is revoked. */
bool member_set_join_by_permit(struct member_set *holders);
void member_set_leave(struct member_set *holders);
void member_set_dismiss(struct member_set *holders, uint32_t member);
/* For an entry that is free, whose dead holders may have left their marks. */
void member_set_reset(struct member_set *holders);

/* The next holder that lives, from slot `*slot` on; or 0. */
uint32_t member_set_next(const struct member_set *holders, uint32_t *slot);

static inline uint32_t member_set_any(const struct member_set *holders)
{
	return member_set_next(holders, &(uint32_t){ 0 });
}

/* Before the slot's next member comes to life, lest it seem to hold what the last did. */
void member_set_forget_slot(uint32_t slot);

#endif
