// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/shared-file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "softhca/base/fd.h"
#include "softhca/fabric/client.h"
#include "softhca/fabric/peer.h"
#include "softhca/memory/notifier.h"
#include "softhca/memory/paging.h"
#include "softhca/memory/process.h"

#define POPULATE_STEP (UINT64_C(2) << 20)
/* All that a mapping may have but userfaultfd's flags. */
#define FLAGS_WITHOUT_HANDLER "rd wr ex sh mr mw me ms lo lf sr rr dc de ac nr ht dd sd hg nh sl"

/* The private half of each of the segment's files. */
static struct source {
	struct vma mapping;
	int fd; /* O_PATH, as closing any other kind would drop the program's locks on the file */
	uint32_t serial;
	unsigned int users;
	bool may_fill; /* its file system has a size limit */
} sources[MAX_SHARED_FILES];

uint64_t shared_file_ipc_namespace(void)
{
	struct stat status;

	return stat("/proc/thread-self/ns/ipc", &status) ? 0 : status.st_ino;
}

static int open_if_same(int at, const char *path, const struct vma *vma)
{
	int fd = openat(at, path, O_PATH | O_CLOEXEC);
	struct stat status;

	if (fd >= 0 && (fstat(fd, &status) || status.st_dev != vma->device ||
			status.st_ino != vma->inode || !S_ISREG(status.st_mode))) {
		close(fd);
		return -1;
	}
	return fd;
}

/* By its name; through map_files, which takes a privilege; or by a descriptor of the program's. */
static int find_file(const struct vma *vma, const char *name)
{
	int fd = open_if_same(AT_FDCWD, name, vma);
	struct dirent *entry;
	char path[64];
	DIR *open_files;

	snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, vma->start,
		 vma->end);
	if (fd < 0)
		fd = open_if_same(AT_FDCWD, path, vma);
	/* Shared anonymous memory has no descriptor. */
	if (fd >= 0 || !strcmp(name, "/dev/zero (deleted)"))
		return fd;
	open_files = opendir("/proc/thread-self/fd");
	while (open_files && fd < 0 && (entry = readdir(open_files)))
		fd = open_if_same(dirfd(open_files), entry->d_name, vma);
	if (open_files)
		closedir(open_files);
	return fd;
}

static enum unmapped_reason open_source(struct source *source, struct shared_file *file)
{
	const struct vma *vma = &source->mapping;
	enum unmapped_reason reason = MAPPED;
	struct statfs system;
	struct stat status;

	source->fd = -1;
	if (!strncmp(vma->name, "/SYSV", strlen("/SYSV"))) {
		file->ipc_namespace = shared_file_ipc_namespace();
		file->shmid = (int)vma->inode;
		return file->ipc_namespace ? MAPPED : UNMAPPED_NO_FILE;
	}
	source->fd = private_fd(find_file(vma, vma->name));
	if (source->fd < 0)
		return UNMAPPED_NO_FILE;
	if (fstatfs(source->fd, &system) || fstat(source->fd, &status) ||
	    (system.f_type != TMPFS_MAGIC && system.f_type != HUGETLBFS_MAGIC))
		reason = UNMAPPED_KIND;
	else if (system.f_blocks || system.f_type == HUGETLBFS_MAGIC)
		source->may_fill = true;
	/* A peer's fault on a hole would not reach the program's handler. */
	else if (status.st_blocks * S_BLKSIZE < status.st_size &&
		 !vma_has_only_flags(vma->start, FLAGS_WITHOUT_HANDLER))
		reason = UNMAPPED_ATTRIBUTES;
	if (reason)
		close(source->fd);
	return reason;
}

static bool is_same_view(const struct vma *a, const struct vma *b)
{
	return a->device == b->device && a->inode == b->inode &&
	       a->start - a->offset == b->start - b->offset && a->protection == b->protection;
}

/* The one that already covers the range, or else a free one, or NULL. */
static struct source *choose_source(const struct vma *range)
{
	struct source *unused = NULL;

	for (struct source *source = sources; source < sources + MAX_SHARED_FILES; source++) {
		if (!source->users)
			unused = unused ?: source;
		else if (is_same_view(&source->mapping, range) &&
			 source->mapping.start <= range->start && source->mapping.end >= range->end)
			return source;
	}
	return unused;
}

static enum unmapped_reason make_source(struct source *source, const struct vma *first,
					uint64_t end)
{
	struct shared_file *file = &self.map.tables->files[source - sources];
	static uint32_t generation;
	enum unmapped_reason reason;

	*source = (struct source){ .mapping = *first };
	*file = (struct shared_file){ .start = first->start,
				      .end = end,
				      .offset = first->offset,
				      .writable = first->protection & PROT_WRITE };
	reason = open_source(source, file);
	if (reason)
		return reason;
	source->mapping.end = end;
	source->serial =
		(++generation % (UINT32_MAX / MAX_SHARED_FILES - 1) + 1) * MAX_SHARED_FILES +
		(source - sources);
	atomic_store(&file->serial, source->serial);
	return MAPPED;
}

/* A card's registration fails on a full file system. A peer would get SIGBUS instead. */
static bool populate(const struct mr *mr, bool writable)
{
	for (uint64_t at = mr->pages.start; at < mr->pages.end; at += POPULATE_STEP) {
		if (!paging_probe(at, min_u64(mr->pages.end - at, POPULATE_STEP), writable))
			return false;
		device_yield();
	}
	return true;
}

enum unmapped_reason shared_file_acquire(struct mr *mr, struct vma_walk *walk, struct vma first)
{
	struct region *region = mr->shared;
	enum unmapped_reason reason;
	struct vma range = first, next;
	struct source *source;
	char name[PATH_MAX];

	if (!process_is_dumpable())
		return UNMAPPED_UNDUMPABLE;
	snprintf(name, sizeof(name), "%s", first.name);
	first.name = name;
	/* madvise() cuts a mapping into several. */
	for (; range.end < mr->pages.end; range.end = next.end)
		if (!vma_walk_find(walk, range.end, &next) || next.kind != VMA_SHARED ||
		    !is_same_view(&first, &next))
			return UNMAPPED_KIND;
	source = choose_source(&range);
	if (!source)
		return UNMAPPED_TOO_MANY;
	reason = source->users ? MAPPED : make_source(source, &first, range.end);
	if (reason)
		return reason;
	source->users++;
	mr->file = source->serial;
	if (source->may_fill && !populate(mr, first.protection & PROT_WRITE))
		return UNMAPPED_RESOURCES;

	notifier_lock();
	region->mapped_start = mr->file;
	if (!(region->flags & REGION_GUARDED))
		store_release(&region->flags, region->flags | REGION_IN_FILE);
	notifier_unlock();
	return MAPPED;
}

void shared_file_release(uint32_t serial)
{
	struct source *source = &sources[serial % MAX_SHARED_FILES];

	if (--source->users)
		return;
	atomic_store(&self.map.tables->files[source - sources].serial, 0);
	if (source->fd >= 0)
		close(source->fd);
	clients_recall_file(serial);
}

bool shared_file_lookup(uint32_t serial, int *fd)
{
	const struct source *source = &sources[serial % MAX_SHARED_FILES];

	*fd = source->fd;
	return source->users && source->serial == serial;
}

void shared_files_forget(void)
{
	for (struct source *source = sources; source < sources + MAX_SHARED_FILES; source++) {
		if (source->users && source->fd >= 0)
			close(source->fd);
		source->users = 0;
	}
}
