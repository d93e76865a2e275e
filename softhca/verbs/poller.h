/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The card's doorbells are plain stores, which nothing can trap. So on mt25218 the
 * agent watches the doorbell records: closely after any activity, and every
 * millisecond at rest. Under the device lock; on `soft` it never runs.
 */
#ifndef SOFTHCA_VERBS_POLLER_H
#define SOFTHCA_VERBS_POLLER_H

/* Something has happened that the program is likely to answer with a doorbell. */
void poller_wake(void);

#endif
