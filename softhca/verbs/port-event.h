/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What this process's objects go through when a port or a device changes, by a fault or
 * with its interface. Under the device lock.
 */
#ifndef SOFTHCA_VERBS_PORT_EVENT_H
#define SOFTHCA_VERBS_PORT_EVENT_H

#include "softhca/port/port.h"

void port_event_set_down(unsigned int device, bool down);

/* After the GID table may have changed from that of `old`. */
void port_event_compare_gids(unsigned int device, const struct port *old);

/* The open contexts never recover: their requests are flushed, and they can only be taken apart. */
void port_event_fail(unsigned int device);
/* The same, and the device is gone. */
void port_event_unplug(unsigned int device);

#endif
