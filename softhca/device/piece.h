/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The requester's own memory, some of which may be on demand. These return a syndrome. */
#ifndef SOFTHCA_DEVICE_PIECE_H
#define SOFTHCA_DEVICE_PIECE_H

#include "softhca/device/wqe.h"

/* Sees to it that the first `span` bytes of an on-demand piece are present. */
uint8_t piece_page_in(struct requester *requester, const struct piece *piece, uint32_t span,
		      uint8_t operation_flags, const struct turn *turn);

/*
 * Copies part of the message to `data` if it is outbound, and otherwise from there.
 * With no `data`, it only sees to it that the pages are present.
 */
uint8_t piece_copy(struct requester *requester, const struct work *work, uint32_t offset,
		   uint32_t length, void *data, const struct turn *turn);

#endif
