// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/uring.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/support/harness.h"

static struct io_uring_params layout;
static struct io_uring_sqe *entry;
static char *rings;
static long ring = -1;

static void *map_part(uint64_t offset)
{
	return u64_to_ptr(
		bare_call(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset));
}

bool uring_open(void)
{
	if (ring >= 0)
		return true;
	ring = bare_call(SYS_io_uring_setup, 1, &layout);
	if (ring < 0)
		return false;
	rings = map_part(IORING_OFF_SQ_RING);
	entry = map_part(IORING_OFF_SQES);
	assert_true(rings != MAP_FAILED && entry != MAP_FAILED);
	return true;
}

bool uring_pin(void *data, size_t size)
{
	return !bare_call(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
			  &(struct iovec){ data, size }, 1);
}

void uring_unpin(void)
{
	assert_ok(bare_call(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, NULL, 0));
}

int uring_read_fixed(int fd, void *data, size_t size)
{
	uint32_t *head = (void *)(rings + layout.cq_off.head);
	const struct io_uring_cqe *completions = (void *)(rings + layout.cq_off.cqes);

	*entry = (struct io_uring_sqe){
		.opcode = IORING_OP_READ_FIXED, .fd = fd, .addr = (uintptr_t)data, .len = size
	};
	(*(uint32_t *)(rings + layout.sq_off.tail))++;
	assert_int_equal(
		bare_call(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L), 1);
	return completions[(*head)++ % layout.cq_entries].res;
}
