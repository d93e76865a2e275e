// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/fault-spec.h"
#include "softhca/inspect/members.h"
#include "tools/arbelctl/arbelctl.h"

/* Several operands are one spec, as several --fault options are. */
static bool parse_operands(char *const *operands, struct fault_spec *spec)
{
	char text[CONFIG_FAULT_MAX] = "";
	size_t used = 0;

	for (; *operands && used < sizeof(text); operands++)
		used += snprintf(text + used, sizeof(text) - used, "%s%s", used ? ";" : "",
				 *operands);
	if (used >= sizeof(text))
		report("the faults are longer than %zu bytes", sizeof(text) - 1);
	else if (!used)
		report("give a fault to inject");
	else if (!fault_spec_parse(text, spec))
		report("%s", spec->error);
	else
		return true;
	fault_spec_print_forms(stderr);
	return false;
}

static const char *meaning_of(int refusal)
{
	switch (refusal) {
	case ENOSPC:
		return "it has as many faults as it can hold; give 'clear' first";
	case ENODEV:
		return "it has no such device";
	case ERANGE:
		return "the index would leave a gap in its GID table";
	default:
		return strerror(refusal);
	}
}

static bool inject(struct process *process, const struct fault_spec *spec)
{
	int socket = process_connect(process), error = socket < 0 ? errno : 0;
	struct message message = { 0 };
	unsigned int taken = 0;

	while (!error && !message.value && taken < spec->count) {
		message = (struct message){ .type = MESSAGE_FAULT, .fault = spec->rules[taken] };
		error = process_ask(socket, &message);
		taken += !error && !message.value;
	}
	if (socket >= 0)
		close(socket);
	if (taken == spec->count)
		return true;
	report("%s %u has taken %u of %u faults: %s", process->pid ? "process" : "member",
	       process->pid ? (uint32_t)process->pid : process->member, taken, spec->count,
	       error ? process_strerror(error) : meaning_of((int)message.value));
	return false;
}

int fault_command(const struct options *options)
{
	bool any = false, all_took_it = true;
	struct fault_spec spec;

	if (options->operands[0] && strcmp(options->operands[0], "help") == 0) {
		fault_spec_print_forms(stdout);
		return flush_output() ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	if (!parse_operands(options->operands, &spec))
		return EXIT_USAGE;
	if (!choose_fabric(options) || !members_refresh())
		return EXIT_FAILURE;
	for (struct process *process = processes; process < processes + FABRIC_MEMBERS; process++) {
		if (process_matches(process, options->pid)) {
			any = true;
			all_took_it &= inject(process, &spec);
		}
	}
	if (!any)
		report_no_match(options->pid);
	return any && all_took_it ? EXIT_SUCCESS : EXIT_FAILURE;
}
