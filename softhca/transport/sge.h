/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The requester's own memory, some of which may be guarded. These return a syndrome. */
#ifndef SOFTHCA_TRANSPORT_SGE_H
#define SOFTHCA_TRANSPORT_SGE_H

#include "softhca/transport/wqe.h"

/*
 * Sees to it that the first `span` bytes of a guarded SGE are present. If they are, the
 * program cannot change them until the access is ended.
 */
uint8_t sge_begin_access(struct requester *requester, const struct sge *sge, uint32_t span,
			 uint8_t operation_flags, const struct requester_run *run);
void sge_end_access(void);

/*
 * Copies part of the message to `data` if it is outbound, and otherwise from there.
 * With no `data`, it only sees to it that the pages are present.
 */
uint8_t sge_copy(struct requester *requester, const struct send_wqe *wqe, uint32_t offset,
		 uint32_t length, void *data, const struct requester_run *run);

#endif
