/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Who reads the socket. Waking the agent costs more than a packet does, so a program that
 * keeps polling an empty CQ gets a lease: its polls read the socket, and the agent only
 * looks in each millisecond. A program that leaves packets waiting, as one that spins on
 * its memory does, gets the next lease later and later.
 */
#ifndef SOFTHCA_WIRE_INTAKE_H
#define SOFTHCA_WIRE_INTAKE_H

#include "softhca/queue/cq.h"

/* Returns 0 or an errno. */
int intake_open(void);
void intake_close(void);

/* These are doorbells, and wait for no lock. */

/* A poll has found this CQ empty. */
void intake_poll(const struct cq *cq);
/* The program is busy sending, and so has not gone away. */
void intake_note_activity(uint64_t now);
/* It has asked for an event, and may be about to sleep. */
void intake_end_lease(void);

#endif
