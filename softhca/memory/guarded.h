/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Copies within this process that fail, rather than raise a signal, where memory has gone. */
#ifndef SOFTHCA_MEMORY_GUARDED_H
#define SOFTHCA_MEMORY_GUARDED_H

#include <string.h>

#include "softhca/layout/request.h"

/* Keeps errno. */
bool guarded_copy(void *to, const void *from, size_t length);

/* Copies a fragment to or from the requester's own memory. */
static inline bool copy_for(const struct request *request, void *to, const void *from)
{
	if (request->guarded)
		return guarded_copy(to, from, request->span);
	memcpy(to, from, request->span);
	return true;
}

#endif
