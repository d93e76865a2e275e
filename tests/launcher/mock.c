// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/launcher/mock.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "softhca/cm/ucma.h"
#include "softhca/memory/hooks.h"
#include "softhca/uverbs/uverbs.h"
#include "tests/support/test.h"

struct mock_range mock_advised, mock_remapped;
struct mock_range mock_changed, mock_unmapped;
int mock_changes_begun, mock_changes_ended;
void *mock_kept_page;

static struct mock *to_mock(struct file *file)
{
	return container_of(file, struct mock, file);
}

static ssize_t mock_read(struct file *file, int fd, void *buffer, size_t size)
{
	to_mock(file)->readers++;
	return eventfd_read(fd, buffer) ? -errno : (ssize_t)sizeof(eventfd_t);
}

static ssize_t mock_write(struct file *file, int fd, const void *buffer, size_t size)
{
	pthread_testcancel();
	to_mock(file)->written = size;
	return size ? (ssize_t)size : -ENOSPC;
}

static int mock_ioctl(struct file *file, unsigned long request, void *argument)
{
	return request == MOCK_REQUEST ? mock_install(argument) : -EPROTONOSUPPORT;
}

static int mock_mmap(struct file *file, size_t size, int protection, int flags, off_t offset,
		     void **address)
{
	*address = u64_to_ptr(offset);
	return 0;
}

static void mock_release(struct file *file)
{
	to_mock(file)->releases++;
	errno = EXDEV; /* which no caller may see */
}

int mock_install(struct mock *mock)
{
	static const struct file_ops ops = {
		.read = mock_read,
		.write = mock_write,
		.ioctl = mock_ioctl,
		.mmap = mock_mmap,
		.release = mock_release,
	};
	int fd = eventfd(0, 0);

	*mock = (struct mock){ .file.ops = &ops };
	assert_ok(file_install(fd, &mock->file));
	return fd;
}

int ucma_open(int fd, struct file **file)
{
	return uverbs_open(0, file);
}

int uverbs_open(unsigned int device, struct file **file)
{
	return -EXDEV;
}

int adoption_before_madvise(void *address, size_t length, int advice)
{
	mock_advised = (struct mock_range){ address, length };
	return advice == MADV_FREE ? MADV_DONTNEED : advice;
}

void adoption_before_mremap(void *address, size_t length)
{
	mock_remapped = (struct mock_range){ address, length };
}

bool host_rings_before_munmap(void *address, size_t length)
{
	return address == mock_kept_page;
}

bool paging_before_change(void *address, size_t length)
{
	mock_changed = (struct mock_range){ address, length };
	mock_changes_begun++;
	return true;
}

void paging_after_change(void)
{
	mock_changes_ended++;
}

void check_before_unmap(void *address, size_t length)
{
	mock_unmapped = (struct mock_range){ address, length };
}
