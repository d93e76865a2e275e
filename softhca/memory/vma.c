// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "softhca/base/fd.h"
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

enum proc_file {
	MAPS,
	STATUS,
	SMAPS,
};

static int reserve[] = { [MAPS] = -1, [STATUS] = -1, [SMAPS] = -1 };

/* Bare calls, here and below, as libc's are cancellation points and munmap() is none. */
static int open_file(const char *whose, enum proc_file file)
{
	static const char *const names[] = {
		[MAPS] = "maps", [STATUS] = "status", [SMAPS] = "smaps"
	};
	char path[32];

	stpcpy(stpcpy(stpcpy(stpcpy(path, "/proc/"), whose), "/"), names[file]);
	return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

void vma_reserve(void)
{
	for (enum proc_file file = MAPS; file <= STATUS; file++)
		if (reserve[file] < 0)
			reserve[file] = private_fd(open_file("self", file));
}

void vma_unreserve(void)
{
	for (enum proc_file file = MAPS; file <= STATUS; file++) {
		if (reserve[file] >= 0)
			syscall(SYS_close, reserve[file]);
		reserve[file] = -1;
	}
}

static int begin_reading(struct vma_walk *walk, enum proc_file file)
{
	walk->by_text = walk->only_shared = false;
	walk->parsed = walk->filled = walk->offset = 0;
	walk->fd = open_file("thread-self", file);
	if (walk->fd < 0 && reserve[file] >= 0)
		walk->fd = reserve[file];
	return walk->fd < 0 ? errno : 0;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static enum vma_kind classify(const struct vma *vma, bool shared)
{
	if (!shared)
		return !*vma->name || !strcmp(vma->name, "[heap]") ? VMA_ANONYMOUS : VMA_OTHER;
	if (starts_with(vma->name, "/memfd:" ADOPTION_FILE_NAME " ") && vma->offset == vma->start)
		return VMA_ADOPTED;
	if (starts_with(vma->name, "/memfd:" ADOPTION_FILE_NAME " ") ||
	    starts_with(vma->name, "/memfd:arbel-segment ") ||
	    starts_with(vma->name, "/memfd:arbel-rings "))
		return VMA_DEVICE;
	if (starts_with(vma->name, "/[aio]") || starts_with(vma->name, "anon_inode:[io_uring]"))
		return VMA_IO_RING;
	return VMA_SHARED;
}

static int next_by_query(struct vma_walk *walk, uint64_t from, struct vma *vma)
{
	struct map_query query = { .size = sizeof(query),
				   .flags = MAP_QUERY_OR_NEXT |
					    (walk->only_shared ? MAP_QUERY_SHARED : 0),
				   .address = from,
				   .name_size = sizeof(walk->text),
				   .name = (uintptr_t)walk->text };

	walk->text[0] = '\0';
	if (ioctl(walk->fd, MAP_QUERY, &query))
		return errno;
	*vma = (struct vma){ .start = query.start,
			     .end = query.end,
			     .offset = query.offset,
			     .device = makedev(query.major, query.minor),
			     .inode = query.inode,
			     .name = walk->text,
			     .protection = (int)(query.permissions & MAP_QUERY_PROTECTION) };
	vma->kind = classify(vma, query.permissions & MAP_QUERY_SHARED);
	return 0;
}

/* A line that is longer than the buffer ends the file. */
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
		size = syscall(SYS_pread64, walk->fd, walk->text + left, sizeof(walk->text) - left,
			       walk->offset);
		if (size <= 0)
			return NULL;
		walk->offset += size;
		walk->parsed = 0;
		walk->filled = left + size;
	}
}

