// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What runs as a program starts: a constructor, and the hooks of AddressSanitizer's runtime. */
#include <link.h>

#include "softhca/base/config.h"
#include "softhca/base/interpose.h"

/* Before the program can change its environment. */
__attribute__((constructor)) static void read_config_early(void)
{
	config_get();
}

EXPORT const char *asan_default_options(void) __asm__("__asan_default_options");

/*
 * The runtime refuses to start behind a preload, in case that hides its malloc(),
 * which we do not. arbel-run says so in ASAN_OPTIONS; harnesses overwrite that.
 */
const char *asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

#ifdef __SANITIZE_ADDRESS__
EXPORT int lsan_is_turned_off(void) __asm__("__lsan_is_turned_off");

/*
 * A sanitizer build puts the runtime into stock programs too, and their leaks
 * are not ours to fail. An instrumented program starts it from a preinit array.
 */
int lsan_is_turned_off(void)
{
	for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_PREINIT_ARRAY)
			return 0;
	return 1;
}
#endif
