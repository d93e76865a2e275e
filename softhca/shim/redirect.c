// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/shim/redirect.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "softhca/sysfs/sysfs.h"

static const char *const directories[] = {
	SYSFS_NODES, SYSFS_DEVICE_CLASS, SYSFS_VERBS_CLASS, SYSFS_PCI_ROOT, SYSFS_CM_DEVICE,
};

static bool ends_name(char c)
{
	return c == '/' || c == '\0';
}

/* Skips what joins two names: slashes, and any "." among them. */
static const char *skip_separator(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && ends_name(path[1])))
		path++;
	return path;
}

/* What follows `directory` in `path`, or NULL if the path leads elsewhere. */
static const char *below(const char *directory, const char *path)
{
	for (; *directory; directory++) {
		if (*path != *directory)
			return NULL;
		path = *path == '/' ? skip_separator(path) : path + 1;
	}
	return ends_name(*path) ? skip_separator(path) : NULL;
}

static const char *find_directory(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
		if (below(directories[i], path))
			return directories[i];
	return NULL;
}

bool path_is_ours(const char *path)
{
	return path && find_directory(path);
}

/* A real device's files are left to the kernel, so that its links read as they should. */
static bool belongs_to_host(const char *path)
{
	const char *directory = find_directory(path), *rest = below(directory, path);
	char name[NAME_MAX + 1];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(rest, "/"), rest);
	return name[0] && sysfs_host_has(directory, name);
}

const char *path_redirect(const char *path, char buffer[PATH_MAX])
{
	int saved_errno = errno;
	const char *root = belongs_to_host(path) ? NULL : sysfs_root();

	if (root && snprintf(buffer, PATH_MAX, "%s%s", root, path) < PATH_MAX)
		path = buffer;
	errno = saved_errno;
	return path;
}

const char *path_restore(const char *path)
{
	const char *root = sysfs_root();
	size_t length = root ? strlen(root) : 0;

	return root && strncmp(path, root, length) == 0 && path[length] == '/' ? path + length :
										 path;
}
