/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The ring by which a member, the client, has another carry out requests on its own QPs. It lies
 * in a file of the client's, and carries the fragments of all the QPs between the two.
 *
 * The client fills slots in order. The owner claims them, carries them out, and gives each an
 * answer. Slots that nobody has claimed the client may claim itself, and so take back.
 * Neither end trusts what it reads here, and neither ever waits for a lock of the other's.
 */
#ifndef SOFTHCA_LAYOUT_REQUEST_RING_H
#define SOFTHCA_LAYOUT_REQUEST_RING_H

#include "softhca/layout/request.h"
#include "softhca/layout/segment.h"

/* Two for each member, and as many for those that have gone and are not yet forgotten. */
#define MAX_RING_ENDS (4 * FABRIC_MEMBERS)
#define RING_SLOTS 512u
#define RING_DATA_SIZE (UINT32_C(512) << 10)
#define RING_MAX_SPAN (RING_DATA_SIZE / 4)

/* Who at one end looks at the ring without being asked. */
enum watcher {
	WATCHER_NONE, /* the other end must send a message */
	WATCHER_WOKEN, /* it has sent one */
	WATCHER_POLL, /* a thread that polls a CQ; it may have stopped */
	WATCHER_AGENT,
};

enum ring_slot_flag {
	SLOT_TRANSPORT = 0x07,
	SLOT_MTU = 0x38,
	SLOT_SOLICITED = BIT(6),
	SLOT_INLINE = BIT(7), /* a whole message, whose bytes or result are in the slot */
};

/* A struct request, in one cache line. */
struct ring_slot {
	LINE_ALIGNED _Atomic uint8_t stamp; /* stored last */
	uint8_t opcode, incarnation;
	uint8_t flags; /* enum ring_slot_flag */
	uint32_t dest_qpn, source_qpn, xrc_target, psn, key;
	__be32 immediate;
	uint32_t source, length, offset;
	uint64_t address;
	union {
		char bytes[16];
		struct {
			uint64_t swap_add, compare;
		};
		struct {
			uint32_t span, data; /* an offset in the ring's data */
		};
	};
};

#define RING_STAMP 0x80
/* In a slot's stamp while many short requests are in flight: the owner may wait for a batch. */
#define SLOT_IN_STREAM 0x01

/* Marks the slot and the answer that have this index, counting freely, as this lap's. */
static inline uint8_t ring_stamp(uint32_t index)
{
	return index & RING_SLOTS ? 0 : RING_STAMP;
}

struct request_ring {
	LINE_ALIGNED _Atomic uint8_t slot_watcher;
	LINE_ALIGNED _Atomic uint8_t answer_watcher;
	LINE_ALIGNED _Atomic uint32_t claimed; /* the index of the first unclaimed slot */
	/* A stamp and a resp_status for each slot. Kept apart from them, 64 fit in a line. */
	LINE_ALIGNED _Atomic uint8_t answers[RING_SLOTS];
	struct ring_slot slots[RING_SLOTS];
	_Alignas(4096) char data[RING_DATA_SIZE];
};

/* The client's file has an area of this size for each of its peers. */
#define RING_AREA_SIZE ALIGN_UP(sizeof(struct request_ring), (size_t)64 << 10)

static_assert(sizeof(struct ring_slot) == CACHE_LINE, "a short request crosses in one line");
static_assert(RESP_LANDED <= RING_STAMP, "an answer has room for its stamp");

/* Whether that watcher finds a new entry by itself, within about a microsecond. */
static inline bool ring_is_watched(const _Atomic uint8_t *watcher)
{
	/* Relaxed: it is a hint, and the client's timer bounds what a stale one costs. */
	return atomic_load_explicit(watcher, memory_order_relaxed) >= WATCHER_POLL;
}

/* After a slot or an answer is stored. True if the caller is to wake the other end. */
static inline bool ring_must_wake(_Atomic uint8_t *watcher)
{
	uint8_t none = WATCHER_NONE;

	if (likely(ring_is_watched(watcher)))
		return false;
	/* Pairs with the fence in announce_sleep(): it sees the entry, or we see it asleep. */
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load(watcher) == none &&
	       atomic_compare_exchange_strong(watcher, &none, WATCHER_WOKEN);
}

#endif
