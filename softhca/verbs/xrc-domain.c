/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/verbs/xrc-domain.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softhca/base/fd.h"
#include "softhca/fabric/fabric.h"
#include "softhca/fabric/member-set.h"

static uint32_t next_serial(void)
{
	return ++fabric->xrc_serial ?: ++fabric->xrc_serial;
}

/* The errors are the kernel's. */
static int join(struct xrcd *xrcd, const struct stat *file, int open_flags)
{
	uint32_t device = xrcd->object.context->device,
		 count = min_u64(fabric->domain_count, XRC_DOMAINS);
	struct xrc_domain *vacant = NULL;
	uint32_t serial;

	for (struct xrc_domain *domain = fabric->domains; domain < fabric->domains + count;
	     domain++) {
		if (!member_set_any(&domain->holders)) {
			vacant = domain;
		} else if (domain->filesystem == file->st_dev && domain->inode == file->st_ino &&
			   domain->device == device) {
			xrcd->shared = domain;
			return open_flags & O_EXCL ? EINVAL : 0;
		}
	}
	if (!(open_flags & O_CREAT))
		return EAGAIN;
	if (!vacant) {
		vacant = &fabric->domains[count];
		if (count == XRC_DOMAINS || fabric_reserve(vacant, sizeof(*vacant)))
			return ENOMEM;
		permit_store(&fabric->domain_count, count + 1);
	}
	serial = next_serial();
	member_set_reset(&vacant->holders);
	permit_store(&vacant->filesystem, file->st_dev, &vacant->inode, file->st_ino,
		     &vacant->device, device, &vacant->serial, serial);
	xrcd->shared = vacant;
	return 0;
}

/* O_PATH, since closing any other descriptor of the file would drop the program's locks on it. */
static int pin_file(struct xrcd *xrcd, int fd, struct stat *file)
{
	char path[32];

	if (fstat(fd, file))
		return errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	xrcd->fd = private_fd(open(path, O_PATH | O_CLOEXEC));
	return xrcd->fd < 0 ? errno : 0;
}

struct opening {
	struct xrcd *xrcd;
	struct stat file;
	int flags;
};

static int hold_domain(void *argument)
{
	struct opening *opening = argument;
	struct xrcd *xrcd = opening->xrcd;
	int error = join(xrcd, &opening->file, opening->flags);

	if (error)
		return error;
	xrcd->serial = xrcd->shared->serial;
	return member_set_join_by_permit(&xrcd->shared->holders) ? 0 : EAGAIN;
}

static int attach(struct xrcd *xrcd, int fd, int open_flags)
{
	struct opening opening = { .xrcd = xrcd, .flags = open_flags };

	if (fd == -1) {
		xrcd->serial = next_serial();
		return 0;
	}
	return pin_file(xrcd, fd, &opening.file) ?:
		       lock_and_change(&fabric->xrc_lock, hold_domain, &opening);
}

static void discard(struct xrcd *xrcd)
{
	if (xrcd->fd >= 0)
		close(xrcd->fd);
	object_free(&xrcd->object);
}

int xrcd_open(struct context *context, int fd, int open_flags, struct xrcd **result)
{
	struct xrcd *xrcd = object_create(OBJECT_XRCD, sizeof(*xrcd), context);
	int error;

	if (!xrcd)
		return ENOMEM;
	xrcd->fd = -1;
	error = attach(xrcd, fd, open_flags);
	if (error)
		discard(xrcd);
	else
		*result = xrcd;
	return error;
}

static bool is_open_twice(const struct xrcd *xrcd)
{
	for (uint32_t index = 0; index < object_bound(OBJECT_XRCD); index++) {
		const struct xrcd *other = object_at(OBJECT_XRCD, index);

		if (other && other != xrcd && other->serial == xrcd->serial)
			return true;
	}
	return false;
}

int xrcd_close(struct object *object)
{
	struct xrcd *xrcd = (struct xrcd *)object;

	if (object->users)
		return EBUSY;
	if (xrcd->shared && !is_open_twice(xrcd))
		member_set_leave(&xrcd->shared->holders);
	discard(xrcd);
	return 0;
}

void xrcds_close(void)
{
	for (uint32_t index = 0; index < object_bound(OBJECT_XRCD); index++) {
		const struct xrcd *xrcd = object_at(OBJECT_XRCD, index);

		if (xrcd && xrcd->fd >= 0)
			close(xrcd->fd);
	}
}
