/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Communication IDs, and how a message finds its connection. Under the device lock. */
#ifndef SOFTHCA_CM_REGISTRY_H
#define SOFTHCA_CM_REGISTRY_H

#include "softhca/cm/transport.h"

/* Identifies a request, its repeats, and the REJ that withdraws it. It has no padding. */
struct request_name {
	struct in6_addr host; /* the sender's, if it is remote */
	uint64_t transaction;
	uint64_t sender;
};

/* Part of a connection, which zeroes it. */
struct registration {
	uint32_t id; /* never 0 */
	bool has_request;
	struct request_name request;
};

struct request_name request_name_of(const struct cm_transport *transport,
				    const struct cm_message *message);

/* Gives it an ID, which is `random` but for the slot of this member. False if out of memory. */
bool registry_add(struct registration *registration, uint32_t random);
/* Records that this connection has taken the request. False if out of memory. */
bool registry_add_request(struct registration *registration, const struct request_name *name);
void registry_remove(struct registration *registration);

/* NULL if this member has none. */
struct registration *registry_find(uint32_t id);
struct registration *registry_find_request(const struct request_name *name);

/* The member that should have the connection, though it may be dead or have none; or 0. */
uint32_t registry_member_of_id(uint32_t id);
uint32_t registry_member_of_request(const struct request_name *name);
/* Tells the fabric that this member has the request, until another hashes to the same slot. */
void registry_advertise(const struct request_name *name);

/* Abandons what is registered. */
void registry_reset(void);

#endif
