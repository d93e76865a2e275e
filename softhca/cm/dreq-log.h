/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * No kernel sends the DREQs of a process that is killed. So each member logs the DREQs that it
 * would send to other hosts in a file of the fabric, and the next member to join sends those of
 * the dead. Everything is under the device lock.
 */
#ifndef SOFTHCA_CM_DREQ_LOG_H
#define SOFTHCA_CM_DREQ_LOG_H

#include "softhca/cm/transport.h"

/* `index` is the connection's. False if it could not be written, which is no worse than a crash. */
bool dreq_log_add(uint32_t index, const struct cm_transport *transport,
		  const struct cm_message *dreq);
void dreq_log_revoke(uint32_t index);

/* While joining the fabric, once the wire is open. */
void dreq_logs_replay(void);

/* A forked child leaves the file to its parent. */
void dreq_log_close(bool forked);

#endif
