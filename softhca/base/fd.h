/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The descriptors that the model keeps for itself. A kernel's device has none, so
 * a program may close, or duplicate onto, any that it does not know of.
 */
#ifndef SOFTHCA_BASE_FD_H
#define SOFTHCA_BASE_FD_H

#include <stdbool.h>

/*
 * Takes a new close-on-exec descriptor and returns its number from now on, which is
 * high if there is room. Only the model's own close() can then close it. A negative
 * `fd` comes back, and errno is kept. It takes no lock and cannot be cancelled.
 */
int private_fd(int fd);
/* For a file on which the program may hold locks, which a move would drop. */
int private_fd_unmoved(int fd);

/* The three calls below are for the shim's close() and dup2(), and are async-signal-safe. */

bool private_has(int fd);

/* The first of the model's descriptors from `fd` up, or -1. */
int private_next(unsigned int fd);

/* The model is about to close it. */
void private_forget(int fd);

#endif
