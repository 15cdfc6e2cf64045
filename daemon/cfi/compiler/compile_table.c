/* Builds the compact table from the rows of the CFI and from what is recognised between them. */
#include "daemon/cfi/compile.h"
#include "daemon/cfi/compiler/arch.h"
#include "daemon/cfi/compiler/gaps.h"
#include "daemon/cfi/compiler/rows.h"

struct compiler {
	struct table_builder builder;
	struct gaps gaps;
	struct cfi_stats stats;
};

static void compiler_release(struct compiler *compiler)
{
	table_builder_release(&compiler->builder);
	gaps_release(&compiler->gaps);
}

static int add_row(void *ctx, uint64_t start, uint64_t end, const struct cfi_row *row)
{
	struct compiler *compiler = ctx;
	struct unwind_rule rule = arch_classify(row);
	int r = start > compiler->builder.end ? gaps_fill(&compiler->gaps, start) : 0;

	if (r < 0)
		return r;
	if (!table_builder_has_room(&compiler->builder, rule))
		rule = (struct unwind_rule){.kind = RULE_DEFER};
	compiler->stats.rows++;
	compiler->stats.deferred_rows += rule.kind == RULE_DEFER;
	return table_builder_add_rule(&compiler->builder, start, end, rule);
}

int cfi_compile_table(int fd, struct buffer *out, struct cfi_stats *stats)
{
	CLEANUP(compiler_release) struct compiler compiler = {0};
	CLEANUP(image_freep) struct image *image = NULL;
	int r;

	r = image_open(fd, &image);
	if (r < 0)
		return r;
	gaps_init(&compiler.gaps, image, &compiler.builder);
	r = rows_visit(image, add_row, &compiler);
	if (r < 0)
		return r;
	r = gaps_fill(&compiler.gaps, UINT64_MAX);
	if (r < 0)
		return r;
	r = table_builder_finish(&compiler.builder, out);
	if (r == 0 && stats)
		*stats = compiler.stats;
	return r;
}
