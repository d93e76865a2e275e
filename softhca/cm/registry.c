// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/registry.h"

#include <search.h>
#include <string.h>

#include "softhca/fabric/fabric.h"
#include "util/util.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Balanced trees, since another host chooses the names. They point at the keys. */
static void *ids, *requests;

static int compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint32_t));
}

static int compare_requests(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct request_name));
}

struct request_name request_name_of(const struct cm_transport *transport,
				    const struct cm_message *message)
{
	return (struct request_name){ .host = transport_is_remote(transport) ? transport->there :
									       in6addr_any,
				      .transaction = message->transaction,
				      .sender = message->sender };
}

static uint64_t hash_of(const struct request_name *name)
{
	uint64_t words[sizeof(*name) / sizeof(uint64_t)], hash = 0;

	memcpy(words, name, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		hash = (hash ^ words[i]) * GOLDEN_RATIO;
		hash ^= hash >> 32;
	}
	return hash;
}

static _Atomic uint64_t *hint_of(uint64_t hash)
{
	return &fabric->request_hints[hash % REQUEST_HINTS];
}

bool registry_add(struct registration *registration, uint32_t random)
{
	registration->id = ALIGN_DOWN(random, FABRIC_MEMBERS) + member_self % FABRIC_MEMBERS;
	while (!registration->id || registry_find(registration->id))
		registration->id += FABRIC_MEMBERS;
	return tsearch(&registration->id, &ids, compare_ids);
}

bool registry_add_request(struct registration *registration, const struct request_name *name)
{
	registration->request = *name;
	registration->has_request = tsearch(&registration->request, &requests, compare_requests);
	return registration->has_request;
}

void registry_advertise(const struct request_name *name)
{
	uint64_t hash = hash_of(name);

	atomic_store(hint_of(hash), (hash & ~(uint64_t)UINT32_MAX) | member_self);
}

void registry_remove(struct registration *registration)
{
	tdelete(&registration->id, &ids, compare_ids);
	if (registration->has_request)
		tdelete(&registration->request, &requests, compare_requests);
}

struct registration *registry_find(uint32_t id)
{
	uint32_t **node = tfind(&id, &ids, compare_ids);

	return node ? container_of(*node, struct registration, id) : NULL;
}

struct registration *registry_find_request(const struct request_name *name)
{
	struct request_name **node = tfind(name, &requests, compare_requests);

	return node ? container_of(*node, struct registration, request) : NULL;
}

uint32_t registry_member_of_id(uint32_t id)
{
	return atomic_load(&fabric->members[id % FABRIC_MEMBERS].id);
}

uint32_t registry_member_of_request(const struct request_name *name)
{
	uint64_t hash = hash_of(name), hint = atomic_load(hint_of(hash));

	return hint >> 32 == hash >> 32 ? (uint32_t)hint : 0;
}

static void abandon(void *key)
{
}

void registry_reset(void)
{
	tdestroy(ids, abandon);
	tdestroy(requests, abandon);
	ids = requests = NULL;
}
