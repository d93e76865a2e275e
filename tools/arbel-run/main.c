// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* arbel-run: runs a program with the software Arbel as an RDMA device. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "softhca/config.h"
#include "tools/arbel-run/environment.h"
#include "tools/arbel-run/program.h"

/* As env(1) has them. */
enum {
	EXIT_LAUNCHER_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* Plus an enum setting. Clear of the characters that getopt_long() returns. */
#define OPTION_SETTING 0x100

static const struct option long_options[] = {
	{ "fabric", required_argument, NULL, OPTION_SETTING + SETTING_FABRIC },
	{ "memory", required_argument, NULL, OPTION_SETTING + SETTING_MEMORY },
	{ "link", required_argument, NULL, OPTION_SETTING + SETTING_LINK },
	{ "profile", required_argument, NULL, OPTION_SETTING + SETTING_PROFILE },
	{ "provider", required_argument, NULL, OPTION_SETTING + SETTING_PROVIDER },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static const char help[] =
	"Usage: arbel-run [OPTION]... [--] PROGRAM [ARG]...\n"
	"Run PROGRAM, and its children, with the software RDMA device arbel0.\n"
	"\n"
	"      --fabric DIR   where processes meet (default: /dev/shm/arbel-UID)\n"
	"      --memory WAY   how a peer's memory is reached: auto (default), cma or agent\n"
	"      --link TYPE    the port's link layer: roce (default) or ib\n"
	"      --profile NAME soft (default), or mt25218 for the bare card\n"
	"      --provider LIB arbel (default), or mthca for libibverbs' own\n"
	"  -h, --help         show this help\n"
	"  -V, --version      show the version\n"
	"\n"
	"The exit status is PROGRAM's, or 125 if arbel-run fails, 126 if PROGRAM cannot\n"
	"be run, and 127 if it is not found.\n";

static _Noreturn void print_and_exit(const char *text)
{
	if (fputs(text, stdout) != EOF && !fflush(stdout))
		exit(EXIT_SUCCESS);
	report("cannot write to standard output: %m");
	exit(EXIT_LAUNCHER_FAILED);
}

/* Leaves optind at the program's name. */
static bool parse_options(int argc, char **argv, const char *settings[SETTING_COUNT])
{
	for (;;) {
		const char *word = argv[optind];
		int option = getopt_long(argc, argv, "+:hV", long_options, NULL);

		switch (option) {
		case -1:
			if (optind == argc)
				report("no program to run; see arbel-run --help");
			return optind < argc;
		case 'h':
			print_and_exit(help);
		case 'V':
			print_and_exit("arbel-run " ARBEL_VERSION "\n");
		case ':':
			report("option '%s' needs a value", word);
			return false;
		case '?':
			report("unknown option '%s'; see arbel-run --help", word);
			return false;
		default:
			settings[option - OPTION_SETTING] = optarg;
		}
	}
}

int main(int argc, char **argv)
{
	const char *settings[SETTING_COUNT] = { 0 };

	if (!parse_options(argc, argv, settings) || !config_export(settings) ||
	    !environment_add_libraries() || !program_takes_preload(argv[optind]))
		return EXIT_LAUNCHER_FAILED;

	execvp(argv[optind], argv + optind);
	report("cannot run '%s': %m", argv[optind]);
	return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
