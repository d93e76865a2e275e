// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/workload.h"

#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/chance.h"
#include "tests/support/client.h"
#include "tests/support/process.h"
#include "tests/support/uring.h"

#define STEPS 70
#define BUFFERS 3
#define REGIONS 2
#define MOST_PAGES 48
#define FILE_SIZE (4 * PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* Its first page is kept for a semaphore, and the next FILE_SIZE bytes for the kernel's reads. */
static struct buffer {
	uint8_t *data; /* whole pages */
	size_t size;
	void *block; /* if it came from malloc() */
	bool is_left_out_of_forks, has_attributes, is_locked;
	struct region {
		size_t offset, size; /* of none, 0 */
		struct ibv_mr *mr;
	} regions[REGIONS];
} buffers[BUFFERS];

static struct client *client;
static struct journal *journal;
static const char *action;
static unsigned int step;
static int file;
static bool has_obstacle; /* a ring or a thread that libc did not tell the device of */

/* What is under way on a buffer, which must then stay mapped. */
static struct buffer *slept_on, *pinned, *being_read;
static pthread_t sleeper;
static aio_context_t aio;

static void observe(int64_t value)
{
	assert_true(journal->count < MAX_OBSERVATIONS);
	journal->seen[journal->count++] = (struct observation){ action, step, value };
}

static void observe_call(long result)
{
	observe(result < 0 ? -errno : 0);
}

static void observe_bytes(const uint8_t *data, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += sizeof(hash))
		hash = (hash ^ *(const uint64_t *)(data + at)) * UINT64_C(0x100000001b3);
	observe((int64_t)hash);
}

/* The part of a buffer that nothing else may be writing. */
static size_t free_from(const struct buffer *buffer)
{
	return buffer == being_read ? PAGE + FILE_SIZE : PAGE;
}

static void look(struct buffer *buffer)
{
	observe_bytes(buffer->data + free_from(buffer), buffer->size - free_from(buffer));
}

static void store(struct buffer *buffer)
{
	size_t offset = free_from(buffer) + pick(buffer->size - free_from(buffer));

	fill_pattern(buffer->data + offset, pick(buffer->size - offset), pick(1000));
}

static void deregister(struct region *region)
{
	if (region->mr)
		assert_ok(ibv_dereg_mr(region->mr));
	*region = (struct region){};
}

static void toggle_region(struct buffer *buffer)
{
	struct region *region = &buffer->regions[pick(REGIONS)];

	if (region->size) {
		deregister(region);
		return;
	}
	region->offset = one_in(2) ? 0 : pick(buffer->size / 2);
	if (one_in(2))
		region->offset = ALIGN_DOWN(region->offset, PAGE);
	region->size = buffer->size - region->offset - (one_in(2) ? 0 : pick(buffer->size / 4));
	if (client) {
		region->mr = ibv_reg_mr(client->server->pd, buffer->data + region->offset,
					region->size, ACCESS_ALL);
		assert_non_null(region->mr);
	}
}

static void have_peer_write(struct buffer *buffer)
{
	const struct region *region = &buffer->regions[pick(REGIONS)];
	size_t offset = max_u64(region->offset, free_from(buffer));
	size_t end = region->offset + region->size;
	uint32_t seed = pick(1000);

	if (offset < end && client)
		assert_shared(client,
			      &((struct ibv_mr){ .addr = buffer->data + offset,
						 .length = end - offset,
						 .rkey = region->mr->rkey }),
			      seed);
	else if (offset < end)
		fill_pattern(buffer->data + offset, end - offset, seed);
}

static bool is_busy(const struct buffer *buffer)
{
	return buffer == slept_on || buffer == pinned || buffer == being_read;
}

/* As a cache of registrations does, after the memory has gone. */
static void deregister_all(struct buffer *buffer)
{
	for (int i = 0; i < REGIONS; i++)
		deregister(&buffer->regions[i]);
}

static size_t any_size(void)
{
	return (MOST_PAGES / 4 + pick(MOST_PAGES * 3 / 4)) * PAGE;
}

