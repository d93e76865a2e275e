/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory windows of either type, bound by whichever verb the type takes. */
#ifndef TESTS_SUPPORT_WINDOW_H
#define TESTS_SUPPORT_WINDOW_H

#include "tests/support/harness.h"

#define BINDABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)

extern const struct window_type {
	const char *name;
	enum ibv_mw_type type;
} window_types[2];

destructor destroy_mw;

#define make_window(pd, type) own_with(ibv_alloc_mw(pd, type), destroy_mw)

#define VIEW(mr, address, length, access) \
	((struct ibv_mw_bind_info){ mr, (uintptr_t)(address), length, access })

/* Signalled. Returns the verb's result; if that is 0, mw->rkey is the new key. */
int post_bind(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info view);

/* Each waits for success. */
void bind_window(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info view);
void unbind_window(struct endpoint *ep, struct ibv_mw *mw);

#endif
