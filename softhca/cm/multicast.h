/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An id's membership of a multicast group. Joining only names the group: it is
 * librdmacm that attaches the QP. Under the device lock.
 */
#ifndef SOFTHCA_CM_MULTICAST_H
#define SOFTHCA_CM_MULTICAST_H

#include "softhca/cm/id.h"

struct cm_group {
	struct object object;
	struct cm_id *id;
	uint32_t events_reported;
	LIST_ENTRY(cm_group) entry;
};

/* Returns 0 or an errno. */
int cm_multicast_join(struct cm_id *id, const struct cm_address *address, uint64_t user_handle,
		      uint32_t *handle);
void cm_multicast_leave(struct cm_group *group);

#endif
