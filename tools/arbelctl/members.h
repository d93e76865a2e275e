/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A fabric, seen from outside: we take no slot and no lock. Its files are read and
 * never mapped, since reading a hole through a mapping would fill it. What they
 * hold is input, and may change between any two reads.
 */
#ifndef ARBELCTL_MEMBERS_H
#define ARBELCTL_MEMBERS_H

#include <sys/types.h>

#include "softhca/layout/message.h"
#include "softhca/layout/segment.h"

struct process {
	uint32_t member; /* 0 if the slot is free */
	uint32_t life;
	pid_t pid; /* 0 if our namespace cannot name it */
	int segment; /* or -1 */
};

/* By slot. */
extern struct process processes[FABRIC_MEMBERS];

/* Brings `processes` up to date, or reports why not. A fabric that does not exist has none. */
bool members_refresh(void);

/* A pid of 0 matches every process. */
static inline bool process_matches(const struct process *process, pid_t pid)
{
	return process->member && (!pid || process->pid == pid);
}

void report_no_match(pid_t pid);

/* The process that has a QP, or NULL. */
const struct process *owner_of_qp(uint32_t number);

bool process_is_stopped(const struct process *process);

/* Connects, and waits for its agent's greeting. Returns the socket, or -1 with errno set. */
int process_greet(struct process *process);

/* Returns 0 or an errno. */
int process_ask(int socket, struct message *message);

/* Gets its segment, unless we have it. Returns 0 or an errno. */
int process_open(struct process *process);

/* What an errno of those three means. */
const char *process_trouble(int error);

/* False, with zeros, if the place is not in the segment. */
bool process_read(const struct process *process, uint64_t place, void *data, size_t size);

/* Reads the first entry, from *index on, that does not lie in a hole. False if there is none. */
bool process_next(const struct process *process, uint64_t table, size_t table_size, uint32_t *index,
		  void *entry, size_t size);

#define FIELD_SIZE(field) sizeof(((struct segment *)NULL)->field)

#define for_each_entry(process, table, index, entry)                                             \
	for (uint32_t(index) = 0;                                                                \
	     process_next(process, offsetof(struct segment, table), FIELD_SIZE(table), &(index), \
			  entry, sizeof(*(entry)));                                              \
	     (index)++)

#define read_entry(process, table, index, entry)                                                   \
	process_read(process, offsetof(struct segment, table) + (index) * sizeof(*(entry)), entry, \
		     sizeof(*(entry)))

#define read_field(process, field, value) read_entry(process, field, 0, value)

#endif
