/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef SOFTHCA_BASE_THREAD_STATE_H
#define SOFTHCA_BASE_THREAD_STATE_H

#include <sys/types.h>

/* The letter that ps shows for a thread of any process, or 0 if we cannot see it. */
char thread_state(pid_t thread);

#endif
