// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/binding.h"

#include <errno.h>
#include <unistd.h>

#include "softhca/debug/check.h"
#include "softhca/fabric/fabric.h"

#define BINDINGS (BINDING_ROWS * BINDING_COLUMNS)
/* Linux's defaults. The table spans network namespaces, so no one's settings apply. */
#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232

static _Atomic uint32_t *depth_of(uint16_t port)
{
	return &fabric->binding_depths[port % BINDING_COLUMNS];
}

/* Down the port's column and on into the next, so that a table in light use is one row. */
static struct binding *probe(uint16_t port, uint32_t step)
{
	return &fabric->bindings[step % BINDING_ROWS]
				[(port + step / BINDING_ROWS) % BINDING_COLUMNS];
}

static uint32_t living_owner(const struct binding *binding)
{
	/* Pairs with the release in insert(). */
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

/* Ports go out in rotation, so that one rests before it returns. */
static int choose_port(struct binding *wanted)
{
	for (uint32_t tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		uint32_t step = 0;

		wanted->port = FIRST_EPHEMERAL_PORT + fabric->next_port++ % EPHEMERAL_PORTS;
		if (!next_on_port(wanted->space, wanted->port, &step))
			return 0;
	}
	return refuse(EADDRNOTAVAIL, "every ephemeral port is in use");
}

/* The owner is stored last, so an inherited lock needs no repair. */
static struct binding *insert(const struct binding *wanted)
{
	for (uint32_t step = 0; step < BINDINGS; step++) {
		struct binding *binding = probe(wanted->port, step);

		if (living_owner(binding))
			continue;
		if (atomic_load(depth_of(wanted->port)) <= step)
			atomic_store(depth_of(wanted->port), step + 1);
		*binding = *wanted;
		atomic_store_explicit(&binding->owner, member_self, memory_order_release);
		return binding;
	}
	return NULL;
}

int binding_claim(struct cm_address *address, unsigned int flags, uint32_t handle,
		  struct binding **binding)
{
	struct binding wanted = { .host = address->host,
				  .handle = handle,
				  .space = address->space,
				  .port = address->port,
				  .family = address->family,
				  .flags = flags };
	int error;

	if (wanted.port && wanted.port < IPPORT_RESERVED && geteuid())
		return EACCES;
	if (!lock_acquire(&fabric->binding_lock, PATIENCE_COMMAND))
		return EBUSY;
	error = wanted.port ? check_conflicts(&wanted, flags) : choose_port(&wanted);
	if (!error) {
		*binding = insert(&wanted);
		error = *binding ? 0 : ENOMEM;
	}
	lock_release(&fabric->binding_lock);
	address->port = wanted.port;
	return error;
}

int binding_listen(struct binding *binding)
{
	unsigned int flags = atomic_load(&binding->flags);
	int error = 0;

	if (!lock_acquire(&fabric->binding_lock, PATIENCE_COMMAND))
		return EBUSY;
	if (flags & BINDING_REUSABLE)
		error = check_conflicts(binding, flags & ~BINDING_REUSABLE);
	if (!error)
		binding_set_flags(binding, (flags & ~BINDING_REUSABLE) | BINDING_LISTENING);
	lock_release(&fabric->binding_lock);
	return error;
}

/* These two need no lock: nobody else writes a living member's binding. */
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
