/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The QP state machine. */
#ifndef SOFTHCA_VERBS_QP_MODIFY_H
#define SOFTHCA_VERBS_QP_MODIFY_H

#include "softhca/verbs/qp.h"

/* Under the device lock, which it drops while a new peer answers. Returns 0 or an errno. */
int qp_modify(struct qp *qp, const struct ib_uverbs_modify_qp *change);

#endif
