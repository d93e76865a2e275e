/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Runs a test as real programs run. With ARBEL_TEST_THREADED each of its processes has a second
 * thread, so no page is adopted. With ARBEL_TEST_DENY=cma each is refused cross-memory attach.
 */
#ifndef TESTS_SUPPORT_SETTING_H
#define TESTS_SUPPORT_SETTING_H

#include <stdbool.h>

bool cma_is_denied(void);

/* Gives the process a second thread for good. */
void start_idle_thread(void);

/* For main(), and for a new child: it inherits a seccomp filter, but no thread. */
void setting_apply(void);
void setting_after_fork(void);

#endif
