/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Gathers packets for one QP into as few datagrams and calls as it can. Payloads are
 * copied in, so that one which the program is changing still gets a true ICRC.
 */
#ifndef SOFTHCA_WIRE_OUTBOX_H
#define SOFTHCA_WIRE_OUTBOX_H

#include "softhca/roce/packet.h"

struct outbox;

/* Returns 0 or an errno. */
int outboxes_create(void);
void outboxes_destroy(void);

/* There are a few, so a thread holds one at a time, and not while it waits for a requester. */
struct outbox *outbox_open(const struct envelope *envelope);
/* Sends what is left. */
void outbox_close(struct outbox *outbox);

/* Returns where the payload goes. The packet is forgotten unless outbox_commit() is next. */
uint8_t *outbox_begin(struct outbox *outbox, const struct packet *packet);
void outbox_commit(struct outbox *outbox);

/* Both, with the packet's own payload. */
void outbox_add(struct outbox *outbox, const struct packet *packet);

#endif
