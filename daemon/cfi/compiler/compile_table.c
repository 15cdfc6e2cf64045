/* Builds the compact table. */
#include "daemon/cfi/compile.h"
#include "daemon/cfi/compiler/arch.h"
#include "daemon/cfi/compiler/rows.h"
#include "daemon/cfi/compiler/table_builder.h"

struct compiler {
	struct table_builder builder;
	struct cfi_stats stats;
};

static int add_row(void *ctx, uint64_t start, uint64_t end, const struct cfi_row *row)
{
	struct compiler *compiler = ctx;
	struct unwind_rule rule = arch_classify(row);
	uint64_t bits;

	compiler->stats.rows++;
	compiler->stats.deferred_rows += rule.kind == RULE_DEFER;
	memcpy(&bits, &rule, sizeof(bits));
	return table_builder_add(&compiler->builder, start, end, bits);
}

int cfi_compile_table(int fd, struct buffer *out, struct cfi_stats *stats)
{
	CLEANUP(image_freep) struct image *image = NULL;
	struct compiler compiler = {0};
	int r = image_open(fd, &image);

	if (r < 0)
		return r;
	r = rows_visit(image, add_row, &compiler);
	if (r == 0)
		r = table_builder_finish(&compiler.builder, out);
	table_builder_release(&compiler.builder);
	if (r == 0 && stats)
		*stats = compiler.stats;
	return r;
}
