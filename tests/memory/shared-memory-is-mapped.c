// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers map a program's own shared memory, threads or no, and let go of it when told. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "tests/support/client.h"
#include "tests/support/process.h"

#define SIZE (256 * KIB)
#define HUGE_SIZE (2 * MIB)

static uint8_t *map_shared(int fd, size_t size, size_t offset)
{
	uint8_t *data =
		ftruncate(fd, (off_t)(offset + size)) ?
			MAP_FAILED :
			mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

	return data == MAP_FAILED ? NULL : data;
}

static uint8_t *map_memfd(void)
{
	return map_shared(own_fd(memfd_create("users", MFD_CLOEXEC)), SIZE, 3 * PAGE);
}

static int unlink_shm(void *name)
{
	return shm_unlink(name) ? errno : 0;
}

static uint8_t *map_named(void)
{
	char *name = own_zeroed(PAGE);
	uint8_t *data;
	int fd;

	snprintf(name, PAGE, "/users %d-%ju", getpid(), (uintmax_t)monotonic_ns());
	fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	if (fd < 0)
		return NULL;
	own_with(name, unlink_shm);
	data = map_shared(fd, SIZE, 0);
	close(fd);
	return data;
}

static uint8_t *attach_system_v(void)
{
	int id = shmget(IPC_PRIVATE, SIZE, 0600);
	uint8_t *data = shmat(id, NULL, 0);

	shmctl(id, IPC_RMID, NULL);
	return data == MAP_FAILED ? NULL : data;
}

static uint8_t *map_huge(void)
{
	int fd = memfd_create("users", MFD_CLOEXEC | MFD_HUGETLB);

	return fd < 0 ? NULL : map_shared(own_fd(fd), HUGE_SIZE, 0);
}

static const struct kind {
	const char *name;
	uint8_t *(*map)(void); /* NULL if the host has no such memory */
	const char *in_maps;
	size_t size;
} kinds[] = {
	{ "memfd", map_memfd, "/memfd:users", SIZE },
	{ "shm", map_named, "/users ", SIZE },
	{ "system_v", attach_system_v, "/SYSV", SIZE },
	{ "hugetlb", map_huge, "/memfd:users", HUGE_SIZE },
};

static void aim_at(struct endpoint *ep, const struct ibv_mr *mr)
{
	ep->remote.buffer = peer_swap(ep->peer, mr ? (uintptr_t)mr->addr : 0);
	ep->remote.rkey = peer_swap(ep->peer, mr ? mr->rkey : 0);
}

static void read_until_mapped(struct endpoint *ep, const char *in_maps, size_t count)
{
	complete(ep, IBV_WR_RDMA_READ, .length = 8);
	if (way_is("auto"))
		wait_until(count_mappings(in_maps) == count);
}

TEST_EACH(stopped_owner_with_threads_is_reached_in, kinds)
{
	uint8_t *data = row->map();
	struct ibv_mr *mr = NULL;
	struct endpoint *ep;

	if (!data)
		skip();
	assert_ok(munmap(data, row->size));
	ep = endpoint_pair(NULL);
	if (in_child()) {
		start_idle_thread();
		data = row->map();
		mr = expose(ep, data + PAGE + 8, PAGE);
		*(uint64_t *)mr->addr = 41;
	}
	aim_at(ep, mr);
	if (in_parent()) {
		read_until_mapped(ep, row->in_maps, 1);
		/* Only its owner could do an atomic on memory that is not mapped. */
		if (way_is("auto"))
			peer_stop(ep->peer);
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		if (way_is("auto"))
			peer_continue(ep->peer);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		assert_int_equal(*(uint64_t *)mr->addr, 42);
		assert_int_equal(count_mappings(row->in_maps), 1);
		assert_ok(release(mr));
		assert_ok(munmap(data, row->size));
	}
	peer_sync(ep->peer);
	wait_until(!count_mappings(row->in_maps));
}

TEST(file_can_be_sealed_as_soon_as_it_is_deregistered)
{
	struct client *client = client_start(NULL);
	int fd = own_fd(memfd_create("users", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	uint8_t *data = map_shared(fd, SIZE, 0);
	struct ibv_mr *mr = expose(client->server, data, SIZE);

	for (uint32_t seed = 0; seed < 8; seed++)
		assert_shared(client, mr, seed);
	assert_ok(release(mr));
	assert_ok(munmap(data, SIZE));
	assert_ok(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}

static void expect_still_locked(int fd, off_t byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	assert_ok(fcntl(fd, F_OFD_GETLK, &lock));
	assert_int_equal(lock.l_pid, getpid());
}

/* Closing any descriptor of a file would drop them. */
TEST(locks_on_the_file_are_kept_at_both_ends)
{
	int fd = own_fd(memfd_create("users", MFD_CLOEXEC));
	struct endpoint *ep = endpoint_pair(NULL);
	struct flock lock = { .l_type = F_WRLCK, .l_start = in_child(), .l_len = 1 };
	uint8_t *data = map_shared(fd, SIZE, 0);
	struct ibv_mr *mr;

	assert_ok(fcntl(fd, F_SETLK, &lock));
	mr = expose(ep, data, SIZE);
	aim_at(ep, mr);
	read_until_mapped(ep, "/memfd:users", 2);
	peer_sync(ep->peer);
	assert_ok(release(mr));
	peer_sync(ep->peer);
	expect_still_locked(fd, lock.l_start);
	assert_ok(munmap(data, SIZE));
}

TEST(truncation_gives_the_peer_an_error_and_no_signal)
{
	struct endpoint *ep = endpoint_pair(NULL);
	int fd = own_fd(memfd_create("users", MFD_CLOEXEC));
	uint8_t *data = map_shared(fd, SIZE, 0);

	aim_at(ep, expose(ep, data, SIZE));
	if (in_parent())
		read_until_mapped(ep, "/memfd:users", 2);
	peer_sync(ep->peer);
	if (in_child())
		assert_ok(ftruncate(fd, (off_t)PAGE));
	peer_sync(ep->peer);
	if (in_parent()) {
		complete(ep, IBV_WR_RDMA_WRITE, .length = PAGE);
		post(ep, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = PAGE);
		expect_wc(ep->cq, 0, IBV_WC_REM_ACCESS_ERR);
	}
	peer_sync(ep->peer);
	assert_ok(munmap(data, SIZE));
}

TEST(range_past_the_end_of_its_file_is_refused)
{
	int fd = own_fd(memfd_create("users", MFD_CLOEXEC));
	uint8_t *data = map_shared(fd, SIZE, 0);

	assert_ok(ftruncate(fd, SIZE / 2));
	assert_refused(ibv_reg_mr(open_pd(), data, SIZE, ACCESS_ALL), EFAULT);
	assert_ok(munmap(data, SIZE));
}

TEST(more_files_than_can_be_lent_are_all_reached)
{
	struct client *client = client_start(NULL);

	for (uint32_t i = 0; i < 140; i++) {
		uint8_t *data = map_memfd();
		struct ibv_mr *mr = expose(client->server, data, SIZE);

		assert_shared(client, mr, i);
		assert_shared(client, mr, ~i);
		assert_ok(munmap(data, SIZE));
	}
}
