/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* arbeldv_alloc_buf() and ibv_alloc_buf(): memory that peers map from the start, in any program. */
#ifndef ARBEL_ALLOC_BUF_H
#define ARBEL_ALLOC_BUF_H

#include "providers/arbel/compat/private-abi.h"

/* Empty if libibverbs has no ibv_alloc_buf(). */
extern const struct verbs_context_ops arbel_buf_ops;

#endif
