// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* All that librdmacm-ext parses: blobs and addresses here, and what its peers say. */
#include "tests/fuzz/sync.h"

#include <endian.h>
#include <netdb.h>
#include <stdlib.h>

#include "librdmacm-ext/link/protocol.h"

struct milestone milestones[] = {
	[BLOB_TAKEN] = { "blobs taken" },
	[ADDRESS_TAKEN] = { "addresses taken" },
	[MESSAGE_DAMAGED] = { "messages damaged" },
	[WAIT_ANSWERED] = { "remote waits answered" },
	[REQUEST_ACCEPTED] = { "requests accepted" },
	[REPLY_TAKEN] = { "replies taken" },
	{},
};

/* The linker puts this between our copy of the parser and libc, so that no name is looked up. */
__typeof__(getaddrinfo) numeric_getaddrinfo __asm__("__wrap_getaddrinfo"), real_getaddrinfo
	__asm__("__real_getaddrinfo");

int numeric_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
			struct addrinfo **list)
{
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST;
	return real_getaddrinfo(host, port, &numeric, list);
}

/* A blob is only decoded, never imported: it may name any host. */
static void try_blob(void)
{
	uint8_t bytes[RDMA_SYNC_BLOB_SIZE], again[RDMA_SYNC_BLOB_SIZE], *copy;
	const size_t summed = sizeof(bytes) - sizeof(uint32_t);
	size_t size = take_chance(8) ? 1 + take_below(sizeof(bytes)) : sizeof(bytes);
	struct blob blob = { .on_qp = take_chance(3) };
	bool resealed = take_chance(2);
	uint32_t checksum;
	int error;

	take_bytes(&blob.listener, sizeof(blob.listener));
	blob.listener.any.sa_family = take_chance(2) ? AF_INET6 : AF_INET;
	blob_encode(&blob, bytes);
	memcpy(again, bytes, sizeof(bytes));
	damage(bytes, sizeof(bytes));
	checksum = htobe32(wire_hash(bytes, summed));
	if (resealed)
		memcpy(bytes + summed, &checksum, sizeof(checksum));
	require((copy = malloc(size)));
	error = blob_decode(&blob, memcpy(copy, bytes, size), size);
	free(copy);

	require(error || (size == sizeof(bytes) && !memcmp(bytes + summed, &checksum, 4)));
	require(!error || size < sizeof(bytes) || memcmp(bytes, again, sizeof(bytes)) != 0);
	if (error)
		return;
	milestones[BLOB_TAKEN].visits++;
	blob_encode(&blob, bytes);
	require(!blob_decode(&blob, bytes, sizeof(bytes)));
	blob_encode(&blob, again);
	require(!memcmp(bytes, again, sizeof(bytes)));
}

static void try_address(void)
{
	static const char *const samples[] = {
		"127.0.0.1:7471/name", "[::1]:65535/a/b", "::1", ":1/x", "[::1]", "127.0.0.1"
	};
	size_t padding = take_chance(8) ? take_below(2 * NI_MAXHOST) : 0;
	const char *sample = take_from(samples), *name;
	size_t length = strlen(sample), cut = take_below(length + 1);
	char *text = malloc(length + padding + 1);
	union address address;

	require(text);
	memset(mempcpy(text, sample, cut), take_from("0a.") ?: ':', padding);
	memcpy(text + cut + padding, sample + cut, length - cut + 1);
	if (take_chance(2))
		damage(text, length + padding);
	if (!address_parse(&address, text))
		require(address.any.sa_family == AF_INET || address.any.sa_family == AF_INET6);
	if (!address_parse_path(&address, &name, text)) {
		require(address_port(&address) && *name && strlen(name) <= RDMA_SYNC_NAME_MAX);
		milestones[ADDRESS_TAKEN].visits++;
	}
	free(text);
}

void target_start(void)
{
	messages_start();
	handshake_start();
}

void target_run(void)
{
	static void (*const parts[])(void) = { messages_run, messages_run,	try_blob,
					       try_address,  handshake_request, handshake_reply };

	take_from(parts)();
}
