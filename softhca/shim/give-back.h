/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Adopted pages (memory/adoption.h) must become private again before any call that could tell
 * them from ordinary ones. These are such calls, other than those in memory.h.
 */
#ifndef SOFTHCA_SHIM_GIVE_BACK_H
#define SOFTHCA_SHIM_GIVE_BACK_H

#include <stdbool.h>

/* Before the system call with this number and first two arguments. */
void give_back_before(long number, long a, long b);

/* Before a call that makes a thread or a child. True if adoption_after_fork() must follow. */
bool give_back_before_clone(unsigned long flags);

#endif
