/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The end of the oldest send WQE, good or bad. Under the requester lock. */
#ifndef SOFTHCA_DEVICE_OUTCOME_H
#define SOFTHCA_DEVICE_OUTCOME_H

#include "softhca/device/wqe.h"

enum progress outcome_succeed(struct requester *requester, const struct work *work);
enum progress outcome_fail(struct requester *requester, uint8_t syndrome);

/* Writes its CQE, or keeps the outcome until the CQ's lock can be had. */
enum progress outcome_report(struct requester *requester, struct outcome outcome);

/* For a fault that no CQE can report. */
void outcome_fail_qp(struct requester *requester);

static inline void outcome_retire(struct requester *requester)
{
	requester->completed++;
	requester->offset = requester->position = 0;
	requester->begun = false;
}

#endif
