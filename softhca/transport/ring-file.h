/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The sparse file in which this process has a request ring for each peer that has needed one. */
#ifndef SOFTHCA_TRANSPORT_RING_FILE_H
#define SOFTHCA_TRANSPORT_RING_FILE_H

#include "softhca/fabric/peer.h"

/* Returns 0 or an errno. */
int ring_file_open(void);
/* Before the peers are closed. */
void ring_file_close(void);

/* Maps an empty ring and sends it to the peer, which wakes its agent. NULL if either fails. */
struct request_ring *ring_file_lend(const struct peer *peer, uint32_t *area);
/* Sends it again. */
bool ring_file_send(const struct peer *peer, uint32_t area);
void ring_file_take_back(struct request_ring *ring, uint32_t area);

#endif
