/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A process's handle on an XRC target: a QP without queues, which borrows the target's
 * attributes for the length of a command, and raises its events. Under the device lock.
 */
#ifndef SOFTHCA_VERBS_XRC_HANDLE_H
#define SOFTHCA_VERBS_XRC_HANDLE_H

#include "softhca/verbs/qp.h"

/* These return 0 or an errno. A `number` of 0 makes a new target. */
int xrc_handle_attach(struct qp *qp, uint32_t number);
/* The target goes with its last handle; nothing lands through it after that. */
int xrc_handle_detach(struct qp *qp);

/* Within lock_and_change() on the target: copy it into the handle, a struct qp, and back. */
int xrc_handle_load(void *handle);
int xrc_handle_store(struct qp *qp);

void xrc_handle_serve(struct qp *qp);

/* Once the agent has gone. */
void xrc_handles_forget(void);

#endif
