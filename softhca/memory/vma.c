// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/util.h"

/* Up to here, faulting the pages in is cheaper than asking about them. */
#define POPULATE_LIMIT (UINT64_C(64) << 10)

/* PROCMAP_QUERY of Linux 6.11, which finds a mapping without listing those before it. */
struct map_query {
	uint64_t size, flags, address;
	uint64_t start, end, permissions, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define MAP_QUERY_PROTECTION 0x07 /* the bits are PROT_READ, PROT_WRITE and PROT_EXEC */
#define MAP_QUERY_SHARED 0x08
#define MAP_QUERY_OR_NEXT 0x10

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static enum vma_kind classify(const char *name, bool shared)
{
	if (starts_with(name, "/memfd:" ADOPTION_FILE_NAME " "))
		return shared ? VMA_ADOPTED : VMA_RETURNED;
	if (!shared && (!*name || !strcmp(name, "[heap]") || starts_with(name, "[anon:")))
		return VMA_ANONYMOUS;
	return VMA_OTHER;
}

static int next_by_query(struct vma_walk *walk, uint64_t from, struct vma *vma)
{
	struct map_query query = { .size = sizeof(query),
				   .flags = MAP_QUERY_OR_NEXT,
				   .address = from,
				   .name_size = sizeof(walk->text),
				   .name = (uintptr_t)walk->text };

	walk->text[0] = '\0';
	if (ioctl(walk->fd, MAP_QUERY, &query))
		return errno;
	*vma = (struct vma){ .start = query.start,
			     .end = query.end,
			     .offset = query.offset,
			     .protection = (int)(query.permissions & MAP_QUERY_PROTECTION),
			     .kind = classify(walk->text, query.permissions & MAP_QUERY_SHARED) };
	return 0;
}

static char *next_line(struct vma_walk *walk)
{
	for (;;) {
		char *line = walk->text + walk->parsed;
		size_t left = walk->filled - walk->parsed;
		char *end = memchr(line, '\n', left);
		ssize_t size;

		if (end) {
			*end = '\0';
			walk->parsed = end + 1 - walk->text;
			return line;
		}
		memmove(walk->text, line, left);
		size = read(walk->fd, walk->text + left, sizeof(walk->text) - left);
		if (size <= 0)
			return NULL;
		walk->parsed = 0;
		walk->filled = left + size;
	}
}

/* Lines read "start-end rwxp offset major:minor inode name". */
static bool next_by_text(struct vma_walk *walk, uint64_t from, struct vma *vma)
{
	for (char *text; (text = next_line(walk));) {
		const char *rights;

		vma->start = strtoull(text, &text, 16);
		vma->end = strtoull(text + 1, &text, 16);
		if (vma->end <= from)
			continue;
		rights = text + 1;
		vma->protection = (rights[0] == 'r' ? PROT_READ : 0) |
				  (rights[1] == 'w' ? PROT_WRITE : 0) |
				  (rights[2] == 'x' ? PROT_EXEC : 0);
		vma->offset = strtoull(rights + 4, &text, 16);
		for (int field = 0; field < 2; field++)
			text = strchrnul(text + 1, ' ');
		vma->kind = classify(text + strspn(text, " "), rights[3] == 's');
		return true;
	}
	return false;
}

int vma_walk_begin(struct vma_walk *walk)
{
	walk->by_text = false;
	walk->parsed = walk->filled = 0;
	walk->fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	return walk->fd < 0 ? errno : 0;
}

void vma_walk_end(struct vma_walk *walk)
{
	close(walk->fd);
}

bool vma_walk_next(struct vma_walk *walk, uint64_t from, uint64_t to, struct vma *vma)
{
	if (from >= to)
		return false;
	*vma = (struct vma){};
	if (!walk->by_text) {
		int error = next_by_query(walk, from, vma);

		if (error == ENOENT)
			return false;
		walk->by_text = error != 0;
	}
	if ((walk->by_text && !next_by_text(walk, from, vma)) || vma->start >= to)
		return false;
	if (vma->start < from) {
		vma->offset += from - vma->start;
		vma->start = from;
	}
	vma->end = min_u64(vma->end, to);
	return true;
}

int vma_check_range(uint64_t start, uint64_t end, int protection)
{
	uint64_t at = ALIGN_DOWN(start, getpagesize());
	struct vma_walk walk;
	struct vma vma;
	int error;

	if (end - at <= POPULATE_LIMIT &&
	    !madvise(u64_to_ptr(at), end - at,
		     protection & PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return 0;
	error = vma_walk_begin(&walk);
	if (error)
		return error;
	while (vma_walk_next(&walk, at, end, &vma) && vma.start == at &&
	       (vma.protection & protection) == protection)
		at = vma.end;
	vma_walk_end(&walk);
	return at == end ? 0 : EFAULT;
}
