/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Memory windows. Each is an entry of the key table that repeats part of a region's,
 * so the data path treats it as a region without local rights. Those of type 2 are 2B:
 * tied to the QP that bound them, which may be destroyed first.
 */
#ifndef SOFTHCA_VERBS_MW_H
#define SOFTHCA_VERBS_MW_H

#include "softhca/base/hooks.h"
#include "softhca/memory/region.h"

/* Under the device lock. These return 0 or an errno. */
int mw_create(struct context *context, struct object *pd, bool is_type_2, struct mw **result);
int mw_destroy(struct object *object);

/* Under the device lock: whether any is still bound to the region. */
bool windows_remain_on(struct mr *mr);

/* Work requests of `qp`, under its requester lock. Nothing lands through the old key afterwards. */
enum window_change window_bind(const struct qp_context *qp, struct arbel_bind_seg bind);
enum window_change window_invalidate(const struct qp_context *qp, uint32_t key);

#endif
