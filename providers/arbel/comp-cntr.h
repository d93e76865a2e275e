/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion counters: each is two sync events, which the device adds to. */
#ifndef ARBEL_COMP_CNTR_H
#define ARBEL_COMP_CNTR_H

#include "providers/arbel/compat/private-abi.h"

/* Empty if libibverbs has no completion counters. */
extern const struct verbs_context_ops arbel_comp_cntr_ops;

#endif