static uint8_t *first_page_of(void *block)
{
	return u64_to_ptr(ALIGN_UP((uintptr_t)block, PAGE));
}

static void replace(struct buffer *buffer)
{
	struct buffer old = *buffer;

	if (is_busy(buffer))
		return;
	if (old.block)
		free(old.block);
	else if (old.data)
		assert_ok(munmap(old.data, old.size));
	*buffer = (struct buffer){ .size = any_size() };
	if (one_in(3)) {
		buffer->block = calloc(1, buffer->size + PAGE);
		buffer->data = first_page_of(buffer->block);
	} else {
		buffer->data = mmap(NULL, buffer->size, READ_WRITE,
				    ANONYMOUS | (one_in(3) ? MAP_NORESERVE : 0), -1, 0);
	}
	store(buffer);
	deregister_all(&old);
}

static void resize(struct buffer *buffer)
{
	size_t size = any_size(), kept = min_u64(size, buffer->size);

	/* With attributes it may be several mappings; and pinned pages stay where they are. */
	if (is_busy(buffer) || buffer->has_attributes || pinned)
		return;
	if (buffer->block) {
		size_t skew = buffer->data - (uint8_t *)buffer->block;

		buffer->block = realloc(buffer->block, size + PAGE);
		buffer->data = first_page_of(buffer->block);
		memmove(buffer->data, (uint8_t *)buffer->block + skew, kept);
		memset(buffer->data + kept, 0, size - kept);
	} else {
		buffer->data = mremap(buffer->data, buffer->size, size, MREMAP_MAYMOVE);
		assert_true(buffer->data != MAP_FAILED);
	}
	buffer->size = size;
	deregister_all(buffer);
}

static void discard(struct buffer *buffer)
{
	size_t offset = free_from(buffer) + pick(4) * PAGE, size = (1 + pick(3)) * PAGE;

	if (buffer->is_locked || buffer == pinned)
		return;
	if (one_in(2)) {
		observe_call(madvise(buffer->data + offset, size, MADV_DONTNEED));
	} else {
		observe_call(syscall(SYS_madvise, buffer->data + offset, size, MADV_FREE));
		memset(buffer->data + offset, 1, size);
	}
}

static void set_attribute(struct buffer *buffer)
{
	static const int advice[] = {
		MADV_DONTDUMP, MADV_DODUMP, MADV_WIPEONFORK, MADV_KEEPONFORK,
		MADV_DONTFORK, MADV_DOFORK, MADV_HUGEPAGE,   MADV_NOHUGEPAGE
	};
	int chosen = advice[pick(ARRAY_SIZE(advice))];

	/* On the heap they would outlast the block. */
	if (buffer->block)
		return;
	buffer->has_attributes = true;
	if (one_in(4)) {
		buffer->is_locked = !buffer->is_locked;
		observe_call(syscall(buffer->is_locked ? SYS_mlock : SYS_munlock, buffer->data,
				     buffer->size));
	} else {
		observe_call(madvise(buffer->data, buffer->size, chosen));
		if (chosen == MADV_DONTFORK || chosen == MADV_DOFORK)
			buffer->is_left_out_of_forks = chosen == MADV_DONTFORK;
	}
}

static void read_attributes(struct buffer *buffer)
{
	const uint8_t *last = buffer->data + buffer->size - 1;

	observe(has_vm_flag(last, "dd") | has_vm_flag(last, "hg") << 1);
	/* Adopted pages have these for themselves, so they count only where they were asked for. */
	observe(buffer->is_locked && has_vm_flag(last, "lo"));
	observe(buffer->is_left_out_of_forks && has_vm_flag(last, "dc"));
}

static void protect_for_a_moment(struct buffer *buffer)
{
	uint8_t *last = buffer->data + buffer->size - PAGE;

	observe_call(mprotect(last, PAGE, PROT_READ));
	toggle_region(&buffers[(buffer - buffers + 1) % BUFFERS]);
	observe(is_writable(last));
	observe_call(mprotect(last, PAGE, READ_WRITE));
}

