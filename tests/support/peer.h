/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The other processes of a test. A child runs on from peer_fork() to the end of
 * the test function, waits there for its parent, and exits. An assertion that
 * fails in it fails the test, and it never outlives the test.
 */
#ifndef TESTS_SUPPORT_PEER_H
#define TESTS_SUPPORT_PEER_H

#include <stdbool.h>
#include <sys/types.h>

#include "tests/support/test.h"

struct peer {
	pid_t pid; /* 0 once reaped */
	int socket;
};

/* Returns twice: the child to the parent, and the parent to the child. */
struct peer *peer_fork(void);
/* The same, with the child on a host of our choice: see host.h. */
struct peer *peer_fork_on(unsigned int host);

bool in_child(void);

static inline bool in_parent(void)
{
	return !in_child();
}

/* Messages are small. Receiving fails the test if the peer ends or stays silent. */
void peer_send(struct peer *peer, const void *data, size_t size);
#define peer_receive(peer, data, size) peer_receive_at(HERE, peer, data, size)
void peer_receive_at(struct site site, struct peer *peer, void *data, size_t size);

/* Both sides call it, and each gets the other's value. */
#define peer_swap(peer, value) peer_swap_at(HERE, peer, value)
uint64_t peer_swap_at(struct site site, struct peer *peer, uint64_t value);

/* A barrier: returns when the peer has reached its own call. */
#define peer_sync(peer) ((void)peer_swap(peer, 0))

/* For the parent. Each returns once the signal has taken effect. A killed child has not failed. */
void peer_stop(struct peer *child);
void peer_continue(struct peer *child);
void peer_kill(struct peer *child);

/* Lets a child run to the end of the test, release its objects and exit. */
void peer_join(struct peer *child);

/* For the harness: joins every child, or in a child waits for the parent. False if any failed. */
bool peers_finish(void);

#endif
