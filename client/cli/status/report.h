/*
 * Writes the reply to GetStatus (proto/io.stackd.varlink). Whatever counters and gauges it holds
 * are written, and a field that is missing counts as empty, so any daemon's reply will do.
 */
#pragma once

#include <json-c/json.h>
#include <stdio.h>

void report_text(FILE *out, json_object *status);
void report_json(FILE *out, json_object *status);
void report_prometheus(FILE *out, json_object *status);

/* Tolerant accessors, for the writers. */

static inline const char *string_in(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

static inline long long number_in(json_object *object, const char *key)
{
	return json_object_get_int64(json_object_object_get(object, key));
}

/* NULL past the end. */
static inline json_object *item_in(json_object *object, const char *key, size_t index)
{
	json_object *array = json_object_object_get(object, key);

	return json_object_is_type(array, json_type_array) ? json_object_array_get_idx(array, index)
							   : NULL;
}

/* The first entry of the object under `key`, or NULL. Follow it with lh_entry_next(). */
static inline struct lh_entry *entries_in(json_object *object, const char *key)
{
	struct lh_table *table = json_object_get_object(json_object_object_get(object, key));

	return table ? lh_table_head(table) : NULL;
}

static inline long long entry_number(const struct lh_entry *entry)
{
	return json_object_get_int64(lh_entry_v(entry));
}
