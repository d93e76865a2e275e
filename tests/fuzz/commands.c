// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Series of uverbs and ucma commands, written to the device nodes as a library would.
 * A refused command must write no response, and closing the nodes must free everything.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/arbel-abi.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/fuzz/form.h"

#define UVERBS "/dev/infiniband/uverbs0"
#define UCMA "/dev/infiniband/rdma_cm"
#define MAX_STEPS 128
#define MAX_SIZE 1024
#define UNTOUCHED 0xa5
/* The model's sockets to itself come and go. A leak soon passes any margin. */
#define SPARE_DESCRIPTORS 16

struct milestone milestones[] = {
	[ANY_SUCCESS] = { "other commands that succeeded" },
	[QP_READY] = { "QPs taken to RTS" },
	[CONNECTION_ACCEPTED] = { "connections accepted" },
	{},
};

static int uverbs, channels[2], files[MAX_STEPS];
static size_t file_count, descriptors_at_start;

struct call {
	uint32_t command;
	size_t request_size, response_size;
	uint64_t request[MAX_SIZE / sizeof(uint64_t)];
	uint8_t response[MAX_SIZE];
};

static size_t count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	require(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static int open_node(const char *path)
{
	int fd = open(path, O_RDWR | O_NONBLOCK);

	require(fd >= 0);
	return fd;
}

/* A block of the exact size lets AddressSanitizer see a read past it. */
static void *join(const void *header, size_t header_size, const void *body, size_t body_size)
{
	char *block = malloc(header_size + body_size);

	require(block);
	memcpy(mempcpy(block, header, header_size), body, body_size);
	return block;
}

static bool write_call(int fd, const void *header, size_t header_size, const struct call *call)
{
	char *block = join(header, header_size, call->request, call->request_size);
	size_t size = header_size + call->request_size;
	ssize_t result;

	if (take_chance(64))
		size = take_below(size + 1);
	result = write(fd, block, size);
	require(result == (ssize_t)size || (result == -1 && errno));
	free(block);
	return result > 0;
}

static bool call_by_write(struct call *call)
{
	const struct ib_uverbs_cmd_hdr header = { call->command,
						  (sizeof(header) + call->request_size) / 4,
						  call->response_size / 4 };

	return write_call(uverbs, &header, sizeof(header), call);
}

static bool call_by_extended_write(struct call *call)
{
	uint16_t in_words = call->request_size / 8, out_words = call->response_size / 8;
	uint16_t driver_in = take_below(2) % (in_words + 1), driver_out = take_below(out_words + 1);
	const struct {
		struct ib_uverbs_cmd_hdr plain;
		struct ib_uverbs_ex_cmd_hdr extended;
	} header = { { call->command | IB_USER_VERBS_CMD_FLAG_EXTENDED, in_words - driver_in,
		       out_words - driver_out },
		     { take_chance(32) ? 0 : (uintptr_t)call->response, driver_in, driver_out,
		       0 } };

	return write_call(uverbs, &header, sizeof(header), call);
}

static bool call_by_ioctl(struct call *call)
{
	void *request = join(call->request, call->request_size, "", 0), *block;
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = ARBEL_ATTR_REQUEST,
		  .len = call->request_size,
		  .data = (uintptr_t)request },
		{ .attr_id = ARBEL_ATTR_RESPONSE,
		  .len = call->response_size,
		  .data = (uintptr_t)call->response },
		{ .attr_id = take_below(4), .flags = take_chance(16) },
	};
	struct ib_uverbs_ioctl_hdr header = { .object_id = ARBEL_OBJECT_EXTENSION + take_chance(64),
					      .method_id = call->command,
					      .num_attrs = ARRAY_SIZE(attributes) };
	int result;

	if (call->request_size <= sizeof(attributes[0].data))
		attributes[0].data = call->request[0];
	if (take_chance(32))
		header.num_attrs = take_below(header.num_attrs);
	header.length = sizeof(header) + header.num_attrs * sizeof(attributes[0]);
	block = join(&header, sizeof(header), attributes, header.length - sizeof(header));
	((struct ib_uverbs_ioctl_hdr *)block)->length -= take_chance(64);
	result = ioctl(uverbs, RDMA_VERBS_IOCTL, block);
	require(!result || (result == -1 && errno));
	free(block);
	free(request);
	return !result;
}

