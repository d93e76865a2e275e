// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/dreq-log.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/fd.h"
#include "softhca/fabric/fabric.h"

#define PREFIX "will-"
#define NAME_SIZE (sizeof(PREFIX) + 10)

/* The file is an array of these, which has holes. */
struct log_entry {
	struct in6_addr here, there;
	uint64_t transaction;
	uint32_t sender; /* 0 in a hole */
	uint32_t receiver, receiver_qpn;
	uint32_t reserved;
};

static int file = -1;
static uint32_t log_entries;

static void format_own_name(char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, PREFIX "%u", member_self);
}

static bool write_entry(uint32_t index, const struct log_entry *logged)
{
	return pwrite(file, logged, sizeof(*logged), (off_t)(index * sizeof(*logged))) ==
	       sizeof(*logged);
}

bool dreq_log_add(uint32_t index, const struct cm_transport *transport,
		  const struct cm_message *dreq)
{
	const struct log_entry logged = { .here = transport->here,
					  .there = transport->there,
					  .transaction = dreq->transaction,
					  .sender = dreq->sender,
					  .receiver = dreq->receiver,
					  .receiver_qpn = dreq->receiver_qpn };
	char name[NAME_SIZE];

	if (file < 0) {
		format_own_name(name);
		file = private_fd(openat(fabric_directory(), name,
					 O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW,
					 0600));
	}
	if (!write_entry(index, &logged))
		return false;
	log_entries++;
	return true;
}

void dreq_log_revoke(uint32_t index)
{
	log_entries -= write_entry(index, &(struct log_entry){});
}

static void execute(const char *name)
{
	int fd = openat(fabric_directory(), name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct log_entry logged;

	if (fd < 0)
		return;
	unlinkat(fabric_directory(), name, 0);
	while (read(fd, &logged, sizeof(logged)) == sizeof(logged))
		if (logged.sender)
			transport_send(&(struct cm_transport){ .kind = CM_TRANSPORT_REMOTE,
							       .here = logged.here,
							       .there = logged.there },
				       &(struct cm_message){ .type = CM_DREQ,
							     .transaction = logged.transaction,
							     .sender = logged.sender,
							     .receiver = logged.receiver,
							     .receiver_qpn = logged.receiver_qpn });
	close(fd);
}

static int is_log(const struct dirent *entry)
{
	return !strncmp(entry->d_name, PREFIX, strlen(PREFIX));
}

void dreq_logs_replay(void)
{
	struct dirent **entries;
	int count = config_get()->netdev ?
			    scandirat(fabric_directory(), ".", &entries, is_log, NULL) :
			    -1;

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		uint32_t member = strtoul(entries[i]->d_name + strlen(PREFIX), NULL, 10);

		/* An idle fabric starts afresh, so we may have been given the dead one's id. */
		if (member == member_self || !member_is_alive(member))
			execute(entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

void dreq_log_close(bool forked)
{
	char name[NAME_SIZE];

	if (file < 0)
		return;
	format_own_name(name);
	if (!forked && !log_entries)
		unlinkat(fabric_directory(), name, 0);
	close(file);
	file = -1;
	log_entries = 0;
}
