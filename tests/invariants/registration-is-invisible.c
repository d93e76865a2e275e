// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A generated program sees the same with registration as without. ARBEL_TEST_DENY names system
 * calls to refuse, as a container would, and ARBEL_TEST_PROGRAMS sets how many programs are run.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "tests/support/client.h"
#include "tests/support/process.h"
#include "tests/support/seccomp.h"
#include "tests/support/workload.h"

#define PROGRAMS 40

static struct journal *run(unsigned int seed, bool with_device)
{
	struct journal *journal = (void *)buffer_alloc(BUFFER_FILE, sizeof(*journal));

	if (!in_disposable_process())
		return journal;
	if (getenv("ARBEL_TEST_DENY"))
		deny_system_call(SYS_userfaultfd);
	program_run(seed, with_device ? client_start(NULL) : NULL, journal);
	_Exit(EXIT_SUCCESS);
}

static void compare(unsigned int seed, const struct journal *expected, const struct journal *got)
{
	for (size_t i = 0; i < expected->count; i++)
		if (got->seen[i].value != expected->seen[i].value)
			fail_at(HERE, "program %u, step %u (%s): saw %" PRId64 " and not %" PRId64,
				seed, expected->seen[i].step, expected->seen[i].action,
				got->seen[i].value, expected->seen[i].value);
	assert_int_equal(got->count, expected->count);
}

TEST(generated_programs_observe_no_difference)
{
	unsigned long programs =
		strtoul(getenv("ARBEL_TEST_PROGRAMS") ?: "0", NULL, 10) ?: PROGRAMS;
	unsigned int adopted = 0, adopted_despite_obstacle = 0;

	for (unsigned int seed = 1; seed <= programs; seed++) {
		const struct journal *expected = run(seed, false), *got = run(seed, true);

		compare(seed, expected, got);
		adopted += got->adopted;
		adopted_despite_obstacle += got->adopted_despite_obstacle;
		assert_true(peers_finish() && release_all());
	}
	/* Or the programs would show nothing about adoption. */
	assert_int_equal(adopted > programs, way_is("auto"));
	assert_int_equal(adopted_despite_obstacle > 0, way_is("auto"));
}
