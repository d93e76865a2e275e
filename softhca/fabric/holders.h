/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Who has a GID, or keeps an XRC domain or target in being; those change under their locks. */
#ifndef SOFTHCA_FABRIC_HOLDERS_H
#define SOFTHCA_FABRIC_HOLDERS_H

#include "softhca/layout/fabric.h"

void holders_join(struct holders *holders);
/* Under a lock that is held by permit, as is holders_reset(). False if that is revoked. */
bool holders_join_by_permit(struct holders *holders);
void holders_leave(struct holders *holders);
void holders_dismiss(struct holders *holders, uint32_t member);
/* For an entry that is free, whose dead holders may have left their marks. */
void holders_reset(struct holders *holders);

/* The next holder that lives, from slot `*slot` on; or 0. */
uint32_t holders_next(const struct holders *holders, uint32_t *slot);

static inline uint32_t holders_any(const struct holders *holders)
{
	return holders_next(holders, &(uint32_t){ 0 });
}

/* Before a new tenant of the slot comes to life, lest it seem to hold what the last did. */
void holders_forget_slot(uint32_t slot);

#endif
