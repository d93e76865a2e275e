// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/binding.h"

#include <errno.h>
#include <unistd.h>

#include "softhca/base/check.h"
#include "softhca/fabric/fabric.h"

#define BINDINGS (BINDING_ROWS * BINDING_COLUMNS)
/* Linux's defaults. The table spans network namespaces, so no one's settings apply. */
#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232

static _Atomic uint32_t *depth_of(uint16_t port)
{
	return &fabric->binding_depths[port % BINDING_COLUMNS];
}

/* The port's nth slot in the hash table. Slots go down a column, so light use touches one row. */
static struct binding *probe(uint16_t port, uint32_t step)
{
	return &fabric->bindings[step % BINDING_ROWS]
				[(port + step / BINDING_ROWS) % BINDING_COLUMNS];
}

static uint32_t living_owner(const struct binding *binding)
{
	/* Pairs with the last store of insert(). */
	uint32_t owner = atomic_load_explicit(&binding->owner, memory_order_acquire);

	return owner && member_is_alive(owner) ? owner : 0;
}

/* The next binding of the port, from `*step`, which starts at 0; or NULL. */
static const struct binding *next_on_port(uint16_t space, uint16_t port, uint32_t *step)
{
	while (*step < min_u64(atomic_load(depth_of(port)), BINDINGS)) {
		const struct binding *binding = probe(port, (*step)++);

		if (living_owner(binding) && binding->port == port && binding->space == space)
			return binding;
	}
	return NULL;
}

/* Whether `wanted`, if it had these flags, could stand beside the other bindings. */
static int check_conflicts(const struct binding *wanted, unsigned int flags)
{
	const struct binding *other;
	uint32_t step = 0;

	while ((other = next_on_port(wanted->space, wanted->port, &step))) {
		unsigned int common = flags & atomic_load(&other->flags);

		if (other == wanted || common & BINDING_REUSABLE ||
		    (common & BINDING_ONE_FAMILY && other->family != wanted->family))
			continue;
		if (host_is_any(&wanted->host) || host_is_any(&other->host))
			return refuse(EADDRNOTAVAIL, "port %u is in use in the fabric",
				      wanted->port);
		if (IN6_ARE_ADDR_EQUAL(&wanted->host, &other->host))
			return refuse(EADDRINUSE, "port %u is in use in the fabric", wanted->port);
	}
	return 0;
}

/* Ports are given out in rotation, so that one is not reused at once. */
static int choose_port(struct binding *wanted)
{
	for (uint32_t tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		uint32_t step = 0;

		wanted->port = FIRST_EPHEMERAL_PORT +
			       atomic_fetch_add(&fabric->next_port, 1) % EPHEMERAL_PORTS;
		if (!next_on_port(wanted->space, wanted->port, &step))
			return 0;
	}
	return refuse(EADDRNOTAVAIL, "every ephemeral port is in use");
}

/* The owner is stored last, so a lock that is taken over needs no repair. */
static struct binding *insert(const struct binding *wanted)
{
	for (uint32_t step = 0; step < BINDINGS; step++) {
		struct binding *binding = probe(wanted->port, step);

		if (living_owner(binding))
			continue;
		if (atomic_load(depth_of(wanted->port)) <= step)
			permit_store(depth_of(wanted->port), step + 1);
		permit_copy(binding, wanted, sizeof(*binding));
		return permit_store(&binding->owner, member_self) ? binding : NULL;
	}
	return NULL;
}

struct claim {
	struct binding wanted, *made;
	bool is_ephemeral;
};

static int make_claim(void *argument)
{
	struct claim *claim = argument;
	struct binding *wanted = &claim->wanted;
	int error =
		claim->is_ephemeral ? choose_port(wanted) : check_conflicts(wanted, wanted->flags);

	claim->made = error ? NULL : insert(wanted);
	return error ?: claim->made ? 0 : ENOMEM;
}

int binding_claim(struct cm_address *address, unsigned int flags, uint32_t handle,
		  struct binding **binding)
{
	struct claim claim = { .wanted = { .host = address->host,
					   .handle = handle,
					   .space = address->space,
					   .port = address->port,
					   .family = address->family,
					   .flags = flags },
			       .is_ephemeral = !address->port };
	int error;

	if (address->port && address->port < IPPORT_RESERVED && geteuid())
		return EACCES;
	error = lock_and_change(&fabric->binding_lock, make_claim, &claim);
	if (!error)
		*binding = claim.made;
	address->port = claim.wanted.port;
	return error;
}

static int start_listening(void *argument)
{
	struct binding *binding = argument;
	unsigned int flags = atomic_load(&binding->flags), alone = flags & ~BINDING_REUSABLE;
	int error = flags == alone ? 0 : check_conflicts(binding, alone);

	return error ?: permit_store(&binding->flags, alone | BINDING_LISTENING) ? 0 : EAGAIN;
}

int binding_listen(struct binding *binding)
{
	return lock_and_change(&fabric->binding_lock, start_listening, binding);
}

/* Neither this nor binding_release() needs the lock: only its owner writes a live binding. */
void binding_set_flags(struct binding *binding, unsigned int flags)
{
	atomic_store(&binding->flags, flags);
}

void binding_release(struct binding *binding)
{
	atomic_store(&binding->owner, 0);
}

static bool hears(const struct binding *binding, const struct cm_address *destination)
{
	unsigned int flags = atomic_load(&binding->flags);

	/* An AF_IB request lays its private data out differently. */
	if (!(flags & BINDING_LISTENING) ||
	    (binding->family == AF_IB) != (destination->family == AF_IB))
		return false;
	if (!host_is_any(&binding->host))
		return IN6_ARE_ADDR_EQUAL(&binding->host, &destination->host);
	return binding->family == destination->family || !(flags & BINDING_ONE_FAMILY);
}

uint32_t binding_find_listener(const struct cm_address *destination, uint32_t *handle)
{
	const struct binding *binding;
	uint32_t step = 0;

	while ((binding = next_on_port(destination->space, destination->port, &step))) {
		if (hears(binding, destination)) {
			*handle = binding->handle;
			return living_owner(binding);
		}
	}
	return 0;
}

static uint32_t rows_in_use(void)
{
	uint32_t deepest = 0;

	for (uint32_t column = 0; column < BINDING_COLUMNS; column++)
		deepest = max_u64(deepest, atomic_load(depth_of(column)));
	return min_u64(deepest, BINDING_ROWS);
}

const struct binding *binding_next_listener(uint32_t *position)
{
	for (uint32_t end = rows_in_use() * BINDING_COLUMNS; *position < end;) {
		const struct binding *binding =
			&fabric->bindings[*position / BINDING_COLUMNS][*position % BINDING_COLUMNS];

		++*position;
		if (atomic_load(&binding->flags) & BINDING_LISTENING && living_owner(binding))
			return binding;
	}
	return NULL;
}
