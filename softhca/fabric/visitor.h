/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A member that sends to our QPs, or arbelctl, and what it asks of us. Under the device lock. */
#ifndef SOFTHCA_FABRIC_VISITOR_H
#define SOFTHCA_FABRIC_VISITOR_H

#include <sys/queue.h>

#include "softhca/layout/message.h"
#include "softhca/layout/segment.h"

struct visitor {
	int socket;
	char *bounce;
	uint32_t lent_files[MAX_SHARED_FILES]; /* their serials */
	LIST_ENTRY(visitor) link;
};

static inline bool visitor_has_file(const struct visitor *visitor, uint32_t serial)
{
	return visitor->lent_files[serial % MAX_SHARED_FILES] == serial;
}

/* The socket stays the caller's. */
struct visitor *visitor_create(int socket);
void visitor_destroy(struct visitor *visitor);

/* Returns 0, or an errno if the connection is of no more use. */
int visitor_welcome(struct visitor *visitor);

/*
 * Has peers unmap a shared file, and drops the lock to wait a little for them: until they have,
 * the program could not seal the file, nor would its memory be freed.
 */
void visitors_recall_file(uint32_t serial);

#endif
