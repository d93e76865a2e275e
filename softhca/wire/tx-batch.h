/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Gathers packets for one QP into as few datagrams and calls as it can. Payloads are
 * copied in, so that one which the program is changing still gets a true ICRC.
 */
#ifndef SOFTHCA_WIRE_TX_BATCH_H
#define SOFTHCA_WIRE_TX_BATCH_H

#include "softhca/roce/packet.h"

struct tx_batch;

/* Returns 0 or an errno. */
int tx_batches_create(void);
void tx_batches_destroy(void);

/* There are a few, so a thread holds one at a time, and not while it waits for a requester. */
struct tx_batch *tx_batch_open(const struct ip_info *ip_info);
/* Sends what is left. */
void tx_batch_close(struct tx_batch *batch);

/* Returns where the payload goes. The packet is forgotten unless tx_batch_commit() is next. */
uint8_t *tx_batch_begin(struct tx_batch *batch, const struct packet *packet);
void tx_batch_commit(struct tx_batch *batch);

/* Both, with the packet's own payload. */
void tx_batch_add(struct tx_batch *batch, const struct packet *packet);

#endif
