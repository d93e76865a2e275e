/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The owner's end of a link. Callers hold the service lock. */
#ifndef LIBRDMACM_EXT_EXPORT_EXPORTER_H
#define LIBRDMACM_EXT_EXPORT_EXPORTER_H

#include "librdmacm-ext/export/export.h"
#include "librdmacm-ext/link/connection.h"

/* If it fails, the ID is still the caller's. */
int guest_accept(struct export *export, const struct caller *caller);
/* Stores where the importer is to find its grant. */
int guest_attach(struct export *export, const struct rdma_sync_link_attr *attr,
		 struct place *mailbox);

void guests_dismiss(struct export *export, const struct message *farewell);
/* Drops the lock until the dismissed have gone. */
void guests_drain(struct export *export);

#endif