/* Lines read "start-end rwxp offset major:minor inode name". */
static bool next_by_text(struct vma_walk *walk, uint64_t from, struct vma *vma)
{
	for (char *text; (text = next_line(walk));) {
		const char *rights;
		unsigned int major;

		vma->start = strtoull(text, &text, 16);
		vma->end = strtoull(text + 1, &text, 16);
		if (vma->end <= from)
			continue;
		rights = text + 1;
		vma->protection = (rights[0] == 'r' ? PROT_READ : 0) |
				  (rights[1] == 'w' ? PROT_WRITE : 0) |
				  (rights[2] == 'x' ? PROT_EXEC : 0);
		vma->offset = strtoull(rights + 4, &text, 16);
		major = strtoul(text, &text, 16);
		vma->device = makedev(major, strtoul(text + 1, &text, 16));
		vma->inode = strtoull(text, &text, 10);
		vma->name = text + strspn(text, " ");
		vma->kind = classify(vma, rights[3] == 's');
		return true;
	}
	return false;
}

int vma_walk_begin(struct vma_walk *walk)
{
	return begin_reading(walk, MAPS);
}

void vma_walk_end(struct vma_walk *walk)
{
	if (walk->fd != reserve[MAPS] && walk->fd != reserve[STATUS])
		syscall(SYS_close, walk->fd);
}

bool vma_walk_find(struct vma_walk *walk, uint64_t from, struct vma *vma)
{
	*vma = (struct vma){};
	if (!walk->by_text) {
		int error = next_by_query(walk, from, vma);

		if (!error || error == ENOENT)
			return !error;
		walk->by_text = true;
	}
	return next_by_text(walk, from, vma);
}

bool vma_walk_next(struct vma_walk *walk, uint64_t from, uint64_t to, struct vma *vma)
{
	if (from >= to || !vma_walk_find(walk, from, vma) || vma->start >= to)
		return false;
	if (vma->start < from) {
		vma->offset += from - vma->start;
		vma->start = from;
	}
	vma->end = min_u64(vma->end, to);
	return true;
}

static bool ends_past_its_file(const struct vma *vma)
{
	void *last = u64_to_ptr(ALIGN_DOWN(vma->end - 1, getpagesize()));

	return vma->inode && madvise(last, getpagesize(), MADV_POPULATE_READ) && errno == EFAULT;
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
	       (vma.protection & protection) == protection && !ends_past_its_file(&vma))
		at = vma.end;
	vma_walk_end(&walk);
	return at == end ? 0 : EFAULT;
}

/* Each flag is two letters and a space. */
static bool are_among(const char *flags, const char *allowed)
{
	for (flags += strspn(flags, " "); *flags; flags += 2 + strspn(flags + 2, " "))
		if (!flags[1] || !strstr(allowed, (char[]){ flags[0], flags[1], '\0' }))
			return false;
	return true;
}

/* An entry's first line begins with its range, in lower case, and its last has the flags. */
bool vma_has_only_flags(uint64_t address, const char *allowed)
{
	bool inside = false, good = false;
	struct vma_walk walk;

	if (begin_reading(&walk, SMAPS))
		return false;
	for (char *line; (line = next_line(&walk));) {
		if (!inside) {
			inside = strchr("0123456789abcdef", *line) &&
				 strtoull(line, &line, 16) <= address &&
				 address < strtoull(line + 1, NULL, 16);
		} else if (starts_with(line, "ProtectionKey:")) {
			if (strtoul(strchr(line, ':') + 1, NULL, 10))
				break;
		} else if (starts_with(line, "VmFlags:")) {
			good = are_among(strchr(line, ':') + 1, allowed);
			break;
		}
	}
	vma_walk_end(&walk);
	return good;
}

bool vma_read_status(struct process_status *status)
{
	struct vma_walk walk;

	*status = (struct process_status){};
	if (begin_reading(&walk, STATUS))
		return false;
	for (char *line; (line = next_line(&walk));) {
		unsigned long *value = starts_with(line, "VmPin:")   ? &status->pinned :
				       starts_with(line, "Threads:") ? &status->threads :
				       starts_with(line, "Seccomp:") ? &status->seccomp :
								       NULL;

		if (value)
			*value = strtoul(strchr(line, ':') + 1, NULL, 10);
	}
	vma_walk_end(&walk);
	return status->threads;
}
