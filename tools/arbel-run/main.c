// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* arbel-run: runs a program with the software Arbel as an RDMA device. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softhca/config.h"
#include "tools/arbel-run/environment.h"
#include "tools/arbel-run/program.h"
#include "tools/arbel-run/status.h"
#include "tools/arbel-run/traffic.h"

/* Clear of the characters that getopt_long() returns. */
enum {
	OPTION_PRINT_ENV = 0x100,
	OPTION_REQUIRE_TRAFFIC,
	OPTION_SETTING, /* plus an enum setting */
};

struct options {
	const char *settings[SETTING_COUNT];
	bool require_traffic, print_env;
	enum format format;
};

static const struct option long_options[] = {
	{ "fabric", required_argument, NULL, OPTION_SETTING + SETTING_FABRIC },
	{ "memory", required_argument, NULL, OPTION_SETTING + SETTING_MEMORY },
	{ "link", required_argument, NULL, OPTION_SETTING + SETTING_LINK },
	{ "profile", required_argument, NULL, OPTION_SETTING + SETTING_PROFILE },
	{ "provider", required_argument, NULL, OPTION_SETTING + SETTING_PROVIDER },
	{ "devices", required_argument, NULL, OPTION_SETTING + SETTING_DEVICES },
	{ "print-env", optional_argument, NULL, OPTION_PRINT_ENV },
	{ "require-traffic", no_argument, NULL, OPTION_REQUIRE_TRAFFIC },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static const char help[] =
	"Usage: arbel-run [OPTION]... [--] PROGRAM [ARG]...\n"
	"  or:  arbel-run [OPTION]... --print-env[=FORMAT]\n"
	"Run PROGRAM, and its children, with the software RDMA device arbel0.\n"
	"\n"
	"      --fabric DIR        where processes meet (default: /dev/shm/arbel-UID)\n"
	"      --devices N         have N devices, arbel0 and up: 1 (default) to 32\n"
	"      --memory WAY        the way to a peer's memory: auto (default), cma or agent\n"
	"      --link TYPE         the port's link layer: roce (default) or ib\n"
	"      --profile NAME      soft (default), or mt25218 for the bare card\n"
	"      --provider LIB      arbel (default), or mthca for libibverbs' own\n"
	"      --require-traffic   fail if PROGRAM succeeds without completing a request\n"
	"      --print-env[=FORMAT]  print the variables and run nothing: sh (default) for\n"
	"                          eval, or plain for $GITHUB_ENV and docker --env-file\n"
	"  -h, --help              show this help\n"
	"  -V, --version           show the version\n"
	"\n"
	"The exit status is PROGRAM's, or 123 if it completed no request, 125 if arbel-run\n"
	"fails, 126 if PROGRAM cannot be run, and 127 if it is not found.\n";

static _Noreturn void print_and_exit(const char *text)
{
	if (fputs(text, stdout) != EOF && !fflush(stdout) && !ferror(stdout))
		exit(EXIT_SUCCESS);
	report("cannot write to standard output: %m");
	exit(EXIT_LAUNCHER_FAILED);
}

static bool parse_format(const char *name, struct options *options)
{
	options->print_env = true;
	options->format = strcmp(name, "plain") == 0 ? FORMAT_PLAIN : FORMAT_SH;
	if (options->format == FORMAT_PLAIN || strcmp(name, "sh") == 0)
		return true;
	report("--print-env must be sh or plain, not '%s'", name);
	return false;
}

static bool check_operands(const struct options *options, const char *program)
{
	if (options->print_env && program)
		report("--print-env runs no program, but got '%s'; give a format as --print-env=plain",
		       program);
	else if (options->print_env && options->require_traffic)
		report("--require-traffic needs a program to watch, and --print-env runs none");
	else if (!options->print_env && !program)
		report("no program to run; see arbel-run --help");
	else
		return true;
	return false;
}

/* Leaves optind at the program's name. */
static bool parse_options(int argc, char **argv, struct options *options)
{
	for (;;) {
		const char *word = argv[optind];
		int option = getopt_long(argc, argv, "+:hV", long_options, NULL);

		switch (option) {
		case -1:
			return check_operands(options, argv[optind]);
		case 'h':
			print_and_exit(help);
		case 'V':
			print_and_exit("arbel-run " ARBEL_VERSION "\n");
		case ':':
			report("option '%s' needs a value", word);
			return false;
		case '?':
			if (optopt && word[1] == '-')
				report("option '%s' takes no value", word);
			else
				report("unknown option '%s'; see arbel-run --help", word);
			return false;
		case OPTION_PRINT_ENV:
			if (!parse_format(optarg ?: "sh", options))
				return false;
			break;
		case OPTION_REQUIRE_TRAFFIC:
			options->require_traffic = true;
			break;
		default:
			options->settings[option - OPTION_SETTING] = optarg;
		}
	}
}

int main(int argc, char **argv)
{
	struct options options = { 0 };

	if (!parse_options(argc, argv, &options) || !config_export(options.settings) ||
	    !environment_add_libraries())
		return EXIT_LAUNCHER_FAILED;
	if (options.print_env) {
		if (!environment_print(options.format))
			return EXIT_LAUNCHER_FAILED;
		print_and_exit("");
	}

	if (!program_takes_preload(argv[optind]))
		return EXIT_LAUNCHER_FAILED;
	if (options.require_traffic)
		traffic_require(argv[optind]);
	execvp(argv[optind], argv + optind);
	report("cannot run '%s': %m", argv[optind]);
	return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
