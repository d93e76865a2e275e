/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * No kernel sends the DREQs of a process that is killed. So each member leaves them in a
 * file of the fabric, for the next that joins. Everything is under the device lock.
 */
#ifndef SOFTHCA_CM_WILL_H
#define SOFTHCA_CM_WILL_H

#include "softhca/cm/trunk.h"

/* `index` is the connection's. False if it could not be written, which is no worse than a crash. */
bool will_add(uint32_t index, const struct trunk *trunk, const struct cm_message *dreq);
void will_revoke(uint32_t index);

/* While joining the fabric, once the wire is open. */
void wills_execute(void);

/* A forked child leaves the file to its parent. */
void will_close(bool forked);

#endif
