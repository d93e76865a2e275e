// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/shim/heritage.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softhca/base/libraries.h"
#include "util/util.h"

/* Set to 0 in the new environment, it has that taken as it is. */
#define FOLLOW_EXEC "ARBEL_FOLLOW_EXEC"

#ifndef ASAN_RUNTIME
#define ASAN_RUNTIME NULL
#endif

/* Empty if the shim is linked into something other than the model. */
static char model[PATH_MAX];
static char plugin[PATH_MAX + sizeof(PLUGIN_STEM)];

__attribute__((constructor)) static void find_libraries(void)
{
	Dl_info self;
	int directory;

	if (!dladdr(model, &self) || strcmp(basename(self.dli_fname), basename(MODEL_LIBRARY)) != 0)
		return;
	if (self.dli_fname[0] == '/')
		snprintf(model, sizeof(model), "%s", self.dli_fname);
	else if (!realpath(self.dli_fname, model))
		model[0] = '\0';
	directory = (int)strlen(model) - (int)strlen(MODEL_LIBRARY);
	snprintf(plugin, sizeof(plugin), "%.*s" PLUGIN_STEM, directory, model);
}

const char *heritage_plugin(void)
{
	return plugin;
}

static const char *value_in(const char *entry, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(entry, name, length) && entry[length] == '=' ? entry + length + 1 : NULL;
}

/* NULL if it is empty. Of several the last counts, as for the dynamic loader. */
static const char *look_up(char *const environment[], const char *name)
{
	const char *value = NULL;

	for (; environment && *environment; environment++)
		value = value_in(*environment, name) ?: value;
	return value && *value ? value : NULL;
}

/* By its last name only: an inner arbel-run may have brought another build. */
static bool list_has(const struct list *list, const char *entries, const char *path)
{
	const char *wanted = basename(path);

	while (entries && *(entries += strspn(entries, list->separators))) {
		const char *end = entries + strcspn(entries, list->separators);
		const char *slash = memrchr(entries, '/', end - entries);
		const char *name = slash ? slash + 1 : entries;

		if ((size_t)(end - name) == strlen(wanted) && !memcmp(name, wanted, end - name))
			return true;
		entries = end;
	}
	return false;
}

static void plan_setting(struct heritage *heritage, const char *name, const char *value)
{
	if (value && !look_up(heritage->environment, name))
		heritage->amendments[heritage->count++] = (struct amendment){ name, { value } };
}

static void plan_list(struct heritage *heritage, const struct list *list, const char *first,
		      const char *last)
{
	const char *entries = look_up(heritage->environment, list->variable);

	if (first && list_has(list, entries, first))
		first = NULL;
	if (last && list_has(list, entries, last))
		last = NULL;
	if (first || last)
		heritage->amendments[heritage->count++] =
			(struct amendment){ list->variable, { first, entries, last } };
}

static const char *plugin_for(char *const environment[])
{
	const char *provider = look_up(environment, config_variable(SETTING_PROVIDER)) ?:
				       config_text(SETTING_PROVIDER);

	return provider && !strcmp(provider, STOCK_PLUGIN) ? STOCK_PLUGIN : plugin;
}

static size_t count_entries(char *const environment[])
{
	size_t count = 0;

	while (environment && environment[count])
		count++;
	return count;
}

static size_t room_for_pointers(const struct heritage *heritage)
{
	return (heritage->count + count_entries(heritage->environment) + 1) * sizeof(char *);
}

size_t heritage_plan(struct heritage *heritage, char *const environment[])
{
	size_t room = 0;

	*heritage = (struct heritage){ .environment = environment };
	if (!model[0] || !strcmp(look_up(environment, FOLLOW_EXEC) ?: "", "0"))
		return 0;

	plan_setting(heritage, CONFIG_WITNESS, config_get()->witness);
	for (unsigned int i = 0; i < SETTING_COUNT; i++)
		plan_setting(heritage, config_variable(i), config_text(i));
	/* In the order that arbel-run gives them. */
	plan_list(heritage, &preloads, ASAN_RUNTIME, model);
	plan_list(heritage, &drivers, plugin_for(environment), NULL);

	for (unsigned int i = 0; i < heritage->count; i++) {
		const struct amendment *amendment = &heritage->amendments[i];

		room += strlen(amendment->name) + 1;
		for (size_t part = 0; part < ARRAY_SIZE(amendment->parts); part++)
			room += strlen(amendment->parts[part] ?: "") + 1;
	}
	return room ? room + room_for_pointers(heritage) : 0;
}

/* Returns the byte after the terminator. */
static char *write_amendment(char *text, const struct amendment *amendment)
{
	char separator = '=';

	text = stpcpy(text, amendment->name);
	for (size_t i = 0; i < ARRAY_SIZE(amendment->parts); i++) {
		if (amendment->parts[i]) {
			*text++ = separator;
			text = stpcpy(text, amendment->parts[i]);
			separator = ':';
		}
	}
	return text + 1;
}

static bool is_amended(const struct heritage *heritage, const char *entry)
{
	for (unsigned int i = 0; i < heritage->count; i++)
		if (value_in(entry, heritage->amendments[i].name))
			return true;
	return false;
}

char *const *heritage_apply(const struct heritage *heritage, void *room)
{
	char **next = room, *text = (char *)room + room_for_pointers(heritage);

	for (unsigned int i = 0; i < heritage->count; i++) {
		*next++ = text;
		text = write_amendment(text, &heritage->amendments[i]);
	}
	for (char *const *entry = heritage->environment; entry && *entry; entry++)
		if (!is_amended(heritage, *entry))
			*next++ = *entry;
	*next = NULL;
	return room;
}
