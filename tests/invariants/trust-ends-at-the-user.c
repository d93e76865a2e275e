// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 7. The launcher has its own checks; these are the model's, which come after. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "softhca/layout/fabric.h"
#include "tests/support/client.h"
#include "tests/support/process.h"

#define NOBODY 65534

static int free_device_list(void *list)
{
	ibv_free_device_list(list);
	return 0;
}

/* A message must name the fabric and the cause. */
static void expect_refusal(struct ibv_device *device, int error, const char *cause)
{
	int saved = own_fd(dup(STDERR_FILENO)), log = own_fd(memfd_create("log", MFD_CLOEXEC));
	char message[1024] = "";
	struct ibv_context *context;
	int open_error;

	assert_return_code(dup2(log, STDERR_FILENO), errno);
	context = ibv_open_device(device);
	open_error = errno;
	assert_return_code(dup2(saved, STDERR_FILENO), errno);
	assert_null(context);
	assert_int_equal(open_error, error);
	assert_return_code(pread(log, message, sizeof(message) - 1, 0), errno);
	if (!strstr(message, fabric_path()) || !strstr(message, cause))
		fail_at(HERE, "\"%s\" does not name the fabric and \"%s\"", message, cause);
}

static struct ibv_device *find_device(void)
{
	struct ibv_context *context = open_device();
	struct ibv_device *device = context->device;

	own_with(ibv_get_device_list(NULL), free_device_list);
	assert_ok(release(context));
	return device;
}

static int restore_fabric(void *path)
{
	return chown(path, geteuid(), -1) || chmod(path, S_IRWXU) ? errno : 0;
}

/* Must come first, to be the one that makes the fabric. */
TEST(new_fabric_is_private_whatever_the_umask)
{
	mode_t mask = umask(0);
	struct stat status;

	open_device();
	umask(mask);
	assert_ok(stat(fabric_path(), &status));
	assert_int_equal(status.st_mode & ACCESSPERMS, S_IRWXU);
	assert_int_equal(status.st_uid, geteuid());
}

static const struct {
	const char *name;
	mode_t mode;
} open_modes[] = { { "0755", 0755 }, { "0770", 0770 }, { "0701", 0701 }, { "0777", 0777 } };

TEST_EACH(fabric_that_others_may_enter_is_refused, open_modes)
{
	struct ibv_device *device = find_device();

	assert_ok(chmod(own_with((char *)fabric_path(), restore_fabric), row->mode));
	expect_refusal(device, EACCES, row->name);
}

TEST(fabric_of_another_user_is_refused_even_to_root)
{
	struct ibv_device *device = find_device();

	if (geteuid())
		skip();
	assert_ok(chown(own_with((char *)fabric_path(), restore_fabric), NOBODY, -1));
	expect_refusal(device, EACCES, "owner");
}

TEST(another_user_cannot_join)
{
	struct ibv_device *device = find_device();

	if (geteuid())
		skip();
	open_device();
	if (!in_disposable_process())
		return;
	assert_ok(setresuid(NOBODY, NOBODY, NOBODY));
	assert_null(ibv_open_device(device));
}

static void claim_layout(uint32_t layout)
{
	int directory = own_fd(open(fabric_path(), O_PATH | O_CLOEXEC));
	int file = own_fd(openat(directory, FABRIC_FILE, O_WRONLY | O_CLOEXEC));

	assert_int_equal(
		pwrite(file, &layout, sizeof(layout), offsetof(struct fabric_header, layout)),
		sizeof(layout));
}

TEST(another_layout_is_refused_only_while_it_has_members)
{
	struct ibv_device *device = find_device();
	struct peer *member = peer_fork();

	if (in_child())
		open_device();
	peer_sync(member);
	if (in_child())
		return;
	claim_layout(4711);
	expect_refusal(device, EPROTO, "layout version 4711");
	peer_kill(member);
	open_device();
}

/* Marks the descriptors that are sockets, and returns how many of them were not marked before. */
static size_t check_new_sockets(bool known[FD_SETSIZE], bool check)
{
	size_t count = 0;

	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		struct sockaddr_un address = { 0 };
		socklen_t size = sizeof(address);

		if (known[fd] || getsockname(fd, (struct sockaddr *)&address, &size))
			continue;
		known[fd] = true;
		count++;
		if (!check || address.sun_family == AF_NETLINK)
			continue;
		assert_int_equal(address.sun_family, AF_UNIX);
		/* An abstract name has no owner or mode to guard it. */
		assert_true(size == sizeof(address.sun_family) || address.sun_path[0]);
	}
	return count;
}

TEST(no_socket_faces_a_network)
{
	bool known[FD_SETSIZE] = { 0 };
	struct client *client;

	check_new_sockets(known, false);
	client = client_start(NULL);
	assert_shared(client, client->server->mr, 1);
	/* One is the harness's. */
	assert_true(check_new_sockets(known, true) > 1);
}
