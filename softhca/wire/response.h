/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an RC sender makes of acknowledgements and responses. Under the device lock. */
#ifndef SOFTHCA_WIRE_RESPONSE_H
#define SOFTHCA_WIRE_RESPONSE_H

#include "softhca/roce/packet.h"

struct wire_qp;

/* False if it answers nothing that we have sent. */
bool response_take(struct wire_qp *wire_qp, const struct packet *packet);

#endif
