// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/process.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "softhca/layout/fabric.h"
#include "tests/support/harness.h"
#include "util/rseq.h"

#define LINE_SIZE (PATH_MAX + 128)

const char *fabric_path(void)
{
	return getenv("ARBEL_FABRIC") ?: "";
}

bool way_is(const char *memory_option)
{
	return strcmp(getenv("ARBEL_MEMORY") ?: "auto", memory_option) == 0;
}

static int free_paths(void *paths)
{
	globfree(paths);
	return 0;
}

const glob_t *list_paths(const char *pattern)
{
	glob_t *paths = own_zeroed(sizeof(*paths));

	assert_ok(glob(pattern, 0, NULL, paths));
	return own_with(paths, free_paths);
}

static size_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	size_t count = 0;

	if (!directory)
		fail_at(HERE, "%s: %s", path, strerror(errno));
	for (struct dirent *entry; (entry = readdir(directory));)
		count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(directory);
	return count;
}

size_t count_threads(void)
{
	return count_entries("/proc/self/task");
}

size_t count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

size_t count_fabric_files(void)
{
	char sockets[PATH_MAX];

	snprintf(sockets, sizeof(sockets), "%s/" FABRIC_SOCKETS, fabric_path());
	return count_entries(fabric_path()) + (access(sockets, F_OK) ? 0 : count_entries(sockets));
}

static FILE *open_text(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		fail_at(HERE, "%s: %s", path, strerror(errno));
	return file;
}

size_t count_mappings(const char *text)
{
	FILE *maps = open_text("/proc/self/maps");
	char line[LINE_SIZE];
	size_t count = 0;

	while (fgets(line, sizeof(line), maps))
		count += strstr(line, text) != NULL;
	fclose(maps);
	return count;
}

uint64_t read_number(const char *path, const char *key)
{
	FILE *file = open_text(path);
	char line[LINE_SIZE];
	bool found = false;

	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, key, strlen(key)) == 0;
	fclose(file);
	if (!found)
		fail_at(HERE, "%s has no %s", path, key);
	return strtoull(line + strlen(key), NULL, 10);
}

size_t committed_bytes(void)
{
	const glob_t *descriptors = list_paths("/proc/self/fd/*");
	size_t bytes = read_number("/proc/self/status", "RssAnon:") * KIB;

	for (size_t i = 0; i < descriptors->gl_pathc; i++) {
		char name[sizeof("/memfd:")] = "";
		struct stat status;

		if (readlink(descriptors->gl_pathv[i], name, sizeof(name) - 1) > 0 &&
		    strcmp(name, "/memfd:") == 0 && !stat(descriptors->gl_pathv[i], &status))
			bytes += status.st_blocks * S_BLKSIZE;
	}
	return bytes;
}

static bool mapping_mentions(const void *address, const char *text)
{
	FILE *maps = open_text("/proc/self/maps");
	char line[LINE_SIZE], *end;
	bool found = false;

	while (!found && fgets(line, sizeof(line), maps))
		found = strtoull(line, &end, 16) <= (uintptr_t)address &&
			strtoull(end + 1, NULL, 16) > (uintptr_t)address;
	fclose(maps);
	return found && strstr(line, text);
}

bool is_adopted(const void *address)
{
	return mapping_mentions(address, "/memfd:arbel-memory");
}

bool is_writable(const void *address)
{
	return mapping_mentions(address, " rw");
}

bool can_adopt(void)
{
	return way_is("auto") && count_threads() <= 2;
}

bool has_vm_flag(const void *address, const char *flag)
{
	FILE *smaps = open_text("/proc/self/smaps");
	bool inside = false, found = false;
	char line[LINE_SIZE], *end;

	while (!found && fgets(line, sizeof(line), smaps)) {
		uintptr_t start = strtoull(line, &end, 16);

		if (*end == '-')
			inside = start <= (uintptr_t)address &&
				 strtoull(end + 1, NULL, 16) > (uintptr_t)address;
		found = inside && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0;
	}
	fclose(smaps);
	return found && strstr(line + strlen("VmFlags:"), flag);
}

/* Grows if any other thread is woken, or runs without ever sleeping. */
static uint64_t activity_of_other_threads(void)
{
	const glob_t *threads = list_paths("/proc/self/task/*");
	uint64_t sum = 0;

	assert_true(threads->gl_pathc > 1);
	for (size_t i = 0; i < threads->gl_pathc; i++) {
		char path[PATH_MAX];

		if (strtol(basename(threads->gl_pathv[i]), NULL, 10) == getpid())
			continue;
		snprintf(path, sizeof(path), "%s/status", threads->gl_pathv[i]);
		sum += read_number(path, "voluntary_ctxt_switches:");
		sum += read_number(path, "nonvoluntary_ctxt_switches:");
		snprintf(path, sizeof(path), "%s/schedstat", threads->gl_pathv[i]);
		sum += read_number(path, "");
	}
	return sum;
}

bool others_stay_asleep(unsigned int ms)
{
	uint64_t before = activity_of_other_threads();

	sleep_ms(ms);
	return activity_of_other_threads() == before;
}

static int set_affinity(void *cpus)
{
	return sched_setaffinity(0, sizeof(cpu_set_t), cpus) ? errno : 0;
}

void confine_to_cpu(int n)
{
	cpu_set_t *allowed = own_zeroed(sizeof(*allowed)), one;

	assert_ok(sched_getaffinity(0, sizeof(*allowed), allowed));
	own_with(allowed, set_affinity);
	for (int cpu = 0; cpu < CPU_SETSIZE && n >= 0; cpu++) {
		if (CPU_ISSET(cpu, allowed)) {
			CPU_ZERO(&one);
			CPU_SET(cpu, &one);
			n--;
		}
	}
	assert_ok(set_affinity(&one));
}

bool in_disposable_process(void)
{
	struct peer *peer = peer_fork();

	if (in_parent())
		peer_join(peer);
	return in_child();
}

bool peers_can_be_cut_off(void)
{
	return rseq_cs_find();
}
