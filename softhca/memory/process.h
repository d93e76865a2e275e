/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Whether pages can be replaced with nothing noticing. Another thread, a futex waiter or a
 * pin would be left with the old page, and only threads can be counted from user space; so
 * whatever could pin a page counts as a pin. What cannot be established counts against.
 */
#ifndef SOFTHCA_MEMORY_PROCESS_H
#define SOFTHCA_MEMORY_PROCESS_H

#include "softhca/layout/segment.h"
#include "softhca/memory/vma.h"

/* These give MAPPED, or the obstacle. Under the device lock. */

/* Whether nothing but the calling thread and the agent can be using a page. */
enum unmapped_reason process_check_alone(void);

/* Whether the process is simple, and this mapping ordinary. */
enum unmapped_reason process_check_adoptable(const struct vma *vma);

/* Whether the calling thread's stack is in the range, or may soon be. */
bool process_runs_on(uint64_t start, uint64_t end);

/* Whether its memory is open to other processes of the user, as ptrace would find. */
bool process_is_dumpable(void);

#endif
