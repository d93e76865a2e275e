// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/ring-file.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "softhca/fabric/arena.h"
#include "softhca/fabric/message.h"
#include "softhca/transport/ring-map.h"

/* A peer that is lost keeps its area until its QPs let go, and until it is dead. */
#define AREAS (2 * FABRIC_MEMBERS)

static struct {
	int fd;
	uint32_t areas;
	atomic_bool is_taken[AREAS];
	uint32_t last_owner[AREAS];
} file = { .fd = -1 };

/* The file is made at once, as the program may later limit the size of files. */
int ring_file_open(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_FSIZE, &limit);
	file.areas = min_u64(limit.rlim_cur / RING_AREA_SIZE, AREAS);
	file.fd = sparse_file_create("arbel-rings", file.areas * RING_AREA_SIZE);
	return file.fd < 0 ? errno : 0;
}

void ring_file_close(void)
{
	if (file.fd >= 0)
		close(file.fd);
	file.fd = -1;
}

/* An owner that has not yet seen its connection end would still answer in its old area. */
static uint32_t take_area(uint32_t owner)
{
	for (uint32_t area = 0; area < file.areas; area++) {
		if (atomic_exchange(&file.is_taken[area], true))
			continue;
		if (!member_is_alive(file.last_owner[area])) {
			file.last_owner[area] = owner;
			return area;
		}
		file.is_taken[area] = false;
	}
	return NO_INDEX;
}

bool ring_file_send(const struct peer *peer, uint32_t area)
{
	const struct message message = { .type = MESSAGE_RING, .index = area };

	return !message_send(peer->fd, &message, sizeof(message), &file.fd, 1);
}

struct request_ring *ring_file_lend(const struct peer *peer, uint32_t *area)
{
	struct request_ring *ring;

	*area = take_area(peer->id);
	if (*area == NO_INDEX)
		return NULL;
	/* The last owner may have stored in it since it was freed. */
	sparse_file_punch(file.fd, *area * RING_AREA_SIZE, RING_AREA_SIZE);
	ring = ring_map(file.fd, *area);
	if (ring) {
		ring->slot_watcher = WATCHER_WOKEN;
		if (ring_file_send(peer, *area))
			return ring;
		ring_unmap(ring);
	}
	file.last_owner[*area] = 0;
	file.is_taken[*area] = false;
	return NULL;
}

void ring_file_take_back(struct request_ring *ring, uint32_t area)
{
	ring_unmap(ring);
	/* A forked child has closed the file by now, and leaves its parent's bytes alone. */
	sparse_file_punch(file.fd, area * RING_AREA_SIZE, RING_AREA_SIZE);
	file.is_taken[area] = false;
}
