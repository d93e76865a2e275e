// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/will.h"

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
struct clause {
	struct in6_addr here, there;
	uint64_t transaction;
	uint32_t sender; /* 0 in a hole */
	uint32_t receiver, receiver_qpn;
	uint32_t reserved;
};

static int file = -1;
static uint32_t clauses;

static void format_own_name(char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, PREFIX "%u", member_self);
}

static bool write_clause(uint32_t index, const struct clause *clause)
{
	return pwrite(file, clause, sizeof(*clause), (off_t)(index * sizeof(*clause))) ==
	       sizeof(*clause);
}

bool will_add(uint32_t index, const struct trunk *trunk, const struct cm_message *dreq)
{
	const struct clause clause = { .here = trunk->here,
				       .there = trunk->there,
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
	if (!write_clause(index, &clause))
		return false;
	clauses++;
	return true;
}

void will_revoke(uint32_t index)
{
	clauses -= write_clause(index, &(struct clause){});
}

static void execute(const char *name)
{
	int fd = openat(fabric_directory(), name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct clause clause;

	if (fd < 0)
		return;
	unlinkat(fabric_directory(), name, 0);
	while (read(fd, &clause, sizeof(clause)) == sizeof(clause))
		if (clause.sender)
			trunk_send(&(struct trunk){ .kind = TRUNK_REMOTE,
						    .here = clause.here,
						    .there = clause.there },
				   &(struct cm_message){ .type = CM_DREQ,
							 .transaction = clause.transaction,
							 .sender = clause.sender,
							 .receiver = clause.receiver,
							 .receiver_qpn = clause.receiver_qpn });
	close(fd);
}

static int is_will(const struct dirent *entry)
{
	return !strncmp(entry->d_name, PREFIX, strlen(PREFIX));
}

void wills_execute(void)
{
	struct dirent **entries;
	int count = config_get()->netdev ?
			    scandirat(fabric_directory(), ".", &entries, is_will, NULL) :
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

void will_close(bool forked)
{
	char name[NAME_SIZE];

	if (file < 0)
		return;
	format_own_name(name);
	if (!forked && !clauses)
		unlinkat(fabric_directory(), name, 0);
	close(file);
	file = -1;
	clauses = 0;
}
