/*
 * Writes the table of bpf/table.h from ranges that come in ascending order. A rule is any 64-bit
 * word, and 0 is what addresses outside the ranges get. Start with a zeroed builder.
 */
#pragma once

#include "bpf/table.h"
#include "daemon/cfi/compiler/pool.h"

#define TABLE_MAX_RULES (1 << (16 + TABLE_KEY_RULE_BITS))
#define TABLE_SPARE_RULES 1024
#define TABLE_RECENT_BITS 9
#define TABLE_MAX_SPANS (1 << 22)

struct table_builder {
	uint64_t base;
	uint64_t end;  /* of the last range */
	uint64_t rule; /* of the last row */
	struct pool rules;
	struct {
		uint64_t rule;
		uint32_t number;	  /* plus 1 */
	} recent[1 << TABLE_RECENT_BITS]; /* spares most rows the look-up in `rules` */
	uint32_t *rows;			  /* the address within the span, above the rule's number */
	size_t row_count, row_capacity;
	uint32_t *index;
	size_t span_count, span_capacity;
};

int table_builder_add(struct table_builder *builder, uint64_t start, uint64_t end, uint64_t rule);

static inline int table_builder_add_rule(struct table_builder *builder, uint64_t start,
					 uint64_t end, struct unwind_rule rule)
{
	uint64_t bits;

	memcpy(&bits, &rule, sizeof(bits));
	return table_builder_add(builder, start, end, bits);
}

/* Once this is true, few rule numbers are left: enough for those that the compiler makes up. */
static inline bool table_builder_crowded(const struct table_builder *builder)
{
	return builder->rules.count >= TABLE_MAX_RULES - TABLE_SPARE_RULES;
}

static inline bool table_builder_has_room(const struct table_builder *builder,
					  struct unwind_rule rule)
{
	return !table_builder_crowded(builder) || pool_has(&builder->rules, &rule, sizeof(rule));
}

/* Appends the table, whose size is a multiple of 8. */
int table_builder_finish(struct table_builder *builder, struct buffer *out);
void table_builder_release(struct table_builder *builder);

/* Appends zeros up to the next multiple of 8. */
int buffer_align(struct buffer *buffer);
