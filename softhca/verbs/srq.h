/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making and destroying shared receive queues. */
#ifndef SOFTHCA_VERBS_SRQ_H
#define SOFTHCA_VERBS_SRQ_H

#include "softhca/queue/srq.h"

/* Under the device lock. These return 0 or an errno. */
int srq_create(struct context *context, struct object *pd, uint32_t wrs, uint32_t sges,
	       const struct ring *given, struct srq **result);
int srq_destroy(struct object *object);

#endif
