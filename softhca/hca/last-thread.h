/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A process ends with its last thread, and the agent must not count as one. */
#ifndef SOFTHCA_HCA_LAST_THREAD_H
#define SOFTHCA_HCA_LAST_THREAD_H

/* For the thread that is, or after a fork has become, the main one. */
void last_thread_watch_main(void);

/* Under the device lock, once the agent has started. */
void last_thread_start(void);

#endif
