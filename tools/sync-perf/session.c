// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The two sides meet through a control event that the server publishes. Its high half counts
 * the clients that have come, its low half is the stage, and its window holds what they say.
 */
#include "tools/sync-perf/session.h"

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sync-perf/address.h"
#include "util/util.h"

#define CONTROL_NAME "sync-perf.control"
#define COUNTER_NAME "sync-perf.counter"
#define ONE_CLIENT (UINT64_C(1) << 32)
#define STAGE_MASK (ONE_CLIENT - 1)

enum stage {
	STAGE_GREETED = 1,
	STAGE_READY,
	STAGE_SHARED,
};

/* Numbers are big-endian. */
struct notes {
	char tool[16];
	uint64_t iterations;
	uint8_t blob[RDMA_SYNC_BLOB_SIZE];
	uint64_t figures[SHARED_FIGURES];
};

struct path {
	char text[sizeof(struct address) + sizeof(":65535/") + RDMA_SYNC_NAME_MAX];
};

static const char *device_hint(void)
{
	return errno == ENODEV ? " (it must lead to the device that -d names; see --source_ip)" :
				 "";
}

/* The control event's window in the server, and a copy of it in the client. */
static struct notes notes;

static void check_peer(int result)
{
	if (result)
		err(EXIT_FAILURE, "lost the other side");
}

static void check_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	bool found = !name;

	if (!devices || !*devices)
		errx(EXIT_FAILURE, "there is no RDMA device; arbel-run provides one");
	for (size_t i = 0; devices[i] && !found; i++)
		found = !strcmp(ibv_get_device_name(devices[i]), name);
	if (!found)
		errx(EXIT_FAILURE, "there is no RDMA device '%s'; the first is '%s'", name,
		     ibv_get_device_name(*devices));
	ibv_free_device_list(devices);
}

static rdma_sync_t create_event(void *window, size_t window_size)
{
	struct rdma_sync_attr attr = { .window = window, .window_size = window_size };
	rdma_sync_t event;

	if (rdma_sync_create(&attr, sizeof(attr), &event))
		err(EXIT_FAILURE, "cannot create a sync event");
	return event;
}

static struct path path_of(const char *host, unsigned int port, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s:%u/%s", address_of(host).text, port, name);
	return path;
}

static void publish(const struct options *options, rdma_sync_t event, const char *name)
{
	const char *host = options->source ? options->source : "0.0.0.0";
	struct rdma_sync_link_attr link = { .device = options->device };

	if (rdma_sync_publish(event, path_of(host, options->port, name).text, &link, sizeof(link),
			      NULL))
		err(EXIT_FAILURE, "cannot listen on %s, port %u%s", host, options->port,
		    device_hint());
}

static rdma_sync_t look_up(const struct options *options, const char *name)
{
	struct rdma_sync_link_attr link = { .device = options->device };
	rdma_sync_t event;

	if (rdma_sync_lookup(path_of(options->server, options->port, name).text, &link,
			     sizeof(link), options->timeout_s * NSEC_PER_SEC, &event))
		err(EXIT_FAILURE, "no server at %s, port %u%s", options->server, options->port,
		    device_hint());
	return event;
}

static void await_stage(const struct session *session, enum stage stage)
{
	unsigned int how = RDMA_SYNC_GE | (session->is_client ? 0 : RDMA_SYNC_FAIL_ON_DEATH);

	check_peer(
		rdma_sync_wait(session->control, how, stage, STAGE_MASK, RDMA_SYNC_FOREVER, NULL));
}

static void send_notes(const struct session *session)
{
	check_peer(rdma_sync_write(session->control, 0, &notes, sizeof(notes), 1));
}

