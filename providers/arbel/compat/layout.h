/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Which layout of the private ABI the loaded libibverbs has. The dynamic linker compares
 * only the ABI's number, and rdma-core has changed the layout without it.
 */
#ifndef ARBEL_COMPAT_LAYOUT_H
#define ARBEL_COMPAT_LAYOUT_H

/* A row of layouts.def. */
struct verbs_layout {
	int first, last;
	int number;
	const char *symbol;
};

/* NULL, with a message, if the library's release is one that we do not know. */
const struct verbs_layout *verbs_loaded_layout(void);

#endif
