/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The faults in force in this process. Each rule counts its own occasions, and its
 * chances depend only on the seed and that count, so a run can be repeated.
 */
#ifndef SOFTHCA_DEBUG_INJECT_H
#define SOFTHCA_DEBUG_INJECT_H

#include "softhca/base/fault-spec.h"
#include "softhca/base/hooks.h"

/* Under the device lock. Puts --fault in force, the first time that the process opens a device. */
void inject_start(void);
/* For each new context. An outage that is due at once waits for this, so that someone hears of it.
 */
void inject_resume(void);
/* Once the agent has gone. A forked child starts afresh. */
void inject_stop(bool forked);
/* Under the device lock. Returns 0 or an errno. */
int inject_add(const struct fault_rule *rule);

/* Whether requests must be intercepted. */
bool inject_is_active(void);

/* The rest need no lock. Counts an occasion for each rule of the kind; gives one that picks it. */
bool inject_pick(enum rule_kind kind, unsigned int device, struct fault_rule *picked);

/* The errno with which a verb is to fail, or 0. */
int inject_verb(const char *name, unsigned int device);

/* Counts a request for the outages that wait for one. True if it must wait for one to begin. */
bool inject_count_request(unsigned int device);
bool inject_has_outage_due(void);

#endif
