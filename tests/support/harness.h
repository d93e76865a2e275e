/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Everything a test program needs, main() included. A test of two processes
 * reads as one script that both of them run:
 *
 *	TEST(write_lands)
 *	{
 *		struct endpoint *ep = endpoint_pair(NULL);
 *
 *		if (in_parent()) {
 *			fill_pattern(ep->buffer, 64, 1);
 *			post(ep, IBV_WR_RDMA_WRITE, .id = 7, .length = 64);
 *			expect_wc(ep->cq, 7, IBV_WC_SUCCESS);
 *		}
 *		peer_sync(ep->peer);
 *		if (in_child())
 *			assert_pattern(ep->buffer, 64, 1);
 *	}
 *
 * Whatever the harness hands out is released when the test ends, pass or fail.
 * Its functions fail the test rather than return an error, unless they say so,
 * and belong to the main thread, as cmocka's assertions do.
 */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include <errno.h>
#include <string.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/endpoint.h"
#include "tests/support/host.h"
#include "tests/support/own.h"
#include "tests/support/peer.h"
#include "tests/support/post.h"
#include "tests/support/setting.h"
#include "tests/support/test.h"
#include "tests/support/wait.h"
#include "util/util.h"

#endif
