/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The requests of one connection. What each is, and every byte of it, follows from
 * its number, so the other end can tell what it should have.
 */
#ifndef TESTS_RANDOM_CHAOS_STREAM_H
#define TESTS_RANDOM_CHAOS_STREAM_H

#include "tests/random/chaos/inbox.h"

#define WINDOW 8

struct stream {
	const struct connection *connection;
	struct side *own, *other;
	struct ibv_qp *qp;
	struct area area;
	uint64_t posted, completed;
	uint64_t added; /* our atomics that have completed */
	uint64_t added_by_other; /* among the requests that are checked */
};

/* The caller has set the members before `area`. */
void stream_open(struct stream *stream);

/* Whether the other end has checked what the next request would overwrite. */
bool stream_has_credit(const struct stream *stream);
void stream_post(struct stream *stream);

/* Checks what the oldest request, which has succeeded, brought back. */
void stream_succeeded(struct stream *stream);

/* Checks a message, and the writes and atomics that came before it. */
void stream_received(struct stream *stream, const struct ibv_wc *wc, const uint8_t *message);

/* Once nothing more can land: how many of the other end's requests have taken effect. */
uint64_t stream_count_arrivals(struct stream *stream);

#endif
