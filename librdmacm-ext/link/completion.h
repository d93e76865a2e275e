/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A link's completions, whether from its own CQs or passed by the program. */
#ifndef LIBRDMACM_EXT_LINK_COMPLETION_H
#define LIBRDMACM_EXT_LINK_COMPLETION_H

#include "librdmacm-ext/link/link.h"

/* The caller of each holds the link's lock. */
int completions_post_receives(struct link *link, int count);
/* Handles what the peer has sent. */
void completions_receive(struct link *link);
/* Credits an ending link with the requests that have succeeded. */
void completions_salvage(struct link *link);

#endif
