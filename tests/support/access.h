/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every way in which a request can touch the server's memory, and one set of steps for them all. */
#ifndef TESTS_SUPPORT_ACCESS_H
#define TESTS_SUPPORT_ACCESS_H

#include <infiniband/arbeldv.h>

#include "tests/support/client.h"

extern const struct access {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum arbeldv_fault_access kind;
	bool by_server; /* which end posts the request */
	bool srq;
} accesses[18];

struct attempt {
	const struct access *access;
	struct client *client;
	uint8_t *data; /* where the test sees the bytes */
	uint64_t address; /* where the key does */
	uint32_t key, length;
	uint32_t seed;
};

/* Starts a client that suits the access. */
struct attempt *attempt_open(const struct access *access);

/* The length is cut down to what the access can move. An atomic needs aligned data. */
void attempt_aim(struct attempt *attempt, uint32_t key, void *data, uint32_t length);

/* A new pattern at the source, and blanks at the destination. */
void attempt_fill(struct attempt *attempt);
/* The same, but it leaves the server's pages untouched if they are the destination. */
void attempt_fill_source(struct attempt *attempt);
void attempt_post(struct attempt *attempt);
void attempt_complete(struct attempt *attempt);
void attempt_verify(const struct attempt *attempt);
/* Fills, posts, completes and verifies. */
void attempt_succeed(struct attempt *attempt);

/* After posting: nothing has completed that depends on the server's memory. */
void attempt_expect_waiting(struct attempt *attempt);
/* After posting: each end gets the error for a bad key of the server's. Then reconnects. */
void attempt_expect_refused(struct attempt *attempt);

uint8_t *attempt_destination(const struct attempt *attempt);
bool writes_to_server(const struct access *access);
bool uses_remote_key(const struct access *access);

#endif
