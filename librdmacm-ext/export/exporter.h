/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The end of a link in the process that has the event. Callers hold the service lock. */
#ifndef LIBRDMACM_EXT_EXPORT_EXPORTER_H
#define LIBRDMACM_EXT_EXPORT_EXPORTER_H

#include "librdmacm-ext/export/export.h"
#include "librdmacm-ext/link/connection.h"

/* If it fails, the caller must still destroy the ID. */
int exporter_accept(struct export *export, const struct pending_conn *pending);
/* On a program's QP. Stores the address at which the importer is to read its export_info. */
int exporter_attach(struct export *export, const struct rdma_sync_link_attr *attr,
		    struct remote_addr *mailbox);

void exporters_close(struct export *export, const struct message *close_msg);
/* After exporters_close(): waits for the links to end, dropping the lock. */
void exporters_drain(struct export *export);

#endif
