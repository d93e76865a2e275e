/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Describes a command field by field, so that an input can fill it in plausibly and
 * then damage it. Pointers and network addresses are filled in after the damage.
 */
#ifndef TESTS_FUZZ_FORM_H
#define TESTS_FUZZ_FORM_H

#include "tests/fuzz/target.h"

/* What earlier commands have returned. Destroyed objects stay, to be named again. */
enum pool {
	NO_POOL,
	PDS,
	MRS,
	KEYS,
	MWS,
	AHS,
	CQS,
	QPS,
	QPNS,
	SRQS,
	XRCDS,
	EQS,
	SYNCS,
	DMS,
	FILES,
	CM_CHANNELS,
	CM_IDS,
	CM_GROUPS,
	POOL_COUNT,
};

enum role {
	END,
	NUMBER, /* `usual`, or else one below `bound` */
	BIG_ENDIAN_NUMBER,
	HANDLE, /* from pool `bound`: the one that is `usual` before the newest, or else any */
	BIG_ENDIAN_HANDLE,
	/* These are safe from damage. */
	RESPONSE,
	POINTER, /* into the arena, usually at offset `usual` */
	BIG_ENDIAN_POINTER,
	RANGE, /* start, length and iova */
	SGES, /* their address and number */
	OPTION, /* rdma_set_option()'s value */
	GID,
	SOCKADDR, /* usually of port `usual` */
	GROUP_SOCKADDR,
	OWN_FILE,
};

struct field {
	uint8_t role, size;
	uint16_t offset;
	uint32_t usual, bound;
};

struct yield {
	uint8_t pool;
	uint16_t offset; /* of a 32-bit word in the response */
};

enum way {
	BY_WRITE,
	BY_EXTENDED_WRITE,
	BY_IOCTL,
	BY_UCMA,
};

struct form {
	enum way way;
	uint32_t command;
	uint16_t request_size, response_size;
	struct field fields[16];
	struct yield yields[2];
	unsigned int milestone; /* that its success is, if not 0 */
};

/* Each is in the order of a program that works. */
extern const struct form uverbs_forms[], ucma_forms[];
extern const size_t uverbs_form_count, ucma_form_count;

enum {
	ANY_SUCCESS,
	QP_READY,
	CONNECTION_ACCEPTED,
};

/* Fields of `struct type`. */
#define FIELD(role, type, member, ...)                                                   \
	{                                                                                \
		role, sizeof(((struct type *)0)->member), offsetof(struct type, member), \
			__VA_ARGS__                                                      \
	}
#define NUM(type, member, usual, bound) FIELD(NUMBER, type, member, usual, bound)
#define THE(type, member, pool) FIELD(HANDLE, type, member, 0, pool)
#define ANSWER(type) FIELD(RESPONSE, type, response, 0, 0)

void forms_start(void);
/* Empties the pools and the arena. */
void forms_reset(void);
void pool_add(enum pool pool, uint32_t value);
void form_fill(const struct form *form, void *request, void *response);

#endif
