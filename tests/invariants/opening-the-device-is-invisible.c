// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What opening the device must leave as it was, and what it asks of the kernel. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>

#include "tests/support/client.h"
#include "tests/support/process.h"
#include "tests/support/seccomp.h"

#ifndef __SANITIZE_ADDRESS__
static size_t resident_bytes(void)
{
	return read_number("/proc/self/status", "VmRSS:") * KIB;
}

static const struct order {
	const char *name;
	bool lock_first;
} orders[] = { { "locked_first", true }, { "opened_first", false } };

TEST_EACH(mlockall_gives_the_device_under_four_mebibytes, orders)
{
	uint8_t *untouched = buffer_alloc(BUFFER_PAGES, 8 * MIB);
	struct peer *peer;
	struct endpoint *ep;
	size_t before;

	if (!in_disposable_process())
		return;
	peer = peer_fork();
	/* It takes a privilege, or no limit. */
	if (mlockall(MCL_CURRENT | MCL_FUTURE))
		_Exit(EXIT_SUCCESS);
	before = resident_bytes();
	if (!row->lock_first)
		assert_ok(munlockall());
	ep = endpoint_to(peer, NULL);
	complete(ep, IBV_WR_RDMA_WRITE, .length = 8);
	if (!row->lock_first) {
		assert_ok(madvise(untouched, 8 * MIB, MADV_DONTNEED));
		assert_ok(mlockall(MCL_CURRENT | MCL_FUTURE));
	}
	assert_in_range(resident_bytes(), before, before + 4 * MIB);
	assert_true(has_vm_flag(untouched, "lo") && !has_vm_flag(untouched, "lf"));
	peer_sync(peer);
}
#endif

TEST(nobody_new_may_trace_the_process)
{
	struct client *client;

	if (!in_disposable_process())
		return;
	forbid_prctl(PR_SET_PTRACER);
	client = client_start(NULL);
	assert_shared(client, expose(client->server, buffer_alloc(BUFFER_MALLOC, 100), 100), 1);
}

/* With this personality the kernel calls itself 2.6. */
TEST(old_kernel_is_refused_by_name)
{
	struct ibv_device **devices;
	char text[256] = "";
	int messages;

	if (!in_disposable_process())
		return;
	messages = own_fd(memfd_create("messages", MFD_CLOEXEC));
	assert_int_not_equal(personality(UNAME26), -1);
	assert_int_equal(dup2(messages, STDERR_FILENO), STDERR_FILENO);
	devices = ibv_get_device_list(NULL);
	assert_refused(ibv_open_device(devices[0]), ENOSYS);
	ibv_free_device_list(devices);
	assert_true(pread(messages, text, sizeof(text) - 1, 0) > 0);
	assert_non_null(strstr(text, "Linux 2.6."));
	assert_non_null(strstr(text, "needs 5.10 or later"));
}

/* Memory hooks overwrite the function that they find, and must find the one that free() calls. */
TEST(dlsym_finds_the_memory_calls_of_libc)
{
	static const char *const names[] = {
		"munmap", "mremap", "madvise", "shmat", "shmdt", "brk", "sbrk",
#ifndef __SANITIZE_ADDRESS__
		"mmap",
#endif
	};
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_ptr_equal(dlsym(RTLD_DEFAULT, names[i]), dlsym(libc, names[i]));
		assert_ptr_equal(dlsym(RTLD_NEXT, names[i]), dlsym(libc, names[i]));
	}
}
