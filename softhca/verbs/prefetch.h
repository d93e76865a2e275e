/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ibv_advise_mr(). Under the device lock. */
#ifndef SOFTHCA_VERBS_PREFETCH_H
#define SOFTHCA_VERBS_PREFETCH_H

#include <rdma/arbel-abi.h>

#include "softhca/base/object.h"

/* Without the flush flag the agent does the work, as far as it can. Returns 0 or an errno. */
int prefetch_advise(const struct object *pd, const struct arbel_advise_mr *advice);

/* Once the agent has gone. */
void prefetches_forget(void);

#endif
