// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* arbelctl: looks into a fabric, injects faults into it, and examines the host. */
#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softhca/base/config.h"
#include "tools/arbelctl/arbelctl.h"
#include "util/util.h"

#define SHORTEST_WATCH 0.01
#define LONGEST_WATCH 86400

struct command {
	const char *name;
	int (*run)(const struct options *options);
	const char *options; /* by their values below */
	bool has_operands;
};

static const struct command commands[] = {
	{ "stat", stat_command, "fpjw", false },
	{ "fault", fault_command, "fp", true },
	{ "doctor", doctor_command, "fn", false },
	{ "trial", trial_command, "", false },
};

static const struct option long_options[] = {
	{ "fabric", required_argument, NULL, 'f' }, { "netdev", required_argument, NULL, 'n' },
	{ "pid", required_argument, NULL, 'p' },    { "json", no_argument, NULL, 'j' },
	{ "watch", optional_argument, NULL, 'w' },  { "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },	    { 0 },
};

static const char help[] =
	"Usage: arbelctl stat [--json] [--watch[=SECONDS]] [--pid PID] [--fabric DIR]\n"
	"  or:  arbelctl fault [--pid PID] [--fabric DIR] SPEC...\n"
	"  or:  arbelctl doctor [--netdev IFACE] [--fabric DIR]\n"
	"\n"
	"  stat    show the processes of a fabric, with their queues and regions\n"
	"  fault   inject faults into them; 'arbelctl fault help' lists the forms\n"
	"  doctor  try what the device needs of this host, and say what will be slow\n"
	"\n"
	"      --fabric DIR       as for arbel-run (default: /dev/shm/arbel-UID)\n"
	"      --netdev IFACE     examine this interface too, for arbel-run --netdev\n"
	"      --pid PID          only this process\n"
	"      --json             one line of JSON for each look\n"
	"      --watch[=SECONDS]  look again every second, or as often as given\n"
	"  -h, --help             show this help\n"
	"  -V, --version          show the version\n";

bool flush_output(void)
{
	if (!fflush(stdout) && !ferror(stdout))
		return true;
	report("cannot write to standard output: %m");
	return false;
}

void *must_have(void *allocation)
{
	if (allocation)
		return allocation;
	report("out of memory");
	exit(EXIT_FAILURE);
}

bool choose_fabric(const struct options *options)
{
	const char *settings[SETTING_COUNT] = {
		[SETTING_FABRIC] = options->fabric, [SETTING_NETDEV] = options->netdev
	};

	return config_export(settings);
}

static _Noreturn void print_and_exit(const char *text)
{
	fputs(text, stdout);
	exit(flush_output() ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool parse_pid(const char *text, struct options *options)
{
	unsigned long pid = strtoul(text, NULL, 10);

	if (options->pid) {
		report("--pid can be given only once");
	} else if (!pid || pid > INT_MAX || text[strspn(text, "0123456789")]) {
		report("--pid must be a process id, not '%s'", text);
	} else {
		options->pid = (pid_t)pid;
		return true;
	}
	return false;
}

static bool parse_watch(const char *text, struct options *options)
{
	char *end;
	double seconds = strtod(text, &end);

	if (seconds >= SHORTEST_WATCH && seconds <= LONGEST_WATCH &&
	    (!*end || strcmp(end, "s") == 0)) {
		options->watch = (uint64_t)(seconds * NSEC_PER_SEC);
		return true;
	}
	report("--watch must be from %g to %d seconds, not '%s'", SHORTEST_WATCH, LONGEST_WATCH,
	       text);
	return false;
}

static bool take_option(int option, const char *word, struct options *options)
{
	switch (option) {
	case 'f':
		options->fabric = optarg;
		return true;
	case 'n':
		options->netdev = optarg;
		return true;
	case 'p':
		return parse_pid(optarg, options);
	case 'j':
		options->json = true;
		return true;
	case 'w':
		return parse_watch(optarg ?: "1", options);
	case 'h':
		print_and_exit(help);
	case 'V':
		print_and_exit("arbelctl " ARBEL_VERSION "\n");
	case ':':
		report("option '%s' needs a value", word);
		return false;
	default:
		if (optopt && word[1] == '-')
			report("option '%s' takes no value", word);
		else
			report("unknown option '%s'; see arbelctl --help", word);
		return false;
	}
}

/* Options may stand anywhere. The operands are gathered at the start of `argv`. */
static bool parse_words(int argc, char **argv, struct options *options, uint32_t *given)
{
	int operands = 0;

	for (;;) {
		const char *word = argv[optind];
		int index = 0, option = getopt_long(argc, argv, "-:hV", long_options, &index);

		if (option == -1)
			break;
		if (option == 1)
			argv[operands++] = optarg;
		else if (take_option(option, word, options))
			*given |= BIT(index);
		else
			return false;
	}
	memmove(argv + operands, argv + optind, (argc - optind + 1) * sizeof(*argv));
	options->operands = argv + 1;
	return true;
}

static bool suits(const struct command *command, const struct options *options, uint32_t given)
{
	const char *operand = options->operands[0];

	for (int i = 0; long_options[i].name; i++) {
		if (given & BIT(i) && !strchr(command->options, long_options[i].val)) {
			report("%s does not take --%s", command->name, long_options[i].name);
			return false;
		}
	}
	if (!operand || command->has_operands)
		return true;
	if (options->watch)
		report("unexpected '%s'; give an interval as --watch=%s", operand, operand);
	else
		report("unexpected '%s'; see arbelctl --help", operand);
	return false;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	uint32_t given = 0;

	/* JSON is UTF-8 whatever the user's locale is. */
	setlocale(LC_CTYPE, "C.UTF-8");
	if (!parse_words(argc, argv, &options, &given))
		return EXIT_USAGE;
	if (!argv[0]) {
		report("give a command: stat, fault or doctor; see arbelctl --help");
		return EXIT_USAGE;
	}
	if (strcmp(argv[0], "help") == 0)
		print_and_exit(help);
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
	     command++)
		if (strcmp(argv[0], command->name) == 0)
			return suits(command, &options, given) ? command->run(&options) :
								 EXIT_USAGE;
	report("the command must be stat, fault or doctor, not '%s'", argv[0]);
	return EXIT_USAGE;
}
