// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How events are waited for and moved, and ids that wait by themselves. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "tests/support/cm.h"

#define SERVICE "7471"

static void start_resolving(struct rdma_cm_id *id)
{
	assert_ok(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, 1), RESOLVE_MS));
}

static struct rdma_cm_id *id_on(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return own_id(id);
}

TEST(descriptor_is_readable_while_events_wait)
{
	struct rdma_cm_id *first = open_id(RDMA_PS_TCP), *second = id_on(first->channel);
	struct rdma_cm_event *event;

	assert_ok(fcntl(first->channel->fd, F_SETFL, O_NONBLOCK));
	assert_fails(rdma_get_cm_event(first->channel, &event), EAGAIN);
	start_resolving(first);
	start_resolving(second);
	expect_cm(first, ADDR_RESOLVED, 0);
	expect_cm(second, ADDR_RESOLVED, 0);
	expect_no_cm(first);
	assert_fails(rdma_get_cm_event(first->channel, &event), EAGAIN);
}

TEST(destroyed_id_takes_its_events_along)
{
	struct rdma_cm_id *first = open_id(RDMA_PS_TCP), *second = id_on(first->channel);

	start_resolving(second);
	assert_ok(release(second));
	expect_no_cm(first);
}

static void *take_event(void *channel)
{
	struct rdma_cm_event *event;

	return rdma_get_cm_event(channel, &event) ? NULL : event;
}

TEST(each_waiting_thread_gets_one_event)
{
	struct rdma_event_channel *channel = open_channel();
	struct rdma_cm_event *events[2];
	pthread_t threads[2];

	for (int i = 0; i < 2; i++)
		assert_ok(pthread_create(&threads[i], NULL, take_event, channel));
	sleep_ms(QUIET_MS);
	for (int i = 0; i < 2; i++)
		start_resolving(id_on(channel));
	for (int i = 0; i < 2; i++) {
		assert_ok(pthread_join(threads[i], (void **)&events[i]));
		assert_non_null(events[i]);
	}
	assert_ptr_not_equal(events[0]->id, events[1]->id);
	for (int i = 0; i < 2; i++)
		assert_ok(rdma_ack_cm_event(events[i]));
}

static void ignore(int signal)
{
}

TEST(signal_interrupts_the_wait)
{
	struct itimerval often = { { .tv_usec = 5000 }, { .tv_usec = 5000 } };
	struct rdma_event_channel *channel = open_channel();
	struct rdma_cm_event *event;

	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	assert_ok(setitimer(ITIMER_REAL, &often, NULL));
	assert_fails(rdma_get_cm_event(channel, &event), EINTR);
	assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
}

TEST(migration_moves_only_that_ids_events)
{
	struct rdma_event_channel *target = open_channel();
	struct rdma_cm_id *staying = open_id(RDMA_PS_TCP), *moving = id_on(staying->channel);

	start_resolving(moving);
	start_resolving(staying);
	assert_ok(rdma_migrate_id(moving, target));
	expect_cm(staying, ADDR_RESOLVED, 0);
	expect_cm(moving, ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(moving, RESOLVE_MS));
	expect_no_cm(staying);
	expect_cm(moving, ROUTE_RESOLVED, 0);
}

TEST(listener_migrates_with_its_requests)
{
	struct rdma_event_channel *target = open_channel();
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 0);
	struct rdma_cm_id *client = start_connecting(LOOPBACK, port_of(listener));

	assert_true(readable_within(listener->channel->fd, PATIENCE_MS));
	assert_ok(rdma_migrate_id(listener, target));
	assert_carries_data(complete_connection(client, listener));
}

TEST(connection_migrates_and_ends_in_time_wait)
{
	struct rdma_event_channel *target = open_channel();
	struct pair pair = connected_pair();

	assert_ok(rdma_migrate_id(pair.passive, target));
	assert_ok(rdma_disconnect(pair.active));
	expect_cm(pair.passive, DISCONNECTED, 0);
	assert_ok(rdma_disconnect(pair.passive));
	expect_cm(pair.active, DISCONNECTED, 0);
	expect_cm(pair.passive, TIMEWAIT_EXIT, 0);
	expect_cm(pair.active, TIMEWAIT_EXIT, 0);
}

static int destroy_endpoint(void *id)
{
	rdma_destroy_ep(id);
	return 0;
}

static struct rdma_cm_id *synchronous_id(const char *host, int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *found;
	struct ibv_qp_init_attr attributes = qp_attributes(IBV_QPT_RC);
	struct rdma_cm_id *id;

	assert_ok(rdma_getaddrinfo(host, SERVICE, &hints, &found));
	assert_ok(rdma_create_ep(&id, found, NULL, &attributes));
	rdma_freeaddrinfo(found);
	return own_with(id, destroy_endpoint);
}

static void *accept_one(void *listener)
{
	struct rdma_cm_id *id;

	return rdma_get_request(listener, &id) || rdma_accept(id, NULL) ? NULL : id;
}

static const struct {
	const char *name, *listener;
} names[] = { { LOOPBACK, NULL }, { "::1", "::1" }, { "localhost", "localhost" } };

TEST_EACH(synchronous_ids_connect_by_name, names)
{
	struct rdma_cm_id *listener = synchronous_id(row->listener, RAI_PASSIVE);
	struct pair pair = { .active = synchronous_id(row->name, 0) };
	pthread_t server;

	assert_ok(rdma_listen(listener, 0));
	assert_ok(pthread_create(&server, NULL, accept_one, listener));
	assert_ok(rdma_connect(pair.active, NULL));
	assert_ok(pthread_join(server, (void **)&pair.passive));
	own_id(pair.passive);
	assert_int_equal(pair.passive->event->event, RDMA_CM_EVENT_ESTABLISHED);
	assert_carries_data(pair);
	assert_ok(release(pair.passive));
	assert_ok(rdma_disconnect(pair.active));
	assert_int_equal(pair.active->event->event, RDMA_CM_EVENT_DISCONNECTED);
}

TEST(synchronous_connect_returns_the_refusal)
{
	assert_fails(rdma_connect(synchronous_id(LOOPBACK, 0), NULL), ECONNREFUSED);
}
