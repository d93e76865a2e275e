// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls on the program's memory are made bare, or sanitizers would take them for its own. */
#include "softhca/memory/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/fabric/arena.h"
#include "util/util.h"

#define PAGEMAP_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)
#define PAGEMAP_BATCH 128

static bool transfer(long call, int file, uint64_t start, uint64_t end, uint64_t memory)
{
	for (long done; start < end; start += done, memory += done) {
		done = syscall(call, file, memory, end - start, start);
		if (done <= 0)
			return false;
	}
	return true;
}

/* What the page map does not tell counts as touched. */
static bool write_touched(int file, uint64_t start, uint64_t end)
{
	long pagemap =
		syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t page = getpagesize(), run = start, entries[PAGEMAP_BATCH];
	bool good = true;

	for (uint64_t at = start; good && at < end;) {
		size_t wanted = min_u64((end - at) / page, PAGEMAP_BATCH);
		long size = syscall(SYS_pread64, pagemap, entries, wanted * sizeof(*entries),
				    at / page * sizeof(*entries));

		if (size <= 0)
			break;
		for (size_t i = 0; good && i < size / sizeof(*entries); i++, at += page) {
			if (entries[i] & PAGEMAP_PRESENT_OR_SWAPPED)
				continue;
			good = transfer(SYS_pwrite64, file, run, at, run);
			run = at + page;
		}
	}
	if (pagemap >= 0)
		syscall(SYS_close, pagemap);
	return good && transfer(SYS_pwrite64, file, run, end, run);
}

/* SEEK_HOLE would run on through all the data that follows, so each page is asked about. */
bool pages_copy(int file, uint64_t start, uint64_t end, uint64_t to)
{
	uint64_t page = getpagesize();

	for (uint64_t at = start; at < end;) {
		off_t data = lseek(file, (off_t)at, SEEK_DATA);

		if (data < 0 || (uint64_t)data >= end)
			return data >= 0 || errno == ENXIO;
		for (at = data + page; at < end && lseek(file, (off_t)at, SEEK_DATA) == (off_t)at;)
			at += page;
		if (!transfer(SYS_pread64, file, data, at, to + (data - start)))
			return false;
	}
	return true;
}

bool pages_move(uint64_t from, uint64_t to, uint64_t size)
{
	return mremap(u64_to_ptr(from), size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
		      u64_to_ptr(to)) != MAP_FAILED;
}

__attribute__((no_sanitize("address"))) uint64_t pages_prepare(uint64_t start, uint64_t end)
{
	void *spare = mmap(NULL, end - start, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	volatile char *first = u64_to_ptr(start);

	/* The pieces of a mapping can be joined again only if it was written before it was cut. */
	__atomic_fetch_or(first, 0, __ATOMIC_RELAXED);
	return spare == MAP_FAILED ? 0 : (uintptr_t)spare;
}

bool pages_share(int file, uint64_t start, uint64_t end, uint64_t spare)
{
	void *pages = u64_to_ptr(start);
	uint64_t size = end - start;

	/* A peer may have written to the file after these addresses were last unmapped. */
	sparse_file_punch(file, start, size);
	if (write_touched(file, start, end) && pages_move(start, spare, size)) {
		/* Without rights at first, or MCL_FUTURE would fill the holes. */
		if (mmap(pages, size, PROT_NONE, MAP_SHARED | MAP_FIXED, file, (off_t)start) ==
			    pages &&
		    !mprotect(pages, size, PROT_READ | PROT_WRITE)) {
			madvise(u64_to_ptr(spare), size, MADV_DONTNEED);
			return true;
		}
		pages_move(spare, start, size);
	}
	sparse_file_punch(file, start, size);
	return false;
}

bool pages_unshare(int file, uint64_t start, uint64_t end, uint64_t spare)
{
	bool moved = pages_copy(file, start, end, spare) && pages_move(spare, start, end - start);

	if (moved)
		sparse_file_punch(file, start, end - start);
	else
		madvise(u64_to_ptr(spare), end - start, MADV_DONTNEED);
	return moved;
}

void pages_safeguard(uint64_t start, uint64_t end)
{
	void *pages = u64_to_ptr(start);

	/* A child would write to its parent. */
	madvise(pages, end - start, MADV_DONTFORK);
	/* Discarded pages would not read as zeros. RLIMIT_MEMLOCK may not allow this one. */
	syscall(SYS_mlock2, pages, end - start, MLOCK_ONFAULT);
	/* The mapping would grow over the pages of its neighbours, were it all of one kind. */
	madvise(pages, getpagesize(), MADV_RANDOM);
}
