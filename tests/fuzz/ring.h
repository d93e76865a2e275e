/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the two halves of the `ring` target share. */
#ifndef TESTS_FUZZ_RING_H
#define TESTS_FUZZ_RING_H

#include "softhca/layout/message.h"
#include "softhca/layout/request-ring.h"
#include "tests/fuzz/loop.h"
#include "tests/fuzz/target.h"

#define MAX_STEPS 48
#define FORBIDDEN 0x5a

enum {
	SLOT_DONE,
	SLOT_REFUSED,
	SLOT_NOT_READY,
	RECEIVED,
	LONG_RECEIVED,
	SENT,
	FETCHED,
	FAILED,
	PIPELINED,
};

/* What a connection needs of its other end. */
struct end {
	uint32_t qpn, rkey;
	uint64_t address;
};

#define PARTNER_BYTES (RING_DATA_SIZE + RING_MAX_SPAN)

/* Connects a QP, from any state, to the hostile partner's. Both directions start at `psn`. */
struct end connect_to_partner(struct ibv_qp *qp, uint32_t psn, uint8_t rnr_retry);
/* Has the partner send us that message, soon. */
void partner_says(enum message_type type);

/* Sleeps briefly, unless this is the first turn. Aborts if there have been too many. */
void keep_waiting(unsigned int *turns);
enum ibv_qp_state state_of(struct ibv_qp *qp, uint32_t *rq_psn);

/* The device is the owner, and the input its client. */
void owner_start(struct ibv_pd *pd, struct request_ring *partners, struct ibv_qp *bystanders);
void owner_run(void);

/* The other way round. */
void client_start(struct ibv_pd *pd, struct request_ring *ours);
void client_run(void);

/* The QP of the process that behaves, which a hostile slot may name as its source. */
extern struct end bystander_end;

#endif
