// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/port/counters.h"
#include "tools/arbelctl/arbelctl.h"
#include "tools/arbelctl/objects.h"
#include "tools/arbelctl/sheet.h"

#define CLEAR_SCREEN "\033[H\033[2J"

static void put_process(struct process *process)
{
	char name[FIELD_SIZE(program) + 1] = "", netdev[IF_NAMESIZE] = "";
	int error = process_open(process);

	process_read(process, offsetof(struct segment, program), name, sizeof(name) - 1);
	process_read(process, offsetof(struct segment, netdev), netdev, sizeof(netdev) - 1);
	sheet_begin_record();
	if (process->pid)
		sheet_number("pid", process->pid);
	else
		sheet_text("pid", NULL);
	sheet_text("name", error ? NULL : name);
	sheet_number("member", process->member);
	sheet_text("state", !process->pid		? NULL :
			    process_is_stopped(process) ? "stopped" :
							  "running");
	sheet_text("netdev", *netdev ? netdev : NULL);
	sheet_text("unreadable", error ? process_strerror(error) : NULL);
	objects_list(process);
	sheet_end_record();
}

/* As text, only once there is something to tell. */
static void put_wire(const struct port_counters *counters, bool as_json)
{
	bool is_shown = as_json;

	for (enum port_error i = PORT_FIRST_OF_WIRE; i < PORT_ERRORS; i++)
		is_shown |= counters->errors[i] > 0;
	if (!is_shown)
		return;
	sheet_begin_table("wire");
	sheet_begin_record();
	for (enum port_error i = PORT_FIRST_OF_WIRE; i < PORT_ERRORS; i++)
		sheet_number(wire_counter_name(i), counters->errors[i]);
	sheet_end_record();
	sheet_end_list();
}

static bool look(const struct options *options)
{
	struct port_counters counters;
	unsigned int count = 0;
	int error;

	if (!members_refresh())
		return false;
	error = counters_read(0, &counters);
	if (error) {
		report("cannot read the counters: %s", strerror(error));
		return false;
	}
	for (uint32_t slot = 0; slot < FABRIC_MEMBERS; slot++)
		count += process_matches(&processes[slot], options->pid);
	if (options->pid && !count && !options->watch) {
		report_no_match(options->pid);
		return false;
	}

	if (options->watch && !options->json)
		fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
	sheet_begin(options->json);
	sheet_text("fabric", config_get()->fabric);
	if (!options->json)
		sheet_number("processes", count);
	put_wire(&counters, options->json);
	sheet_begin_sections("processes");
	for (uint32_t slot = 0; slot < FABRIC_MEMBERS; slot++)
		if (process_matches(&processes[slot], options->pid))
			put_process(&processes[slot]);
	sheet_end_list();
	return sheet_end();
}

int stat_command(const struct options *options)
{
	const struct timespec interval = { (time_t)(options->watch / NSEC_PER_SEC),
					   (long)(options->watch % NSEC_PER_SEC) };

	if (!choose_fabric(options))
		return EXIT_FAILURE;
	/* Not by the line, which would make a terminal flicker. */
	setvbuf(stdout, NULL, _IOFBF, 0);
	while (look(options)) {
		if (!options->watch)
			return EXIT_SUCCESS;
		nanosleep(&interval, NULL);
	}
	return EXIT_FAILURE;
}
