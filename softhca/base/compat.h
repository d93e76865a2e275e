/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * We define calls that glibc gained in 2.33 and 2.34. Under an older one, a program that
 * asks dlsym() for such a call finds ours, which then needs something to pass it on to.
 */
#ifndef SOFTHCA_BASE_COMPAT_H
#define SOFTHCA_BASE_COMPAT_H

/* The call of that name, made as a bare system call; or NULL. */
void *compat_function(const char *name);

#endif
