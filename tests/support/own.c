// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/own.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

struct owned {
	LIST_ENTRY(owned) link;
	void *object;
	destructor *destroy;
	struct site site;
	bool inherited;
};

static LIST_HEAD(, owned) newest_first;

#define DESTRUCTOR(name, verb)       \
	int name(void *object)       \
	{                            \
		return verb(object); \
	}

DESTRUCTOR(destroy_context, ibv_close_device)
DESTRUCTOR(destroy_pd, ibv_dealloc_pd)
DESTRUCTOR(destroy_mr, ibv_dereg_mr)
DESTRUCTOR(destroy_channel, ibv_destroy_comp_channel)
DESTRUCTOR(destroy_cq, ibv_destroy_cq)
DESTRUCTOR(destroy_srq, ibv_destroy_srq)
DESTRUCTOR(destroy_qp, ibv_destroy_qp)
DESTRUCTOR(destroy_ah, ibv_destroy_ah)

static int destroy_memory(void *object)
{
	free(object);
	return 0;
}

static int destroy_fd(void *object)
{
	return close(*(int *)object) ? errno : 0;
}

void *own_at(struct site site, void *object, destructor *destroy)
{
	struct owned *entry;

	if (!object)
		fail_at(site, "cannot create the object: %s", strerror(errno));
	entry = malloc(sizeof(*entry));
	if (!entry)
		fail_at(site, "out of memory");
	*entry = (struct owned){ .object = object, .destroy = destroy, .site = site };
	LIST_INSERT_HEAD(&newest_first, entry, link);
	return object;
}

void *own_zeroed(size_t size)
{
	return own_with(calloc(1, size), destroy_memory);
}

int own_fd(int fd)
{
	int *copy;

	assert_return_code(fd, errno);
	copy = own_zeroed(sizeof(*copy));
	*copy = fd;
	return *own_with(copy, destroy_fd);
}

static struct owned *find(const void *object)
{
	struct owned *entry;

	LIST_FOREACH(entry, &newest_first, link)
		if (entry->object == object)
			return entry;
	fail_at(HERE, "%p is not owned", object);
}

static void drop(struct owned *entry)
{
	LIST_REMOVE(entry, link);
	free(entry);
}

int release(void *object)
{
	struct owned *entry = find(object);
	int error = entry->destroy(object);

	if (!error)
		drop(entry);
	return error;
}

void disown(void *object)
{
	drop(find(object));
}

bool release_all(void)
{
	struct owned *entry, *older;
	bool clean = true;

	for (entry = LIST_FIRST(&newest_first); entry && !entry->inherited; entry = older) {
		int error = entry->destroy(entry->object);

		if (error) {
			print_error("%s:%d: cannot destroy the object made here: %s\n",
				    entry->site.file, entry->site.line, strerror(error));
			clean = false;
		}
		older = LIST_NEXT(entry, link);
		drop(entry);
	}
	return clean;
}

void own_after_fork(void)
{
	struct owned *entry;

	LIST_FOREACH(entry, &newest_first, link)
		entry->inherited = true;
}
