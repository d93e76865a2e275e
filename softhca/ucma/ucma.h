/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* /dev/infiniband/rdma_cm, which takes the kernel's ucma commands by write(). */
#ifndef SOFTHCA_UCMA_UCMA_H
#define SOFTHCA_UCMA_UCMA_H

#include "softhca/base/file.h"

/* `fd` is the eventfd that the program is about to be given. Returns 0 or a negative errno. */
int ucma_open(int fd, struct file **file);

#endif
