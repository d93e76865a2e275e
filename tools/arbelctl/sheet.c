// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tools/arbelctl/sheet.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "softhca/base/config.h"
#include "tools/arbelctl/arbelctl.h"
#include "util/util.h"

#define MAX_COLUMNS 24
#define NO_VALUE "-"

static bool json;
static bool wants_comma;
static bool line_is_open;

/* A table is held back until its widths are known. */
static struct {
	FILE *stream; /* NULL outside a table */
	char *cells; /* each ends in a NUL */
	size_t size;
	const char *keys[MAX_COLUMNS];
	int widths[MAX_COLUMNS];
	unsigned int columns, column;
} table;

/* Names come from other processes: they must neither steer a terminal nor break JSON. */
static void put_text(FILE *stream, const char *text)
{
	for (size_t length; *text; text += length) {
		mbstate_t state = { 0 };
		wchar_t character;

		length = mbrtowc(&character, text, strlen(text), &state);
		if (length > MB_CUR_MAX) {
			length = 1;
			fputs(json ? "\\ufffd" : "?", stream);
		} else if (json && (character < ' ' || character == '"' || character == '\\')) {
			fprintf(stream, "\\u%04x", (unsigned int)character);
		} else if (json || iswprint(character)) {
			fwrite(text, 1, length, stream);
		} else {
			fputc('?', stream);
		}
	}
}

static void begin_json_item(const char *key, const char *opening)
{
	if (wants_comma)
		putchar(',');
	if (key)
		printf("\"%s\":", key);
	fputs(opening, stdout);
	wants_comma = false;
}

static void end_json_item(const char *closing)
{
	fputs(closing, stdout);
	wants_comma = true;
}

static void end_line(void)
{
	if (line_is_open)
		putchar('\n');
	line_is_open = false;
}

void sheet_begin(bool as_json)
{
	json = as_json;
	wants_comma = false;
	if (json)
		putchar('{');
}

bool sheet_end(void)
{
	if (json)
		puts("}");
	end_line();
	return flush_output();
}

void sheet_begin_sections(const char *key)
{
	if (json)
		begin_json_item(key, "[");
	end_line();
}

void sheet_begin_table(const char *key)
{
	sheet_begin_sections(key);
	if (!json)
		table.stream = must_have(open_memstream(&table.cells, &table.size));
}

static void print_cell(unsigned int column, const char *text)
{
	bool is_last = column == table.columns - 1;

	printf("  %-*s%s", is_last ? 0 : table.widths[column], text, is_last ? "\n" : "");
}

static void print_table(void)
{
	unsigned int column = 0;

	for (unsigned int i = 0; i < table.columns; i++) {
		char heading[32] = "";

		for (size_t at = 0; table.keys[i][at] && at < sizeof(heading) - 1; at++)
			heading[at] = (char)toupper(table.keys[i][at]);
		print_cell(i, heading);
	}
	for (char *cell = table.cells; cell < table.cells + table.size; cell += strlen(cell) + 1) {
		print_cell(column, cell);
		column = column + 1 == table.columns ? 0 : column + 1;
	}
}

void sheet_end_list(void)
{
	if (json)
		end_json_item("]");
	if (!table.stream)
		return;
	fclose(table.stream);
	print_table();
	free(must_have(table.cells));
	memset(&table, 0, sizeof(table));
}

void sheet_begin_record(void)
{
	if (json)
		begin_json_item(NULL, "{");
	else if (!table.stream)
		putchar('\n');
	table.column = 0;
}

void sheet_end_record(void)
{
	if (json)
		end_json_item("}");
	end_line();
}

static void add_to_table(const char *key, const char *text)
{
	unsigned int column = table.column++;

	table.keys[column] = key;
	table.columns = max_u64(table.columns, table.column);
	table.widths[column] = max_u64(table.widths[column], max_u64(strlen(key), strlen(text)));
	put_text(table.stream, text);
	fputc('\0', table.stream);
}

static void add_cell(const char *key, const char *text, const char *literal)
{
	if (json) {
		begin_json_item(key, literal ?: "\"");
		if (!literal)
			put_text(stdout, text);
		end_json_item(literal ? "" : "\"");
	} else if (table.stream) {
		add_to_table(key, text ?: NO_VALUE);
	} else if (text) {
		printf("%s%s ", line_is_open ? ", " : "", key);
		put_text(stdout, text);
		line_is_open = true;
	}
}

void sheet_text(const char *key, const char *text)
{
	add_cell(key, text, text ? NULL : "null");
}

void sheet_number(const char *key, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	add_cell(key, text, text);
}

void sheet_hex(const char *key, uint32_t number)
{
	char text[16], literal[16];

	snprintf(text, sizeof(text), "0x%x", number);
	snprintf(literal, sizeof(literal), "%u", number);
	add_cell(key, text, literal);
}

void sheet_address(const char *key, uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "0x%" PRIx64, address);
	sheet_text(key, text);
}

void sheet_flag(const char *key, bool flag)
{
	add_cell(key, flag ? "yes" : "no", flag ? "true" : "false");
}
