/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What processes say to each other. Records are made of 64-bit words, which travel big-endian. */
#ifndef LIBRDMACM_EXT_LINK_PROTOCOL_H
#define LIBRDMACM_EXT_LINK_PROTOCOL_H

#include <assert.h>
#include <stdbool.h>

#include "librdmacm-ext/link/address.h"

#define WIRE_VERSION 1

/* Memory as a device names it. */
struct place {
	uint64_t address, key;
};

/* Where one end of a link takes messages. */
struct return_address {
	struct place mailbox;
	uint64_t link; /* for immediates, since links may share a QP */
};

/* The private data of a connection request. */
struct petition {
	uint64_t version;
	uint64_t token; /* a blob's is random; a name's is its hash */
	struct return_address from;
};

enum grant_flags {
	GRANT_READ_ONLY = 1 << 0,
	GRANT_ARMED = 1 << 1, /* an add needs no notice */
	GRANT_BIG_ENDIAN = 1 << 2, /* the owner's memory is */
};

/* The owner's answer. A refusal has only the status. */
struct grant {
	uint64_t status; /* from wire_status() */
	uint64_t token;
	uint64_t flags; /* enum grant_flags */
	struct return_address from;
	struct place counter, tickets, window;
	uint64_t window_size;
};

/* The private data of an acceptance. */
struct acceptance {
	struct grant grant;
	char name[RDMA_SYNC_NAME_MAX + 1];
};

enum message_type {
	MESSAGE_HELLO = 1, /* from; on a program's QP, in place of a petition */
	MESSAGE_WAIT, /* wait */
	MESSAGE_CANCEL, /* wait */
	MESSAGE_WOKEN, /* wait, status, value */
	MESSAGE_SET, /* set, value */
	MESSAGE_CLOSE, /* status; the last that either end sends */
	MESSAGE_CLOSE_AT, /* likewise, with the counter's last value */
};

struct message {
	uint64_t sequence; /* from 1 */
	uint64_t type;
	uint64_t status; /* from wire_status() */
	uint64_t value;
	union {
		struct return_address from;
		struct {
			uint64_t ticket, how, operand, mask;
		} wait;
		struct {
			uint64_t ticket, previous;
		} set;
	};
};

static_assert(sizeof(struct petition) <= 56, "a request has 56 bytes of private data");
static_assert(sizeof(struct acceptance) <= 196, "a reply has 196 bytes of private data");
static_assert(sizeof(struct message) == 64, "a message is eight words");

/* An immediate is RDMA_SYNC_IMM_PREFIX, one of these, and the receiver's link. */
enum signal {
	SIGNAL_NOTICE, /* the counter has changed */
	SIGNAL_MESSAGE, /* the next one is in the inbox */
	SIGNAL_CREDIT, /* another half of the inbox is free */
};

#define IMMEDIATE_PREFIX 0xff000000u
#define IMMEDIATE_SIGNAL 0x00c00000u
#define IMMEDIATE_LINK 0x003fffffu

struct blob {
	uint64_t token;
	bool on_qp;
	union address listener; /* unless on_qp */
	struct place mailbox; /* if on_qp: it begins with the grant */
};

/* Converts a record to or from the wire's byte order. Neither need be aligned. */
void wire_copy(void *to, const void *from, size_t size);
/* The values of errno differ between architectures. */
uint64_t wire_status(int error);
int wire_error(uint64_t status);
uint64_t wire_hash(const void *data, size_t size);

void blob_encode(const struct blob *blob, uint8_t bytes[RDMA_SYNC_BLOB_SIZE]);
int blob_decode(struct blob *blob, const void *bytes, size_t size);

#endif