static void open_server(struct session *session, struct options *options)
{
	struct rdma_sync_link_attr link = { .device = options->device };

	snprintf(notes.tool, sizeof(notes.tool), "%s", options->tool->name);
	session->control = create_event(&notes, sizeof(notes));
	publish(options, session->ours, COUNTER_NAME);
	publish(options, session->control, CONTROL_NAME);
	if (!options->json) {
		printf("Waiting for a client on port %u\n", options->port);
		fflush(stdout);
	}

	await_stage(session, STAGE_GREETED);
	options->iterations = be64toh(notes.iterations);
	if (!options->iterations || options->iterations > MAX_ITERATIONS)
		errx(EXIT_FAILURE, "the client asks for %" PRIu64 " iterations",
		     options->iterations);
	if (rdma_sync_import(notes.blob, sizeof(notes.blob), &link, sizeof(link), &session->theirs))
		err(EXIT_FAILURE, "cannot reach the client");
	check_peer(rdma_sync_add(session->control, 1, NULL));
}

/* Leaves in good order, so that the server carries on. */
static _Noreturn void turn_back(const struct session *session, const char *reason)
{
	rdma_sync_destroy(session->control);
	errx(EXIT_FAILURE, "the server %s", reason);
}

static void claim_server(const struct session *session, const struct tool *tool)
{
	uint64_t before;

	check_peer(rdma_sync_read(session->control, 0, notes.tool, sizeof(notes.tool), 0));
	if (strncmp(notes.tool, tool->name, sizeof(notes.tool)) != 0)
		turn_back(session, "runs a different test");
	check_peer(rdma_sync_add(session->control, ONE_CLIENT, &before));
	if (before)
		turn_back(session, "already has a client");
}

static void open_client(struct session *session, const struct options *options)
{
	struct rdma_sync_link_attr link = { .device = options->device };
	struct address source =
		options->source ? address_of(options->source) : address_towards(options->server);

	if (rdma_sync_export(session->ours, source.text, &link, sizeof(link), notes.blob, NULL))
		err(EXIT_FAILURE, "cannot listen on %s%s", source.text, device_hint());
	session->control = look_up(options, CONTROL_NAME);
	claim_server(session, options->tool);
	session->theirs = look_up(options, COUNTER_NAME);

	notes.iterations = htobe64(options->iterations);
	send_notes(session);
	await_stage(session, STAGE_READY);
}

struct session session_open(struct options *options)
{
	struct session session = {
		.ours = create_event(NULL, 0),
		.how = RDMA_SYNC_GE | RDMA_SYNC_FAIL_ON_DEATH |
		       (options->sleeps ? RDMA_SYNC_NO_SPIN : RDMA_SYNC_NO_SLEEP),
		.is_client = options->server != NULL,
	};

	check_device(options->device);
	if (session.is_client)
		open_client(&session, options);
	else
		open_server(&session, options);
	return session;
}

/* The results are in, so it no longer matters whether the other side has gone. */
void session_close(const struct session *session)
{
	rdma_sync_destroy(session->theirs);
	rdma_sync_destroy(session->ours);
	rdma_sync_destroy(session->control);
}

void session_add(const struct session *session)
{
	check_peer(rdma_sync_post_add(session->theirs, 1));
}

void session_flush(const struct session *session)
{
	check_peer(rdma_sync_flush(session->theirs));
}

void session_await(const struct session *session, uint64_t total)
{
	uint64_t value;

	check_peer(rdma_sync_wait(session->ours, session->how, total, RDMA_SYNC_ALL_BITS,
				  RDMA_SYNC_FOREVER, &value));
	if (value != total)
		errx(EXIT_FAILURE, "the counter is %" PRIu64 " after %" PRIu64 " adds", value,
		     total);
}

void session_share(const struct session *session, uint64_t figures[SHARED_FIGURES])
{
	if (session->is_client) {
		for (size_t i = 0; i < SHARED_FIGURES; i++)
			notes.figures[i] = htobe64(figures[i]);
		send_notes(session);
	} else {
		await_stage(session, STAGE_SHARED);
		for (size_t i = 0; i < SHARED_FIGURES; i++)
			figures[i] = be64toh(notes.figures[i]);
	}
}
