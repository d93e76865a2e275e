/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Locks and stores in any member's segment and memory. In another's they go by permit
 * (fabric/permit.h), and give false once that is revoked. In our own they cannot fail.
 *
 * A store that would do no harm however late it came, such as a mark of deferred work,
 * needs none of this.
 */
#ifndef SOFTHCA_FABRIC_PEER_ACCESS_H
#define SOFTHCA_FABRIC_PEER_ACCESS_H

#include "softhca/fabric/peer.h"

#define BY_PEER(peer, operation, ...)                                 \
	(unlikely((peer) == &self) ? plain_##operation(__VA_ARGS__) : \
				     (bool)likely(permit_##operation(__VA_ARGS__)))

#define peer_store(peer, ...) BY_PEER(peer, store, __VA_ARGS__)
#define peer_load(peer, ...) BY_PEER(peer, load, __VA_ARGS__)
#define peer_fetch_add(peer, ...) BY_PEER(peer, fetch_add, __VA_ARGS__)
#define peer_compare_swap(peer, ...) BY_PEER(peer, compare_swap, __VA_ARGS__)

static ALWAYS_INLINE bool peer_copy(const struct peer *peer, void *to, const void *from,
				    size_t length)
{
	if (peer != &self)
		return permit_copy(to, from, length);
	memmove(to, from, length);
	return true;
}

static inline bool peer_change_bits(const struct peer *peer, _Atomic uint32_t *word, uint32_t clear,
				    uint32_t set)
{
	for (uint32_t seen = atomic_load(word), old;
	     peer_compare_swap(peer, word, seen, (seen & ~clear) | set, &old); seen = old)
		if (old == seen)
			return true;
	return false;
}

/* Before the first lock of a request. */
static ALWAYS_INLINE void peer_enter(const struct peer *peer)
{
	if (peer != &self)
		permit_renew();
}

static ALWAYS_INLINE bool peer_try_lock(const struct peer *peer, struct lock *lock)
{
	return lock_try(lock, peer == &self ? member_self : held_permit.id);
}

COLD enum lock_result peer_contend(struct peer *peer, struct lock *lock, uint64_t timeout);

static ALWAYS_INLINE enum lock_result peer_lock(struct peer *peer, struct lock *lock,
						uint64_t timeout)
{
	return likely(peer_try_lock(peer, lock)) ? LOCK_TAKEN : peer_contend(peer, lock, timeout);
}

static ALWAYS_INLINE bool peer_unlock(const struct peer *peer, struct lock *lock)
{
	return peer_store(peer, LOCK_RELEASE(lock));
}

#endif
