/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The misuses that commands and the process's exit can show. Under the device lock. */
#ifndef SOFTHCA_DEBUG_MISUSE_H
#define SOFTHCA_DEBUG_MISUSE_H

#include "softhca/verbs/qp.h"

/* Adds a new QP's queues to the load of its CQs or, with -1, takes them off. */
void misuse_weigh_queues(const struct qp *qp, int sign);
void misuse_weigh_cq(struct cq *cq);

/* Before an object is destroyed. */
void misuse_inspect(const struct object *object);

/* Before a context is closed; NULL stands for all of them. */
void misuse_count_leaks(const struct context *context, const char *when);

#endif
