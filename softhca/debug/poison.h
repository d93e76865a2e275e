/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Under --check a receive buffer holds poison until its completion is polled, and
 * the message waits here. A checking process runs its own responder, so this is all
 * private. Whatever would show the poison to the device lands the message first.
 */
#ifndef SOFTHCA_DEBUG_POISON_H
#define SOFTHCA_DEBUG_POISON_H

#include "softhca/base/hooks.h"
#include "softhca/layout/segment.h"

#define POISON_BYTE 0xa5

/* Under the QP's responder lock. Puts poison at `address`, but for the first `spared` bytes. */
void poison_buffer(const struct qp_context *qp, uint64_t address, const void *data, uint32_t length,
		   uint32_t spared);
/* What the QP has held back so far belongs to this entry of its CQ. */
void poison_until(const struct qp_context *qp, uint32_t index);

/* The program has taken the CQ's entries before `consumer`. */
void poison_release_polled(uint32_t cq, uint32_t consumer);
void poison_release_range(uint64_t address, uint64_t length);
void poison_release_qp(const struct qp_context *qp);

/* Around a fork. The child has no completion to wait for. */
void poison_before_fork(void);
void poison_after_fork(bool in_child);

#endif
