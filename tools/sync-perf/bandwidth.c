// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* rdma_sync_bw: the client adds as fast as it can, while the server waits for the total. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tools/sync-perf/report.h"
#include "tools/sync-perf/session.h"
#include "util/util.h"

/* Adds between flushes, and so the span of the peak. */
#define BATCH 1024
#define WARM_UP 16
/* perftest's "MB". */
#define MEGABYTE (1 << 20)

/* In thousandths of an add a second, so that they travel as integers. */
enum rate {
	RATE_PEAK,
	RATE_AVERAGE,
};

static const struct tool tool = {
	.name = "rdma_sync_bw",
	.purpose = "Measure how many remote adds a second reach a sync event that has a waiter.",
	.default_iterations = 5000,
};

static uint64_t rate_of(uint64_t adds, uint64_t ns)
{
	return (uint64_t)(1e3 * (double)adds * NSEC_PER_SEC / (double)max_u64(ns, 1));
}

static void add_batch(const struct session *session, uint64_t adds)
{
	for (uint64_t i = 0; i < adds; i++)
		session_add(session);
	session_flush(session);
}

static void measure(const struct session *session, uint64_t count, uint64_t *rates)
{
	uint64_t start, before, total;

	add_batch(session, WARM_UP);
	start = before = monotonic_ns();
	for (uint64_t done = 0; done < count; done += BATCH) {
		uint64_t adds = min_u64(BATCH, count - done);
		uint64_t now;

		add_batch(session, adds);
		now = monotonic_ns();
		rates[RATE_PEAK] = max_u64(rates[RATE_PEAK], rate_of(adds, now - before));
		before = now;
	}
	rates[RATE_AVERAGE] = rate_of(count, before - start);
	if (rdma_sync_get(session->theirs, &total))
		err(EXIT_FAILURE, "cannot read the server's counter");
	if (total != WARM_UP + count)
		errx(EXIT_FAILURE, "the server's counter is %" PRIu64 " after %" PRIu64 " adds",
		     total, WARM_UP + count);
}

static void report(const struct options *options, const uint64_t *rates)
{
	double peak = (double)rates[RATE_PEAK] / 1e3;
	double average = (double)rates[RATE_AVERAGE] / 1e3;
	const struct column columns[] = {
		{ "BW peak[MB/sec]", "BW_peak", peak * MESSAGE_SIZE / MEGABYTE },
		{ "BW average[MB/sec]", "BW_average", average * MESSAGE_SIZE / MEGABYTE },
		{ "MsgRate[Mpps]", "MsgRate", average / 1e6 },
	};

	print_report(options, columns, ARRAY_SIZE(columns));
}

int main(int argc, char **argv)
{
	struct options options = parse_options(&tool, argc, argv);
	struct session session = session_open(&options);
	uint64_t rates[SHARED_FIGURES] = { 0 };

	if (session.is_client)
		measure(&session, options.iterations, rates);
	else
		session_await(&session, WARM_UP + options.iterations);
	session_share(&session, rates);
	session_close(&session);

	report(&options, rates);
	return finish_output();
}
