// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Commands that librdmacm would not write. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "tests/support/harness.h"

#define NODE "/dev/infiniband/rdma_cm"

/* Returns 0 or an errno. */
static int submit(int fd, uint32_t command, const void *request, uint16_t size, uint16_t room)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		uint8_t body[512];
	} whole = { .header = { .cmd = command, .in = size, .out = room } };

	memcpy(whole.body, request, size);
	return write(fd, &whole, sizeof(whole.header) + size) < 0 ? errno : 0;
}

#define SUBMIT(fd, command, request, room) \
	submit(fd, RDMA_USER_CM_CMD_##command, &(request), sizeof(request), room)

static int open_node(void)
{
	return own_fd(open(NODE, O_RDWR | O_CLOEXEC));
}

static uint32_t create_id(int fd)
{
	struct rdma_ucm_create_id_resp response = {};
	struct rdma_ucm_create_id request = { .uid = 1,
					      .response = (uintptr_t)&response,
					      .ps = RDMA_PS_TCP };

	assert_ok(SUBMIT(fd, CREATE_ID, request, sizeof(response)));
	return response.id;
}

TEST(malformed_commands_are_refused)
{
	struct rdma_ucm_cmd_hdr truncated = { .cmd = RDMA_USER_CM_CMD_LISTEN, .in = 8 };
	struct rdma_ucm_create_id_resp response;
	struct rdma_ucm_create_id request = { .response = (uintptr_t)&response, .ps = RDMA_PS_TCP };
	int fd = open_node();

	for (size_t size = 1; size <= sizeof(truncated); size++) {
		assert_int_equal(write(fd, &truncated, size), -1);
		assert_int_equal(errno, EINVAL);
	}
	assert_int_equal(submit(fd, 1000, "", 0, 0), EINVAL);
	assert_int_equal(SUBMIT(fd, GET_OPTION, request, 0), ENOSYS);
	assert_int_equal(submit(fd, RDMA_USER_CM_CMD_CREATE_ID, &request, 8, sizeof(response)),
			 EINVAL);
	assert_int_equal(SUBMIT(fd, CREATE_ID, request, sizeof(response) - 1), ENOSPC);
	request.ps = 0;
	assert_int_equal(SUBMIT(fd, CREATE_ID, request, sizeof(response)), EINVAL);
	request.response = 0;
	assert_int_equal(SUBMIT(fd, CREATE_ID, request, sizeof(response)), EFAULT);
}

TEST(id_answers_only_to_its_channel)
{
	int fd = open_node();
	struct rdma_ucm_listen request = { .id = create_id(fd) };

	assert_int_equal(SUBMIT(open_node(), LISTEN, request, 0), EINVAL);
	assert_ok(SUBMIT(fd, LISTEN, request, 0));
	request.id = UINT32_MAX;
	assert_int_equal(SUBMIT(fd, LISTEN, request, 0), ENOENT);
}

TEST(migration_needs_the_ids_channel)
{
	struct rdma_ucm_migrate_resp response;
	struct rdma_ucm_migrate_id request = { .response = (uintptr_t)&response,
					       .id = create_id(open_node()) };
	int target = open_node();

	request.fd = target;
	assert_int_equal(SUBMIT(target, MIGRATE_ID, request, sizeof(response)), EINVAL);
	request.fd = own_fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
	assert_int_equal(SUBMIT(target, MIGRATE_ID, request, sizeof(response)), EINVAL);
	request.fd = -1;
	assert_int_equal(SUBMIT(target, MIGRATE_ID, request, sizeof(response)), ENOENT);
}

static int bind_service(int fd, sa_family_t family)
{
	struct rdma_ucm_bind_ip request = {
		.addr = { .sin6_family = family, .sin6_port = htobe16(7471) }, .id = create_id(fd)
	};

	return SUBMIT(fd, BIND_IP, request, 0);
}

TEST(address_must_fit_its_family)
{
	assert_int_equal(bind_service(open_node(), AF_UNIX), EINVAL);
	assert_int_equal(bind_service(open_node(), AF_IB), EINVAL);
}

TEST(closing_a_channel_destroys_its_ids)
{
	int other = open_node(), fd = open(NODE, O_RDWR | O_CLOEXEC);

	assert_ok(bind_service(fd, AF_INET6));
	assert_int_equal(bind_service(other, AF_INET6), EADDRNOTAVAIL);
	assert_ok(close(fd));
	assert_ok(bind_service(other, AF_INET6));
}
