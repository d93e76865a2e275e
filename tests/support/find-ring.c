// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/find-ring.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/util.h"

size_t find_rings(struct request_ring **rings, size_t room)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX + 128];
	size_t count = 0;

	if (!maps)
		return 0;
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, RING_FILE) && count++ < room)
			rings[count - 1] = u64_to_ptr(strtoull(line, NULL, 16));
	fclose(maps);
	return count;
}
