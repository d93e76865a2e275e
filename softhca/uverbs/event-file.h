/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion channels and the async descriptor: a lossless EQ, consumed by read(). */
#ifndef SOFTHCA_UVERBS_EVENT_FILE_H
#define SOFTHCA_UVERBS_EVENT_FILE_H

#include "softhca/base/file.h"
#include "softhca/queue/eq.h"

struct event_file {
	struct file file;
	struct eq *eq; /* one of whose users it is */
	const struct context *context; /* only ever compared */
	int fd;
};

/* Under the device lock. Returns 0 or an errno. */
int event_file_create(const struct context *context, bool is_async, struct event_file **result);

/* Without the device lock. On failure the file is gone. Returns 0 or an errno. */
int event_file_install(struct event_file *file);

/* The EQ behind one of this context's completion channels, or NULL. */
struct eq *event_file_channel(struct file *file, const struct context *context);

#endif
