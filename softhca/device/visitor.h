/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The agent's service to members that connect to us. */
#ifndef SOFTHCA_DEVICE_VISITOR_H
#define SOFTHCA_DEVICE_VISITOR_H

/* Listens on our socket in the fabric directory. Returns 0 or an errno. */
int visitors_open(void);
/* Once the agent has gone. */
void visitors_close(void);

#endif
