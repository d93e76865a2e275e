/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The connection manager's messages as management datagrams (IBA 12.6, 13.4 and annex A11). */
#ifndef SOFTHCA_CM_MAD_FORMAT_H
#define SOFTHCA_CM_MAD_FORMAT_H

#include "softhca/cm/protocol.h"

#define MAD_SIZE 256u

/* Offsets for a packet filter, which picks a message's process without decoding it. */
#define MAD_ATTRIBUTE_AT 16
#define MAD_FIRST_ID_AT 24 /* the receiver's in a SIDR_REP */
#define MAD_SECOND_ID_AT 28 /* the receiver's in any other answer */
#define MAD_SERVICE_LOW_AT 36 /* a request's port space and port */

#define FIRST_ATTRIBUTE 0x10 /* that of a REQ; the others follow enum cm_message_type */
#define MAD_ATTRIBUTE_OF(type) (FIRST_ATTRIBUTE - CM_REQ + (type))

void mad_encode(const struct cm_message *message, uint8_t mad[MAD_SIZE]);

/*
 * False unless it is one of those messages. Nothing in a request says whether its
 * private data begins with IP addresses, so it comes out as AF_IB, with no hosts.
 */
bool mad_decode(const uint8_t *mad, size_t size, struct cm_message *message);

/* Makes a decoded request one between IP addresses, if its private data can be read so. */
void mad_take_ip_header(struct cm_message *request);

#endif
