// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The system calls on the program's memory are made bare: sanitizers would take
 * them for the program's own, and our mremap() would call us back.
 */
#include "softhca/memory/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/fabric/arena.h"
#include "util/util.h"

#define PAGEMAP_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)
#define PAGEMAP_BATCH 512
/* Bounds the memory that exists twice. */
#define MOVE_STEP (UINT64_C(64) << 20)

/* Is given each run of pages that holds data. */
typedef bool run_visitor(int file, uint64_t start, uint64_t end, uint64_t shift);

static bool map_over(const struct vma *vma, int flags, int file)
{
	return syscall(SYS_mmap, vma->start, vma->end - vma->start, vma->protection,
		       flags | MAP_FIXED, file, file < 0 ? 0 : vma->start) != -1;
}

static bool transfer(long call, int file, uint64_t start, uint64_t end, uint64_t shift)
{
	while (start < end) {
		long done = syscall(call, file, start + shift, end - start, start);

		if (done <= 0)
			return false;
		start += done;
	}
	return true;
}

static bool write_to_file(int file, uint64_t start, uint64_t end, uint64_t shift)
{
	return transfer(SYS_pwrite64, file, start, end, shift);
}

static bool read_from_file(int file, uint64_t start, uint64_t end, uint64_t shift)
{
	return transfer(SYS_pread64, file, start, end, shift);
}

static bool move_from_file(int file, uint64_t start, uint64_t end, uint64_t shift)
{
	for (uint64_t size; start < end; start += size) {
		size = min_u64(end - start, MOVE_STEP);
		if (!read_from_file(file, start, start + size, shift))
			return false;
		sparse_file_punch(file, start, size);
	}
	return true;
}

/* A write fault gives a private mapping its own copy, whoever else is writing. */
static bool fault_in_copies(int file, uint64_t start, uint64_t end, uint64_t shift)
{
	(void)file;
	return !syscall(SYS_madvise, start + shift, end - start, MADV_POPULATE_WRITE);
}

/* By words, out of a sanitizer's sight: whole pages include an allocator's red zones. */
__attribute__((no_sanitize("address", "thread"))) static bool
copy_in_memory(int file, uint64_t start, uint64_t end, uint64_t shift)
{
	(void)file;
	for (; start < end; start += sizeof(long))
		*(long *)u64_to_ptr(start + shift) = *(volatile long *)u64_to_ptr(start);
	return true;
}

static bool visit_file_data(int file, const struct vma *vma, run_visitor *visit, uint64_t shift)
{
	size_t page = getpagesize();

	/* A search for the hole would run on past a short range, through its neighbours. */
	if (vma->end - vma->start <= 16 * page)
		return visit(file, vma->start, vma->end, shift);
	for (uint64_t at = vma->start; at < vma->end;) {
		off_t data = lseek(file, (off_t)at, SEEK_DATA);

		if (data < 0 || (uint64_t)data >= vma->end)
			return data >= 0 || errno == ENXIO;
		at = min_u64(lseek(file, data, SEEK_HOLE), vma->end);
		if (!visit(file, data, at, shift))
			return false;
	}
	return true;
}

/* What the page map does not tell, as to a process that cannot be dumped, counts as touched. */
static bool visit_touched(int file, const struct vma *vma, run_visitor *visit, uint64_t shift)
{
	int pagemap = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t page = getpagesize(), run = vma->start, at = vma->start;
	uint64_t entries[PAGEMAP_BATCH];
	bool good = true;

	while (good && at < vma->end) {
		size_t wanted = min_u64((vma->end - at) / page, PAGEMAP_BATCH);
		ssize_t size = pread(pagemap, entries, wanted * sizeof(*entries),
				     (off_t)(at / page * sizeof(*entries)));

		if (size <= 0)
			break;
		for (size_t i = 0; good && i < size / sizeof(*entries); i++, at += page) {
			if (entries[i] & PAGEMAP_PRESENT_OR_SWAPPED)
				continue;
			good = run == at || visit(file, run, at, shift);
			run = at + page;
		}
	}
	if (pagemap >= 0)
		close(pagemap);
	return good && (run == vma->end || visit(file, run, vma->end, shift));
}

