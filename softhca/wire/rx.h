/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Who reads the socket. Waking the agent costs more than a packet does, so a program that
 * keeps polling an empty CQ is left to busy-poll: its polls read the socket, and the agent only
 * looks in each millisecond. If its polls leave packets waiting, as when it spins on its
 * memory, the agent takes the socket back, and waits longer each time before handing it over.
 */
#ifndef SOFTHCA_WIRE_RX_H
#define SOFTHCA_WIRE_RX_H

#include "softhca/queue/cq.h"

/* Returns 0 or an errno. */
int rx_open(void);
void rx_close(void);

/* These are doorbells, and wait for no lock. */

/* A poll has found this CQ empty. */
void rx_poll(const struct cq *cq);
/* The program is busy sending, and so has not gone away. */
void rx_note_activity(uint64_t now);
/* It has asked for an event, and may be about to sleep. */
void rx_end_busy_poll(void);

#endif
