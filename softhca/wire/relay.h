/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Packets that came to the wrong member, on their way to the right one. Under the device lock. */
#ifndef SOFTHCA_WIRE_RELAY_H
#define SOFTHCA_WIRE_RELAY_H

/* wire.h has wire_relay(). */

/* Keeps a duplicate of the socket on which another member will relay to us. */
void relay_adopt(int fd);

void relays_close(void);

#endif