/* The directory has two links of its own and one for each thread. */
bool pages_have_other_writers(void)
{
	struct stat tasks;

	return stat("/proc/self/task", &tasks) || tasks.st_nlink != 2 + 2;
}

/*
 * Until the returned descriptor is closed, a thread that writes to the range
 * sleeps. An absent anonymous page has nothing to protect, so a fault on it
 * sleeps too.
 */
static int stop_writers(const struct vma *vma)
{
	struct uffdio_range range = { .start = vma->start, .len = vma->end - vma->start };
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register watch = { .range = range, .mode = UFFDIO_REGISTER_MODE_WP };
	struct uffdio_writeprotect protect = { .range = range,
					       .mode = UFFDIO_WRITEPROTECT_MODE_WP };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);

	if (fd < 0)
		return -1;
	if (vma->kind == VMA_ANONYMOUS)
		watch.mode |= UFFDIO_REGISTER_MODE_MISSING;
	if (ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &watch) ||
	    ioctl(fd, UFFDIO_WRITEPROTECT, &protect)) {
		close(fd);
		return -1;
	}
	return fd;
}

/* A signal handler is one more writer. */
static void block_signals(sigset_t *before)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, before);
}

bool pages_share(int file, const struct vma *vma, bool other_writers)
{
	bool shared = false;
	sigset_t signals;
	int guard;

	/* The file may still hold a range that was unmapped while registered. */
	sparse_file_punch(file, vma->start, vma->end - vma->start);
	block_signals(&signals);
	guard = other_writers ? stop_writers(vma) : -1;
	if (!other_writers || guard >= 0)
		shared = visit_touched(file, vma, write_to_file, 0) &&
			 map_over(vma, MAP_SHARED, file);
	if (guard >= 0)
		close(guard);
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	return shared;
}

static bool has_joined_a_neighbour(const struct vma *range)
{
	uint64_t page = getpagesize();
	struct vma_walk walk;
	bool joined = false;
	struct vma vma;

	if (vma_walk_begin(&walk))
		return false;
	for (uint64_t at = range->start - page;
	     !joined && vma_walk_next(&walk, at, range->end + page, &vma); at = vma.end)
		joined = vma.start <= range->start && vma.end >= range->end &&
			 vma.end - vma.start > range->end - range->start;
	vma_walk_end(&walk);
	return joined;
}

/* The kernel joins only mappings whose flags agree, and allocators often add MAP_NORESERVE. */
static bool map_anonymous_over(const struct vma *vma)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	return (map_over(vma, flags | MAP_NORESERVE, -1) && has_joined_a_neighbour(vma)) ||
	       map_over(vma, flags, -1);
}

bool pages_unshare(int file, const struct vma *vma, bool other_writers)
{
	sigset_t signals;
	bool done;

	if (vma->protection != (PROT_READ | PROT_WRITE)) {
		char *copy = pages_allocate(vma->end - vma->start);

		/* Nobody can be writing, and nor can we. */
		if (copy) {
			pages_copy(file, vma, copy);
			pages_replace(copy, vma->start, vma->end - vma->start, vma->protection);
		}
		return copy;
	}
	if (other_writers) {
		done = map_over(vma, MAP_PRIVATE | MAP_NORESERVE, file) &&
		       visit_file_data(file, vma, fault_in_copies, 0);
		pages_defeat_mremap(vma->start);
		return done;
	}
	/* In place, so that the kernel can rejoin it to the mapping that it was cut from. */
	block_signals(&signals);
	done = map_anonymous_over(vma) && visit_file_data(file, vma, move_from_file, 0);
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	return done;
}

void pages_defeat_mremap(uint64_t start)
{
	syscall(SYS_madvise, start, getpagesize(), MADV_RANDOM);
}

void pages_copy(int file, const struct vma *vma, char *to)
{
	uint64_t shift = (uintptr_t)to - vma->start;

	if (vma->kind == VMA_ADOPTED)
		visit_file_data(file, vma, read_from_file, shift);
	else
		visit_touched(file, vma, copy_in_memory, shift);
}

void *pages_allocate(size_t size)
{
	long address = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return address == -1 ? NULL : u64_to_ptr(address);
}

void pages_replace(void *pages, uint64_t start, size_t size, int protection)
{
	syscall(SYS_mprotect, pages, size, protection);
	syscall(SYS_mremap, pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}
