// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/compat/layout.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/util.h"

#define SONAME "libibverbs.so.1"

static const struct verbs_layout layouts[] = {
#include "providers/arbel/compat/layouts.def"
};

static const struct verbs_layout *const newest = &layouts[ARRAY_SIZE(layouts) - 1];

static const struct verbs_layout *find_by_symbols(void *library)
{
	for (size_t i = ARRAY_SIZE(layouts); i--;) {
		char registrar[32];

		snprintf(registrar, sizeof(registrar), "verbs_register_driver_%d",
			 layouts[i].number);
		if (dlsym(library, registrar) && dlsym(library, layouts[i].symbol))
			return &layouts[i];
	}
	return NULL;
}

/*
 * No symbol that we know can tell of a later release, but its file does: the name is
 * libibverbs.so.1.<public ABI>.<release>.<patch>. Gives 0 for a copy with another name.
 */
static long release_in_name(const char *path)
{
	char file[PATH_MAX];
	const char *dot;

	if (!realpath(path, file) || strncmp(basename(file), SONAME ".", strlen(SONAME ".")) != 0)
		return 0;
	dot = strchr(basename(file) + strlen(SONAME "."), '.');
	return dot ? strtol(dot + 1, NULL, 10) : 0;
}

const struct verbs_layout *verbs_loaded_layout(void)
{
	void *library = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD);
	const struct verbs_layout *layout = NULL;
	struct link_map *map = NULL;

	if (library && !dlinfo(library, RTLD_DI_LINKMAP, &map) &&
	    release_in_name(map->l_name) <= newest->last)
		layout = find_by_symbols(library);
	if (!layout)
		fprintf(stderr,
			"libarbel: %s is not of rdma-core %d to %d, the releases that this Arbel knows\n",
			map ? map->l_name : SONAME, layouts[0].first, newest->last);
	if (library)
		dlclose(library);
	/* A missing symbol is no error for the program to find later. */
	dlerror();
	return layout;
}
