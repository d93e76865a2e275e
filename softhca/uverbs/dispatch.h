/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* From the bytes of a write() or an ioctl() to a command. These return 0 or an errno. */
#ifndef SOFTHCA_UVERBS_DISPATCH_H
#define SOFTHCA_UVERBS_DISPATCH_H

#include <rdma/rdma_user_ioctl_cmds.h>

#include "softhca/base/object.h"

int dispatch_write(struct context *context, const void *buffer, size_t size);
int dispatch_ioctl(struct context *context, const struct ib_uverbs_ioctl_hdr *header);

#endif
