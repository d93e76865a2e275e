// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Prints the library that drives the first device. It does not link libarbel, which would. */
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	Dl_info provider;

	if (!context || !dladdr(context->ops.post_send, &provider))
		errx(1, "no device can be opened");
	puts(provider.dli_fname);
	ibv_free_device_list(devices);
	return ibv_close_device(context);
}