static void *sleep_on(void *semaphore)
{
	while (sem_wait(semaphore))
		;
	return NULL;
}

/* Its futex is of the shared kind, which the kernel knows by the page. */
static void toggle_sleeper(struct buffer *buffer)
{
	struct timespec limit;

	if (!slept_on) {
		slept_on = buffer;
		assert_ok(sem_init((sem_t *)buffer->data, 1, 0));
		assert_ok(pthread_create(&sleeper, NULL, sleep_on, buffer->data));
		sleep_ms(1);
		return;
	}
	assert_ok(sem_post((sem_t *)slept_on->data));
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += PATIENCE_MS / 1000;
	assert_ok(pthread_timedjoin_np(sleeper, NULL, &limit));
	slept_on = NULL;
}

/* libc starts a thread for this by a call of its own. */
static void read_by_posix_aio(struct buffer *buffer)
{
	struct aiocb request = { .aio_fildes = file,
				 .aio_buf = buffer->data + PAGE,
				 .aio_nbytes = FILE_SIZE };

	if (buffer == being_read)
		return;
	has_obstacle = true;
	assert_ok(aio_read(&request));
	toggle_region(buffer);
	wait_until(aio_error(&request) != EINPROGRESS);
	observe(aio_return(&request));
}

static void toggle_direct_read(struct buffer *buffer)
{
	struct iocb request = { .aio_fildes = file,
				.aio_lio_opcode = IOCB_CMD_PREAD,
				.aio_buf = (uintptr_t)buffer->data + PAGE,
				.aio_nbytes = FILE_SIZE },
		    *list = &request;
	struct io_event event;
	bool is_bare = one_in(2);

	if (being_read) {
		assert_int_equal(syscall(SYS_io_getevents, aio, 1, 1, &event, NULL), 1);
		observe(event.res);
		observe_bytes(being_read->data + PAGE, FILE_SIZE);
		being_read = NULL;
		return;
	}
	if (!aio && (is_bare ? bare_call(SYS_io_setup, 1, &aio) : syscall(SYS_io_setup, 1, &aio)))
		return;
	has_obstacle = true;
	assert_int_equal(syscall(SYS_io_submit, aio, 1, &list), 1);
	being_read = buffer;
	toggle_region(buffer);
}

static void use_fixed_buffer(struct buffer *buffer)
{
	if (!uring_open())
		return;
	has_obstacle = true;
	if (!pinned) {
		pinned = uring_pin(buffer->data + PAGE, FILE_SIZE) ? buffer : NULL;
	} else if (one_in(3)) {
		uring_unpin();
		pinned = NULL;
	} else if (pinned != being_read) {
		memset(pinned->data + PAGE, 1, FILE_SIZE);
		observe(uring_read_fixed(file, pinned->data + PAGE, FILE_SIZE));
		observe_bytes(pinned->data + PAGE, FILE_SIZE);
	}
}

static int be_child(void *unused)
{
	for (struct buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
		if (buffer->is_left_out_of_forks)
			continue;
		look(buffer);
		memset(buffer->data, BLANK, buffer->size);
	}
	_exit(0);
}

static void make_child(struct buffer *buffer)
{
	static _Alignas(16) char stack[256 * KIB];
	pid_t (*fork_without_handlers)(void) = dlsym(RTLD_DEFAULT, "_Fork");
	unsigned int kind = pick(5);
	pid_t child = -1;
	int status;

	if (kind == 0)
		child = fork();
	else if (kind == 1)
		child = fork_without_handlers();
	else if (kind == 2)
		child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	else if (kind == 3)
		child = clone(be_child, stack + sizeof(stack), SIGCHLD, NULL);
	else
		assert_ok(posix_spawnp(&child, "true", NULL, NULL, (char *[]){ "true", NULL },
				       environ));
	if (!child)
		be_child(NULL);
	assert_int_equal(waitpid(child, &status, 0), child);
	observe(status);
}

