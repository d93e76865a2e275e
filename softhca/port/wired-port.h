/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the interface that --netdev names makes of a port. */
#ifndef SOFTHCA_PORT_WIRED_PORT_H
#define SOFTHCA_PORT_WIRED_PORT_H

#include "softhca/port/netdev.h"
#include "softhca/port/port.h"

/* An address keeps its index for as long as it stays. */
void wired_port_update(struct port *port, const struct netdev *netdev);

#endif
