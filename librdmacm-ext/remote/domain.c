// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/remote/domain.h"

#include <fcntl.h>
#include <pthread.h>

#include "librdmacm-ext/remote/arm.h"
#include "librdmacm-ext/remote/buffer.h"
#include "librdmacm-ext/remote/link.h"
#include "librdmacm-ext/remote/service.h"

#define MAX_READS 16
/* A listener has a wait of its own to get back to. Later events reach the service. */
#define EVENTS_PER_VISIT 8

static struct lock domains_lock;

static int query(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return ibv_query_device(context, attr)		   ?:
		       attr->atomic_cap == IBV_ATOMIC_NONE ? EOPNOTSUPP :
							     0;
}

int device_check(struct ibv_context *context, const char *name)
{
	struct ibv_device_attr attr;

	if (name && strcmp(name, ibv_get_device_name(context->device)) != 0)
		return ENODEV;
	return query(context, &attr);
}

static int open_domain(struct domain *domain, struct ibv_context *context, struct ibv_pd *pd)
{
	struct ibv_device_attr attr;
	int error = query(context, &attr);

	if (error)
		return error;
	domain->guid = attr.node_guid;
	domain->shares_atomics = attr.atomic_cap == IBV_ATOMIC_GLOB;
	domain->max_incoming = min_u64(attr.max_qp_rd_atom, MAX_READS);
	domain->max_outgoing = min_u64(attr.max_qp_init_rd_atom, MAX_READS);
	domain->owns_pd = !pd;
	domain->pd = pd ?: ibv_alloc_pd(context);
	if (!domain->pd)
		return errno;
	domain->channel = ibv_create_comp_channel(context);
	if (!domain->channel) {
		error = errno;
		goto err_dealloc_pd;
	}
	fcntl(domain->channel->fd, F_SETFL, O_NONBLOCK);
	error = service_watch(domain->channel->fd, domain->object.name);
	if (error)
		goto err_destroy_channel;
	domain->users = 0;
	object_publish(&domain->object);
	return 0;

err_destroy_channel:
	ibv_destroy_comp_channel(domain->channel);
err_dealloc_pd:
	if (domain->owns_pd)
		ibv_dealloc_pd(domain->pd);
	return error;
}

static struct domain *find(const struct ibv_context *context, const struct ibv_pd *pd)
{
	uint64_t handle = 0;

	while ((handle = pool_next(POOL_DOMAIN, handle))) {
		struct domain *domain = pool_follow(POOL_DOMAIN, sizeof(*domain), handle);

		if (pd ? domain->pd == pd : domain->owns_pd && domain->pd->context == context)
			return domain;
	}
	return NULL;
}

int domain_get(struct ibv_context *context, struct ibv_pd *pd, struct domain **result)
{
	struct domain *domain;
	int error = 0;

	lock_take(&domains_lock);
	domain = find(context, pd);
	if (!domain) {
		domain = pool_allocate(POOL_DOMAIN, sizeof(*domain));
		error = domain ? open_domain(domain, context, pd) : ENOMEM;
	}
	if (!error) {
		domain->users++;
		*result = domain;
	} else if (domain) {
		pool_free(&domain->object);
	}
	lock_drop(&domains_lock);
	return error;
}

struct domain *domain_hold(struct domain *domain)
{
	lock_take(&domains_lock);
	domain->users++;
	lock_drop(&domains_lock);
	return domain;
}

static void close_domain(struct domain *domain)
{
	lock_take(&domain->lock);
	object_retire(&domain->object, domain->object.name);
	lock_drop(&domain->lock);
	service_unwatch(domain->channel->fd);
	ibv_destroy_comp_channel(domain->channel);
	buffers_leave(domain->pd);
	if (domain->owns_pd)
		ibv_dealloc_pd(domain->pd);
	pool_free(&domain->object);
}

void domain_put(struct domain *domain)
{
	lock_take(&domains_lock);
	if (!--domain->users)
		close_domain(domain);
	lock_drop(&domains_lock);
}

struct ibv_cq *domain_create_cq(struct domain *domain, int entries, struct object *owner)
{
	return ibv_create_cq(domain->pd->context, entries, owner, domain->channel, 0);
}

/* Whoever destroys a CQ holds its owner's lock and awaits our acknowledgement, so that is first. */
static bool serve_event(uint64_t handle)
{
	struct domain *domain = pool_follow(POOL_DOMAIN, sizeof(*domain), handle);
	uint64_t owner = 0;
	struct ibv_cq *cq;
	void *context;
	bool taken;

	lock_take(&domain->lock);
	taken = object_is(&domain->object, handle) &&
		!ibv_get_cq_event(domain->channel, &cq, &context);
	if (taken) {
		owner = ((struct object *)context)->handle;
		ibv_ack_cq_events(cq, 1);
	}
	lock_drop(&domain->lock);
	if (handle_tag(owner) == POOL_EVENT)
		arms_serve(owner);
	else if (owner)
		link_serve(owner, cq);
	return taken;
}

static void serve_channel(uint64_t handle)
{
	for (int i = 0; i < EVENTS_PER_VISIT && serve_event(handle); i++)
		;
}

void domain_serve(uint64_t handle)
{
	if (handle != EVERY_DOMAIN) {
		serve_channel(handle);
		return;
	}
	for (handle = 0; (handle = pool_next(POOL_DOMAIN, handle));)
		serve_channel(handle);
}

static void forget_domains(void)
{
	domains_lock.state = LOCK_FREE;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_domains);
}