static void fork_under_a_limit(struct buffer *buffer)
{
	static const int resources[] = { RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_MEMLOCK,
#ifndef __SANITIZE_ADDRESS__
					 RLIMIT_AS, RLIMIT_DATA
#endif
	};
	int resource = resources[pick(ARRAY_SIZE(resources))];
	struct rlimit before, limit;

	assert_ok(getrlimit(resource, &before));
	limit = (struct rlimit){ 0, before.rlim_max };
	if (resource == RLIMIT_AS || resource == RLIMIT_DATA)
		limit.rlim_cur = read_number("/proc/self/status", "VmSize:") * KIB + 8 * MIB;
	assert_ok(setrlimit(resource, &limit));
	if (resource != RLIMIT_NOFILE)
		toggle_region(buffer);
	else
		deregister_all(buffer);
	if (resource != RLIMIT_NOFILE || one_in(2)) {
		pid_t child = fork();
		int status;

		if (!child)
			be_child(NULL);
		assert_int_equal(waitpid(child, &status, 0), child);
		observe(status);
	}
	assert_ok(setrlimit(resource, &before));
}

#define ACTION(run, weight, lasts)       \
	{                                \
#run, run, weight, lasts \
	}

/* One that `lasts` leaves the process no longer simple, so a program has at most one such. */
static const struct {
	const char *name;
	void (*run)(struct buffer *buffer);
	unsigned int weight;
	bool lasts;
} actions[] = {
	ACTION(toggle_region, 14, false),
	ACTION(have_peer_write, 6, false),
	ACTION(store, 3, false),
	ACTION(replace, 3, false),
	ACTION(resize, 2, false),
	ACTION(discard, 2, false),
	ACTION(set_attribute, 2, false),
	ACTION(read_attributes, 2, false),
	ACTION(protect_for_a_moment, 1, false),
	ACTION(toggle_sleeper, 1, false),
	ACTION(make_child, 3, false),
	ACTION(fork_under_a_limit, 1, false),
	ACTION(read_by_posix_aio, 2, true),
	ACTION(toggle_direct_read, 4, true),
	ACTION(use_fixed_buffer, 4, true),
};

static size_t choose_action(size_t allowed_to_last)
{
	for (;;) {
		size_t i = pick(ARRAY_SIZE(actions));

		if (pick(actions[0].weight) < actions[i].weight &&
		    (!actions[i].lasts || (i == allowed_to_last && step > STEPS / 5)))
			return i;
	}
}

/* Direct where the file system allows, so that a read is still under way after it is submitted. */
static int open_data(void)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, FILE_SIZE);
	int fd = open(".", O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

	fd = own_fd(fd < 0 ? memfd_create("data", MFD_CLOEXEC) : fd);
	fill_pattern(data, FILE_SIZE, 1);
	assert_int_equal(write(fd, data, FILE_SIZE), FILE_SIZE);
	return fd;
}

void program_run(unsigned int seed, struct client *given, struct journal *record)
{
	size_t allowed_to_last = ARRAY_SIZE(actions) - seed % 4;

	client = given;
	journal = record;
	file = open_data();
	mallopt(M_MMAP_THRESHOLD, (int)(MOST_PAGES / 2 * PAGE));
	chance_seed(seed);
	for (int i = 0; i < BUFFERS; i++)
		replace(&buffers[i]);
	for (step = 0; step < STEPS; step++) {
		size_t chosen = choose_action(allowed_to_last);
		struct buffer *buffer = &buffers[pick(BUFFERS)];

		action = actions[chosen].name;
		actions[chosen].run(buffer);
		for (int i = 0; i < BUFFERS; i++)
			look(&buffers[i]);
		if (is_adopted(buffer->data + buffer->size / 2)) {
			journal->adopted++;
			journal->adopted_despite_obstacle += has_obstacle;
		}
	}
	if (slept_on)
		toggle_sleeper(NULL);
	for (int i = 0; i < BUFFERS; i++)
		deregister_all(&buffers[i]);
}
