/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The parts of the sync-event target. */
#ifndef TESTS_FUZZ_SYNC_H
#define TESTS_FUZZ_SYNC_H

#include "tests/fuzz/target.h"

enum {
	BLOB_TAKEN,
	ADDRESS_TAKEN,
	MESSAGE_DAMAGED,
	WAIT_ANSWERED,
	REQUEST_ACCEPTED,
	REPLY_TAKEN,
};

/* A link over our own QPs, whose messages are damaged as they arrive. */
void messages_start(void);
void messages_run(void);

/* The private data of rdma_cm, in each direction, on loopback. */
void handshake_start(void);
void handshake_request(void);
void handshake_reply(void);

#endif
