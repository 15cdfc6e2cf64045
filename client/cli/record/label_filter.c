#include "client/cli/record/label_filter.h"

const char *option_label(const char *text, void *field)
{
	struct label_filter *filter = field;

	if (!strchr(text, '=') || *text == '=')
		return "KEY=VALUE";
	if (filter->count == LABEL_FILTER_MAX)
		return "at most 16 labels";
	filter->wanted[filter->count++] = text;
	return NULL;
}

static bool has_label(const struct stackd_stack *stack, const char *wanted)
{
	for (size_t i = 0; stack && i < stack->label_count; i++) {
		const struct stackd_label *label = stackd_stack_label(stack, i);
		const char *key = label->key ?: "";
		size_t length = strlen(key);

		if (!strncmp(wanted, key, length) && wanted[length] == '=' &&
		    streq(wanted + length + 1, label->value ?: ""))
			return true;
	}
	return false;
}

bool label_filter_passes(const struct label_filter *filter, const struct stackd_stack *stack)
{
	for (size_t i = 0; i < filter->count; i++)
		if (!has_label(stack, filter->wanted[i]))
			return false;
	return true;
}
