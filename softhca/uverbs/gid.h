/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ioctl that queries a GID. libibverbs prefers it to sysfs, which chroot() may hide. */
#ifndef SOFTHCA_UVERBS_GID_H
#define SOFTHCA_UVERBS_GID_H

#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>

bool gid_is_queried_by(const struct ib_uverbs_ioctl_hdr *header);

/* Returns 0 or an errno. */
int gid_query(unsigned int device, struct ib_uverbs_ioctl_hdr *header);

#endif
