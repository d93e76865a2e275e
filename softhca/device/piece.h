/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The requester's own memory, some of which may be on demand. These return a syndrome. */
#ifndef SOFTHCA_DEVICE_PIECE_H
#define SOFTHCA_DEVICE_PIECE_H

#include "softhca/device/wqe.h"

/* Sees to it that the first `span` bytes of an on-demand piece are present. */
uint8_t piece_page_in(struct requester *requester, const struct piece *piece, uint32_t span,
		      uint8_t operation_flags, const struct turn *turn);

/* Copies all the pieces of an outbound message. */
uint8_t piece_gather(struct requester *requester, const struct work *work, char *to,
		     const struct turn *turn);

#endif
