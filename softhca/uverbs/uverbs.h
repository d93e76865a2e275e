/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device node /dev/infiniband/uverbsN. */
#ifndef SOFTHCA_UVERBS_UVERBS_H
#define SOFTHCA_UVERBS_UVERBS_H

#include "softhca/base/file.h"

/* Makes the file for one open(), for the shim to install. Returns 0 or a negative errno. */
int uverbs_open(unsigned int device, struct file **file);

#endif
