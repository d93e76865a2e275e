/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sending any WQE, from wherever it has got to. Under the requester lock. */
#ifndef SOFTHCA_TRANSPORT_TRANSMIT_H
#define SOFTHCA_TRANSPORT_TRANSMIT_H

#include "softhca/transport/wqe.h"

/* Offers the next fragment of the oldest WQE, and ends the WQE if that was its last. */
enum progress transmit(struct requester *requester, struct requester_run *run);

/* The same, for one that binds or invalidates a window. */
enum progress transmit_nothing(struct requester *requester, const struct send_wqe *wqe);

#endif
