/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Registered memory, and the receives of a QP or an SRQ that are kept posted into some. */
#ifndef TESTS_RANDOM_CHAOS_INBOX_H
#define TESTS_RANDOM_CHAOS_INBOX_H

#include "tests/random/chaos/connections.h"

/* Fewer than a sender has in flight, so that there are RNRs. */
#define RECEIVES 6
#define RECEIVE_ID (UINT64_C(1) << 63)

struct area {
	void *block;
	uint8_t *bytes; /* zeroed */
	size_t size;
	struct ibv_mr *mr; /* NULL once revoked */
	struct ibv_mr *successor; /* over the same bytes, with a key that nobody is told */
};

struct inbox {
	struct area area;
	struct ibv_srq *srq; /* or else */
	struct ibv_qp *qp;
	uint32_t posted; /* a mask of slots */
};

void area_open(struct area *area, struct ibv_pd *pd, size_t size);

/* Deregisters it, and blanks it. */
void area_revoke(struct area *area);

/* Registers a revoked area again, as a program would that uses the memory for something else. */
void area_reuse(struct area *area, struct ibv_pd *pd);

/* Checks that nothing has landed since it was revoked. An area that is not open is left alone. */
void area_close(struct area *area);

void inbox_open(struct inbox *inbox, struct ibv_pd *pd, size_t longest);
void inbox_offer(struct inbox *inbox, uint64_t slot);

/* Returns the buffer of the receive that has completed, which must have been posted. */
const uint8_t *inbox_take(struct inbox *inbox, uint64_t slot);

#endif
