/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Registered memory, and the receives of a QP or an SRQ that are kept posted into some. */
#ifndef TESTS_CHAOS_INBOX_H
#define TESTS_CHAOS_INBOX_H

#include "tests/chaos/board.h"

/* Fewer than a sender has in flight, so that there are RNRs. */
#define RECEIVES 6
#define RECEIVE_ID (UINT64_C(1) << 63)

struct area {
	void *block;
	uint8_t *bytes; /* zeroed */
	size_t size;
	struct ibv_mr *mr; /* NULL once revoked */
};

struct inbox {
	struct area area;
	struct ibv_srq *srq; /* or else */
	struct ibv_qp *qp;
	uint32_t posted; /* a mask of slots */
};

/* A verb may say EBUSY while a stopped peer is inside the object, but not for ever. */
#define insist(call) wait_until(went_through(call))
bool went_through(int result);

void area_open(struct area *area, struct ibv_pd *pd, size_t size);

/* Deregisters it, and blanks it. */
void area_revoke(struct area *area);

/* Checks that nothing has landed since it was revoked. An area that is not open is left alone. */
void area_close(struct area *area);

void inbox_open(struct inbox *inbox, struct ibv_pd *pd, size_t longest);
void inbox_offer(struct inbox *inbox, uint64_t slot);

/* Returns the buffer of the receive that has completed, which must have been posted. */
const uint8_t *inbox_take(struct inbox *inbox, uint64_t slot);

#endif
