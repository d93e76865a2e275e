/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The connection manager's messages as management datagrams (IBA 12.6, 13.4 and annex A11). */
#ifndef SOFTHCA_CM_MAD_FORMAT_H
#define SOFTHCA_CM_MAD_FORMAT_H

#include "softhca/cm/protocol.h"

#define MAD_SIZE 256u

void mad_encode(const struct cm_message *message, uint8_t mad[MAD_SIZE]);

/*
 * False unless it is one of those messages. Nothing in a request says whether its
 * private data begins with IP addresses, so it comes out as AF_IB, with no hosts.
 */
bool mad_decode(const uint8_t *mad, size_t size, struct cm_message *message);

/* Makes a decoded request one between IP addresses, if its private data can be read so. */
void mad_take_ip_header(struct cm_message *request);

#endif
