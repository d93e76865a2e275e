/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The agent's service to members that connect to us. */
#ifndef SOFTHCA_DEVICE_VISITOR_H
#define SOFTHCA_DEVICE_VISITOR_H

#include <stdint.h>

/* Listens on our socket in the fabric directory. Returns 0 or an errno. */
int visitors_open(void);
/* Once the agent has gone. */
void visitors_close(void);

/*
 * Under the device lock, which it may drop. Has peers unmap a shared file, and waits a little for
 * them: until they have, the program could not seal the file, nor would its memory be freed.
 */
void visitors_recall_file(uint32_t serial);

#endif