static bool call_by_ucma(struct call *call)
{
	const struct rdma_ucm_cmd_hdr header = { call->command, call->request_size,
						 call->response_size };
	int channel = channels[take_chance(32)];

	/* The other end of a connection hears through the agent. */
	if (call->command == RDMA_USER_CM_CMD_GET_EVENT)
		ppoll(&(struct pollfd){ channel, POLLIN, 0 }, 1, &(struct timespec){ 0, 50000 },
		      NULL);
	return write_call(channel, &header, sizeof(header), call);
}

static void keep_results(const struct form *form, const struct call *call)
{
	milestones[form->milestone].visits++;
	for (size_t i = 0; i < ARRAY_SIZE(form->yields) && form->yields[i].pool; i++) {
		int32_t value;

		memcpy(&value, call->response + form->yields[i].offset, sizeof(value));
		pool_add(form->yields[i].pool, value);
		if (form->yields[i].pool == FILES && value >= 0)
			files[file_count++] = value;
	}
}

static void perform(const struct form *form)
{
	static bool (*const ways[])(struct call *) = { [BY_WRITE] = call_by_write,
						       [BY_EXTENDED_WRITE] = call_by_extended_write,
						       [BY_IOCTL] = call_by_ioctl,
						       [BY_UCMA] = call_by_ucma };
	struct call call = { form->command, form->request_size, form->response_size, {}, {} };
	bool succeeded;

	memset(call.response, UNTOUCHED, sizeof(call.response));
	/* Under another number no field is known not to be a pointer, so all stay 0. */
	if (take_chance(64))
		call.command ^= 1 + take_byte();
	else
		form_fill(form, call.request, call.response);
	if (take_chance(32))
		call.request_size = take_below(MAX_SIZE / 4) * 4;
	if (take_chance(32))
		call.response_size = take_below(MAX_SIZE / 4) * 4;

	succeeded = ways[form->way](&call);
	for (size_t i = succeeded ? call.response_size : 0; i < sizeof(call.response); i += 4)
		require(call.response[i] == UNTOUCHED);
	if (succeeded && call.command == form->command)
		keep_results(form, &call);
}

/* Reads an event, or closes the file under its objects. */
static void use_file(void)
{
	uint32_t index = take_below(file_count);
	struct ib_uverbs_async_event_desc event;

	if (take_chance(2)) {
		require(!close(files[index]));
		files[index] = files[--file_count];
	} else if (poll(&(struct pollfd){ files[index], POLLIN, 0 }, 1, 0) > 0) {
		require(!fcntl(files[index], F_SETFL, O_NONBLOCK));
		require(read(files[index], &event, sizeof(event)) > 0 || errno == EAGAIN);
	}
}

void target_start(void)
{
	forms_start();
	/* Left open, so that the device stays up between inputs. */
	open_node(UVERBS);
	descriptors_at_start = count_descriptors();
}

void target_run(void)
{
	bool is_cm = take_chance(3);
	const struct form *forms = is_cm ? ucma_forms : uverbs_forms;
	size_t count = is_cm ? ucma_form_count : uverbs_form_count, next = 0;

	forms_reset();
	uverbs = open_node(UVERBS);
	for (size_t i = ARRAY_SIZE(channels); i--;) {
		channels[i] = open_node(UCMA);
		pool_add(CM_CHANNELS, channels[i]);
	}
	for (unsigned int step = 0; step < MAX_STEPS && input_left(); step++) {
		if (take_chance(8))
			next = take_below(count);
		if (file_count && take_chance(32))
			use_file();
		perform(&forms[next++ % count]);
	}

	require(!close(uverbs) && !close(channels[0]) && !close(channels[1]));
	while (file_count)
		require(!close(files[--file_count]));
	require(count_descriptors() <= descriptors_at_start + SPARE_DESCRIPTORS);
}
