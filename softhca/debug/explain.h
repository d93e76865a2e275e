/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Under --check, why a request completes in error. */
#ifndef SOFTHCA_DEBUG_EXPLAIN_H
#define SOFTHCA_DEBUG_EXPLAIN_H

#include "softhca/transport/requester.h"

/* For the oldest send WQE, under the requester lock, before the QP changes state. */
void explain_send(struct requester *requester, uint8_t syndrome);

/* For the held receive WQE of one of our QPs, under its responder lock. */
void explain_receive(const struct qp_context *shared);

/* "QP 0x48, wr_id 7", for the oldest send WQE. */
#define SUBJECT_SIZE 48
const char *explain_subject(struct requester *requester, char subject[SUBJECT_SIZE]);

#endif
