/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The requester's own memory, some of which may be guarded. These return a syndrome. */
#ifndef SOFTHCA_TRANSPORT_PIECE_H
#define SOFTHCA_TRANSPORT_PIECE_H

#include "softhca/transport/wqe.h"

/*
 * Sees to it that the first `span` bytes of a guarded piece are present. If they are, the
 * program cannot change them until the access is ended.
 */
uint8_t piece_begin_access(struct requester *requester, const struct piece *piece, uint32_t span,
			   uint8_t operation_flags, const struct turn *turn);
void piece_end_access(void);

/*
 * Copies part of the message to `data` if it is outbound, and otherwise from there.
 * With no `data`, it only sees to it that the pages are present.
 */
uint8_t piece_copy(struct requester *requester, const struct work *work, uint32_t offset,
		   uint32_t length, void *data, const struct turn *turn);

#endif
