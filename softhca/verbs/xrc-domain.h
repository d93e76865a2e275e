/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* XRC domains. Processes that open the same file get the same serial. Under the device lock. */
#ifndef SOFTHCA_VERBS_XRC_DOMAIN_H
#define SOFTHCA_VERBS_XRC_DOMAIN_H

#include "softhca/base/object.h"
#include "softhca/layout/fabric.h"

struct xrcd {
	struct object object;
	uint32_t serial;
	struct xrc_domain *shared; /* NULL without a file */
	int fd; /* keeps the inode's number from being reused, or -1 */
};

/* These return 0 or an errno. `fd` may be -1, for a domain that nobody else can open. */
int xrcd_open(struct context *context, int fd, int open_flags, struct xrcd **result);
int xrcd_close(struct object *object);

/* Once the agent has gone: closes the descriptors of those that remain. */
void xrcds_close(void);

#endif
