/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Faults of a whole device, as this process sees it. Under the device lock. */
#ifndef SOFTHCA_DEBUG_OUTAGE_H
#define SOFTHCA_DEBUG_OUTAGE_H

#include "softhca/base/fault-spec.h"

void outage_apply(const struct fault_rule *rule, unsigned int device);

#endif
