// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tools/sync-perf/options.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sync-perf/report.h"

#define DEFAULT_PORT 18515
#define DEFAULT_TIMEOUT_S 10

/* Clear of the characters that getopt_long() returns. */
enum {
	OPTION_JSON = 0x100,
	OPTION_SOURCE,
	OPTION_WAIT,
};

static const struct option long_options[] = {
	{ "ib-dev", required_argument, NULL, 'd' },
	{ "events", no_argument, NULL, 'e' },
	{ "iters", required_argument, NULL, 'n' },
	{ "port", required_argument, NULL, 'p' },
	{ "size", required_argument, NULL, 's' },
	{ "CPU-freq", no_argument, NULL, 'F' },
	{ "rdma_cm", no_argument, NULL, 'R' },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "source_ip", required_argument, NULL, OPTION_SOURCE },
	{ "wait", required_argument, NULL, OPTION_WAIT },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static void print_help(const struct tool *tool)
{
	printf("Usage: %s [OPTION]...          start a server\n"
	       "       %s [OPTION]... HOST     run the test against it\n"
	       "%s\n"
	       "\n"
	       "  -d, --ib-dev=DEVICE   the RDMA device (default: the address decides)\n"
	       "  -p, --port=PORT       the server's rdma_cm port (default: %d)\n"
	       "  -n, --iters=COUNT     iterations; the client's count holds (default: %u)\n"
	       "  -e, --events          this side's waiter sleeps (default: it spins)\n"
	       "      --json            print the result as one JSON object\n"
	       "      --source_ip=ADDR  this side's address (default: any IPv4 address for a\n"
	       "                        server, the one that leads to HOST for a client)\n"
	       "      --wait=SECONDS    how long a client looks for its server (default: %d)\n"
	       "  -s 8, -F, -R          accepted as in perftest, with no effect\n"
	       "  -h, --help            show this help\n"
	       "  -V, --version         show the version\n",
	       tool->name, tool->name, tool->purpose, DEFAULT_PORT, tool->default_iterations,
	       DEFAULT_TIMEOUT_S);
}

static uint64_t positive_argument(const char *what, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(optarg, &end, 10);

	if (!isdigit((unsigned char)*optarg) || *end || !value || value > most)
		errx(EXIT_FAILURE, "%s must be a number from 1 to %" PRIu64 ", not '%s'", what,
		     most, optarg);
	return value;
}

static void take_option(struct options *options, int option)
{
	switch (option) {
	case 'd':
		options->device = optarg;
		break;
	case 'e':
		options->sleeps = true;
		break;
	case 'n':
		options->iterations = positive_argument("the iterations", MAX_ITERATIONS);
		break;
	case 'p':
		options->port = positive_argument("the port", UINT16_MAX);
		break;
	case 's':
		if (strcmp(optarg, "8") != 0)
			errx(EXIT_FAILURE, "the size of an add is 8 bytes, not '%s'", optarg);
		break;
	case 'F':
	case 'R':
		break;
	case OPTION_JSON:
		options->json = true;
		break;
	case OPTION_SOURCE:
		options->source = optarg;
		break;
	case OPTION_WAIT:
		options->timeout_s = positive_argument("the seconds to wait", UINT32_MAX);
		break;
	case 'h':
		print_help(options->tool);
		exit(finish_output());
	case 'V':
		printf("%s %s\n", options->tool->name, ARBEL_VERSION);
		exit(finish_output());
	default:
		/* getopt_long() has named the fault. */
		errx(EXIT_FAILURE, "see %s --help", options->tool->name);
	}
}

struct options parse_options(const struct tool *tool, int argc, char **argv)
{
	struct options options = {
		.tool = tool,
		.iterations = tool->default_iterations,
		.port = DEFAULT_PORT,
		.timeout_s = DEFAULT_TIMEOUT_S,
	};
	int option;

	while ((option = getopt_long(argc, argv, "d:en:p:s:FRhV", long_options, NULL)) != -1)
		take_option(&options, option);
	if (argc - optind > 1)
		errx(EXIT_FAILURE, "expected one host, but got '%s' and '%s'", argv[optind],
		     argv[optind + 1]);
	options.server = argv[optind];
	return options;
}
