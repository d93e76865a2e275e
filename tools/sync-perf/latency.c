// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* rdma_sync_lat: each side waits for the other's add, and answers it. */
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sync-perf/report.h"
#include "tools/sync-perf/session.h"
#include "util/util.h"

#define WARM_UP 16

static const struct tool tool = {
	.name = "rdma_sync_lat",
	.purpose = "Measure the time from a remote add to the return of the wait that it meets.",
	.default_iterations = 1000,
};

static void exchange(const struct session *session, uint64_t round)
{
	if (session->is_client)
		session_add(session);
	session_await(session, round);
	if (!session->is_client)
		session_add(session);
}

/* Each sample is half a round trip, in microseconds. */
static void measure(const struct session *session, double *samples, uint64_t count)
{
	uint64_t round = 0;
	uint64_t before;

	/* Takes the page faults now. */
	explicit_bzero(samples, count * sizeof(*samples));
	while (round < WARM_UP)
		exchange(session, ++round);

	before = monotonic_ns();
	for (uint64_t i = 0; i < count; i++) {
		uint64_t now;

		exchange(session, ++round);
		now = monotonic_ns();
		samples[i] = (double)(now - before) / (2 * NSEC_PER_USEC);
		before = now;
	}
	if (!session->is_client)
		session_flush(session);
}

static int compare_samples(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

/* By nearest rank. */
static double quantile(const double *sorted, uint64_t count, unsigned int per_mille)
{
	return sorted[(count * per_mille + 999) / 1000 - 1];
}

static double mean(const double *samples, uint64_t count)
{
	double sum = 0;

	for (uint64_t i = 0; i < count; i++)
		sum += samples[i];
	return sum / (double)count;
}

static double deviation(const double *samples, uint64_t count)
{
	double centre = mean(samples, count);
	double sum = 0;

	for (uint64_t i = 0; i < count; i++)
		sum += (samples[i] - centre) * (samples[i] - centre);
	return sqrt(sum / (double)count);
}

static void report(const struct options *options, const double *sorted)
{
	uint64_t count = options->iterations;
	const struct column columns[] = {
		{ "t_min[usec]", "t_min", sorted[0] },
		{ "t_max[usec]", "t_max", sorted[count - 1] },
		{ "t_typical[usec]", "t_typical", quantile(sorted, count, 500) },
		{ "t_avg[usec]", "t_avg", mean(sorted, count) },
		{ "t_stdev[usec]", "t_stdev", deviation(sorted, count) },
		{ "99% percentile[usec]", "percentile_99", quantile(sorted, count, 990) },
		{ "99.9% percentile[usec]", "percentile_99.9", quantile(sorted, count, 999) },
	};

	print_report(options, columns, ARRAY_SIZE(columns));
}

int main(int argc, char **argv)
{
	struct options options = parse_options(&tool, argc, argv);
	struct session session = session_open(&options);
	double *samples = calloc(options.iterations, sizeof(*samples));

	if (!samples)
		err(EXIT_FAILURE, "cannot hold %" PRIu64 " samples", options.iterations);
	measure(&session, samples, options.iterations);
	session_close(&session);

	qsort(samples, options.iterations, sizeof(*samples), compare_samples);
	report(&options, samples);
	free(samples);
	return finish_output();
}
