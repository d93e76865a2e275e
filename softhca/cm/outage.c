// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/outage.h"

#include <string.h>

#include "softhca/cm/handshake.h"

/* The next id that has a device, from `*index`, which starts at 0; or NULL. */
static struct cm_id *next_attached(uint32_t *index)
{
	while (*index < object_bound(OBJECT_CM_ID)) {
		struct cm_id *id = object_at(OBJECT_CM_ID, (*index)++);

		if (id && id->is_attached && id->state != ID_REMOVED)
			return id;
	}
	return NULL;
}

/* No event can name a child id that has not been accepted. */
static void announce(struct cm_id *id, enum cm_event_type type)
{
	if (id->object.user_handle)
		channel_announce(id, type, 0);
}

void cm_device_removed(unsigned int device)
{
	struct cm_id *id;

	for (uint32_t index = 0; (id = next_attached(&index));) {
		if (id->attachment.device != device)
			continue;
		if (id->request) {
			handshake_drop_child(id);
		} else {
			id_retire(id);
			announce(id, CM_EVENT_DEVICE_REMOVAL);
		}
	}
}

void cm_address_changed(const uint8_t old_gid[16])
{
	struct cm_id *id;

	for (uint32_t index = 0; (id = next_attached(&index));)
		if (!memcmp(&id->source.host, old_gid, sizeof(id->source.host)) ||
		    !memcmp(&id->path.sgid, old_gid, sizeof(id->path.sgid)))
			announce(id, CM_EVENT_ADDR_CHANGE);
}
