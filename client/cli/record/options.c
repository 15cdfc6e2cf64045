#include "client/cli/record/options.h"

#include "client/cli/base/message.h"

#define FIELD(name) offsetof(struct record_options, name)

static const char *option_label(const char *text, void *field)
{
	struct label_filter *filter = field;

	if (!strchr(text, '=') || *text == '=')
		return "KEY=VALUE";
	if (filter->count == ARRAY_SIZE(filter->wanted))
		return "at most 16 labels";
	filter->wanted[filter->count++] = text;
	return NULL;
}

static const char *option_output(const char *text, void *field)
{
	struct output_list *outputs = field;

	if (outputs->count == MAX_OUTPUTS)
		return "at most 8 files";
	for (size_t i = 0; i < outputs->count; i++)
		if (streq(outputs->all[i].path ?: "-", text))
			return "each file once";
	outputs->all[outputs->count++].path = streq(text, "-") ? NULL : text;
	return *text ? NULL : "a name";
}

static const struct option_spec record_option_specs[] = {
	{"duration", 'd', "TIME", "stop after TIME: seconds, or a number with ms, s, m or h",
	 option_duration, FIELD(duration_ns)},
	{"format", 'f', "FORMAT", "how to write (default: by the ending of FILE)", option_string,
	 FIELD(format_name)},
	{"output", 'o', "FILE", "where to write; may be repeated (default: standard output)",
	 option_output, FIELD(outputs)},
	{"threads", 0, NULL, "keep each thread's samples apart", option_flag, FIELD(threads)},
	{"lines", 0, NULL, "add source lines and inlined frames", option_flag, FIELD(lines)},
	{"labels", 0, NULL, "add the current goroutine's labels", option_flag, FIELD(labels)},
	{"label", 0, "KEY=VALUE", "keep only stacks with this label; implies --labels",
	 option_label, FIELD(label_filter)},
	{"max-depth", 0, "N", "most frames in a stack (default: 1536)", option_count,
	 FIELD(max_depth)},
	{"max-stacks", 0, "N", "most stack ids held at once (default: 131072)", option_count,
	 FIELD(max_stacks)},
	{0},
};

int record_options_finish(struct record_options *options, const struct format *const *formats)
{
	if (target_options_check(&options->target, true) < 0)
		return -EINVAL;
	options->labels |= options->label_filter.count > 0;
	options->max_stacks = options->max_stacks ?: DEFAULT_MAX_STACKS;
	message_set_verbose(options->common.verbose);
	options->outputs.count = options->outputs.count ?: 1;
	for (size_t i = 0; i < options->outputs.count; i++) {
		struct output_option *output = &options->outputs.all[i];
		bool by_ending =
			options->outputs.count > 1 && format_is_implied(formats, output->path);

		output->format = format_choose(formats, by_ending ? NULL : options->format_name,
					       output->path);
		if (!output->format)
			return -EINVAL;
		options->streams |= !output->format->finish;
		options->keeps_time |= output->format->keeps_time;
	}
	return 0;
}

const char *record_options_parse(struct record_options *options, const char *help,
				 struct option_group own, bool takes_word, int argc, char **argv)
{
	const struct option_group groups[] = {
		{target_option_specs, &options->target},
		{record_option_specs, options},
		own,
		{common_option_specs, &options->common},
		{0},
	};
	struct usage usage = {argv[0], help, groups, takes_word, .takes_command = true};
	struct operands operands = options_parse(&usage, argc, argv);

	options->target.command = operands.command;
	return operands.word;
}
