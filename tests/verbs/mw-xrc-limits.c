// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The stated numbers of windows, XRC targets and XRC domains can be had, and no more. */
#include <sys/resource.h>

#include "tests/support/window.h"
#include "tests/support/xrc.h"

#define MAX_TARGETS 16384
#define MAX_FILE_DOMAINS 1024

TEST(max_mw_windows)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_mw *last = NULL;

	for (int left = device_attr(pd->context).max_mw; left; left--)
		last = make_window(pd, left % 2 ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2);
	assert_refused(ibv_alloc_mw(pd, IBV_MW_TYPE_1), ENOMEM);
	assert_ok(release(last));
	make_window(pd, IBV_MW_TYPE_1);
}

TEST(targets_of_a_fabric_come_back_when_their_holder_is_killed)
{
	struct peer *peer = peer_fork();
	struct inbox *inbox = inbox_open(NO_FILE, PAGE);
	struct endpoint *sender = sender_open(PAGE);

	for (int i = 0; in_child() && i < MAX_TARGETS; i++)
		own(try_target(inbox->xrcd));
	peer_sync(peer);
	if (in_child())
		return;
	assert_refused(try_target(inbox->xrcd), ENOMEM);
	peer_kill(peer);
	for (int i = 1; i < MAX_TARGETS; i++)
		own(try_target(inbox->xrcd));
	xrc_link(sender, inbox->xrcd);
	xrc_post(sender, inbox->address, IBV_WR_RDMA_WRITE, .length = 8);
	expect_wc(sender->cq, 0, IBV_WC_SUCCESS);
}

TEST(domains_of_files)
{
	struct ibv_context *context = open_device();
	struct ibv_xrcd *last = NULL;
	struct rlimit files;

	assert_ok(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	assert_ok(setrlimit(RLIMIT_NOFILE, &files));
	if (files.rlim_max < 3 * MAX_FILE_DOMAINS)
		skip();
	for (int i = 0; i < MAX_FILE_DOMAINS; i++)
		last = open_domain(context, domain_file());
	assert_refused(try_domain(context, domain_file(), O_CREAT), ENOMEM);
	assert_ok(release(last));
	open_domain(context, domain_file());
}
