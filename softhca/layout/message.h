/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What members say on their sockets. The owner of the QPs answers a client, and each end of a
 * connection may be both.
 */
#ifndef SOFTHCA_LAYOUT_MESSAGE_H
#define SOFTHCA_LAYOUT_MESSAGE_H

#include "softhca/layout/fault-rule.h"
#include "softhca/layout/request.h"

/* A forwarded fragment's bytes lie in an area of the client's bounce file. Its slots are its
 * credits. */
#define BOUNCE_SLOTS 8
#define BOUNCE_SLOT_SIZE (UINT32_C(256) << 10)
#define BOUNCE_SIZE ((size_t)BOUNCE_SLOTS * BOUNCE_SLOT_SIZE)

enum message_type {
	/* From the owner */
	MESSAGE_HELLO_REPLY, /* with its segment and, if `value` says 2, its adoption file */
	MESSAGE_ANSWER, /* `value`, for the slot `index` */
	MESSAGE_INTERRUPT, /* with the descriptor of EQ `index`, whose serial is `value` */
	MESSAGE_FILE, /* the shared file whose serial is `value`, with its descriptor if it has one
		       */
	MESSAGE_RECALL_FILE, /* unmap it, and answer with MESSAGE_FILE_UNMAPPED */
	MESSAGE_MEMORY, /* with its adoption file, of which chunk `value` was wanted */
	/* From the client */
	MESSAGE_HELLO, /* from the member `value`, before anything else; answer with
			* MESSAGE_HELLO_REPLY
			*/
	MESSAGE_WANT_MEMORY, /* answer with MESSAGE_MEMORY */
	MESSAGE_REQUEST, /* using the slot `index`; the first comes with the bounce file and `area`
			  */
	MESSAGE_DEFERRED, /* look at the segment's bits of deferred work */
	MESSAGE_ALERT, /* look at every object */
	MESSAGE_FAULT, /* from arbelctl: put `fault` in force, and answer with an errno */
	MESSAGE_WANT_INTERRUPT, /* the same, and answer with MESSAGE_INTERRUPT */
	MESSAGE_WANT_FILE, /* answer with MESSAGE_FILE */
	MESSAGE_FILE_UNMAPPED,
	MESSAGE_CM_SOCKET, /* with a socket for the connection manager of the member `value` */
	MESSAGE_RELAY, /* with a socket on which it will relay packets from the wire */
};

struct message {
	uint32_t type;
	uint32_t index;
	uint32_t value;
	uint32_t area;
	union {
		struct request request;
		struct fault_rule fault;
	};
};

#endif
