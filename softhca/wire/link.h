/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The agent's watch on the interface that --netdev names. Without one, these do nothing. */
#ifndef SOFTHCA_WIRE_LINK_H
#define SOFTHCA_WIRE_LINK_H

/* Before joining the fabric: brings the port up to date. Returns 0, or reports an errno. */
int link_open(void);
/* Once the member is alive. Returns 0 or an errno. */
int link_watch(void);
/* Touches nothing shared, so a forked child uses it too. */
void link_close(void);

#endif
