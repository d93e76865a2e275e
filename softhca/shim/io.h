/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The file operation whose libc call is defined with the other memory calls. */
#ifndef SOFTHCA_SHIM_IO_H
#define SOFTHCA_SHIM_IO_H

#include <sys/types.h>

/* mmap() of a descriptor that is in the table. */
void *io_map(int fd, size_t size, int protection, int flags, off_t offset);

#endif
