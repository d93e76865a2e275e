/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The file through which the processes of a fabric find one another. */
#ifndef SOFTHCA_FABRIC_LAYOUT_H
#define SOFTHCA_FABRIC_LAYOUT_H

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdint.h>

#include "softhca/fabric/lock.h"
#include "softhca/port.h"

#define FABRIC_FILE "fabric"
#define FABRIC_MAGIC "ArbelFab"
/* Covers all that members share: this file, their segments and their messages. */
#define FABRIC_LAYOUT 1

#define FABRIC_MEMBERS 1024
#define FABRIC_GIDS 1024
#define FABRIC_NUMBER_BLOCKS 16384
#define NUMBERS_PER_BLOCK 256
#define MULTICAST_GROUPS 256
#define MULTICAST_GROUP_SIZE 64
#define BINDING_ROWS 32
#define BINDING_COLUMNS 1024

/* Record locks on these bytes of the file. The kernel drops them however a process ends. */
#define FABRIC_JOIN_BYTE 0
#define FABRIC_MEMBER_BYTE(slot) (1 + (slot))

/* The same in every layout, so that a stranger can be refused by name. */
struct fabric_header {
	char magic[8];
	uint32_t layout;
	uint32_t reserved;
};

/*
 * A process that has the device open. Its id is the slot plus a multiple of
 * FABRIC_MEMBERS that grows with each tenant: pids repeat across containers.
 */
struct member {
	/* A robust futex held by the agent thread, so the kernel marks a death at once. */
	_Atomic uint32_t life;
	_Atomic uint32_t id;
};

enum number_space {
	NUMBERS_QP,
	NUMBERS_SRQ,
	NUMBER_SPACES,
};

struct multicast_group {
	struct gid gid;
	/* Member id in the high half, QP number in the low; free unless that member lives. */
	_Atomic uint64_t attached[MULTICAST_GROUP_SIZE];
};

/* An rdma_cm port in use; see cm/binding.h. */
struct binding {
	_Atomic uint32_t owner; /* free unless that member lives */
	uint32_t handle;
	struct in6_addr host;
	uint16_t space, port;
	uint8_t family;
	_Atomic uint8_t flags;
};

struct fabric {
	struct fabric_header header;
	struct member members[FABRIC_MEMBERS];

	/* Member id in the high half, that member's own block index in the low. */
	_Atomic uint64_t blocks[NUMBER_SPACES][FABRIC_NUMBER_BLOCKS];
	_Atomic uint32_t next_block[NUMBER_SPACES];

	/* Every GID that a member has had. Appended to under the join lock. */
	_Atomic uint32_t gid_count;
	struct gid gids[FABRIC_GIDS];

	struct lock multicast_lock;
	_Atomic uint32_t group_count;
	struct multicast_group groups[MULTICAST_GROUPS];

	struct lock binding_lock;
	uint32_t next_port;
	/* How far from the top of its column any binding has had to go. */
	_Atomic uint32_t binding_depths[BINDING_COLUMNS];
	struct binding bindings[BINDING_ROWS][BINDING_COLUMNS];
};

#endif
