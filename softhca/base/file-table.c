// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/base/file-table.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/fd.h"
#include "util/util.h"

#define SMALLEST_TABLE 64

struct table *_Atomic descriptor_table;

/* Guards changes to the table, and the step from a slot to a reference. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int fork_generation;
static _Atomic pid_t owner;

/* Each change is a single store, so the child finds a whole table whoever held the lock. */
static void enter_child(void)
{
	pthread_mutex_init(&lock, NULL);
	fork_generation++;
	owner = getpid();
}

/* Early, so that the model's own fork handlers run after ours and may close descriptors. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	owner = getpid();
	pthread_atfork(NULL, NULL, enter_child);
}

bool table_is_borrowed(void)
{
	return owner != getpid();
}

/* The caller holds the lock. */
static struct file *file_at(int fd)
{
	return table_has(fd) ? descriptor_table->slots[fd] : NULL;
}

static struct table *grow(struct table *old, unsigned int fd)
{
	unsigned int size = max_u64(SMALLEST_TABLE, 2 * fd);
	struct table *table = calloc(1, sizeof(*table) + size * sizeof(table->slots[0]));

	if (!table)
		return NULL;
	table->outgrown = old;
	table->size = size;
	for (unsigned int i = 0; old && i < old->size; i++)
		atomic_init(&table->slots[i], old->slots[i]);
	/* Pairs with the acquire in table_has(). */
	atomic_store_explicit(&descriptor_table, table, memory_order_release);
	return table;
}

/* Gives the caller the reference that the slot held, to put once it has unlocked. */
static int replace(int fd, struct file *file, struct file **replaced)
{
	struct table *table = descriptor_table;

	*replaced = file_at(fd);
	if (!file && !*replaced)
		return 0;
	if (!table || (unsigned int)fd >= table->size)
		table = grow(table, fd);
	if (!table)
		return -ENOMEM;
	/* The caller's own reference, or another slot's, keeps the file alive meanwhile. */
	if (file)
		atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);
	table->slots[fd] = file;
	return 0;
}

/* Puts `file`, or else whatever is behind `source`, behind `fd`. */
static int assign(int fd, struct file *file, int source)
{
	struct file *replaced;
	int error;

	pthread_mutex_lock(&lock);
	error = replace(fd, file ? file : file_at(source), &replaced);
	pthread_mutex_unlock(&lock);
	if (replaced)
		file_put(replaced);
	return error;
}

int file_install(int fd, struct file *file)
{
	if (fd < 0)
		return -EBADF;
	owner = getpid();
	file->fork_generation = fork_generation;
	return assign(fd, file, -1);
}

struct file *file_get(int fd)
{
	struct file *file;

	if (!table_has(fd))
		return NULL;
	pthread_mutex_lock(&lock);
	file = file_at(fd);
	if (file && file->fork_generation != fork_generation)
		file = NULL;
	/* The slot's reference keeps the file alive while we hold the lock. */
	if (file)
		atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);
	pthread_mutex_unlock(&lock);
	return file;
}

void file_put(struct file *file)
{
	int saved_errno = errno, cancel_state;

	/* Orders every user's work before the release; pairs with itself. */
	if (atomic_fetch_sub_explicit(&file->references, 1, memory_order_acq_rel) != 1 ||
	    file->fork_generation != fork_generation || !file->ops->release)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	file->ops->release(file);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

dev_t table_device_number(int fd)
{
	struct file *file;
	dev_t number;

	if (!table_has(fd))
		return 0;
	pthread_mutex_lock(&lock);
	file = file_at(fd);
	number = file ? file->device_number : 0;
	pthread_mutex_unlock(&lock);
	return number;
}

int table_copy(int from, int to)
{
	if (likely(!table_has(from) && !table_has(to)) || table_is_borrowed())
		return 0;
	return assign(to, NULL, from);
}

void table_end_borrowing(int fd)
{
	struct file *file = table_has(fd) && !table_is_borrowed() ? file_get(fd) : NULL;
	int saved_errno = errno, expected = fd;

	if (!file)
		return;
	if (file->ops->replace_fd &&
	    atomic_compare_exchange_strong(&file->borrowed_fd, &expected, -1))
		file->ops->replace_fd(file,
				      private_fd((int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0)));
	file_put(file);
	errno = saved_errno;
}

void table_remove(unsigned int first, unsigned int last)
{
	struct table *table = descriptor_table;

	for (unsigned int fd = first; table && fd < table->size && fd <= last; fd++) {
		table_end_borrowing((int)fd);
		table_copy(-1, (int)fd);
	}
}
