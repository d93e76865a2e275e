/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The two ways to post to a send queue. */
#ifndef ARBEL_SEND_H
#define ARBEL_SEND_H

#include "providers/arbel/qp.h"

int arbel_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
/* Fills in the functions behind ibv_wr_*(). */
void arbel_set_wr_ops(struct ibv_qp_ex *qp);

/* The likely reason why such a request was refused. */
const char *arbel_why_not_sent(const struct arbel_qp *qp, int error, uint32_t opcode,
			       uint32_t flags, uint32_t sges);

#endif
