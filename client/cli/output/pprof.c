/*
 * pprof's protocol buffer. Messages that follow each other read as one, with their lists
 * joined. So each item is packed as a Profile of its own, and no second copy of the tables is
 * built.
 */
#include "client/cli/output/pprof_tables.h"
#include "pprof.pb-c.h"

struct packer {
	ProtobufCBuffer buffer;
	FILE *out;
	const struct measure *measure;
	struct pprof_tables *tables;
	int pid_key, tid_key;
	int main_mapping;
};

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
	struct packer *packer = CONTAINER_OF(buffer, struct packer, buffer);

	if (!packer->tables->error && fwrite(data, 1, size, packer->out) < size)
		packer->tables->error = errno ? -errno : -EIO;
}

/* Packs a Profile whose `list` has the one item. */
#define PACK_ITEM(packer, list, item)                                     \
	do {                                                              \
		Pprof__Profile part = PPROF__PROFILE__INIT;               \
		__typeof__(*part.list) only = (item);                     \
                                                                          \
		part.n_##list = 1;                                        \
		part.list = &only;                                        \
		pprof__profile__pack_to_buffer(&part, &(packer)->buffer); \
	} while (0)

static Pprof__Quantity quantity_of(struct packer *packer, const struct column *column)
{
	Pprof__Quantity quantity = PPROF__QUANTITY__INIT;

	quantity.name_string = pprof_string(packer->tables, column->name);
	quantity.unit_string = pprof_string(packer->tables, unit_name(column->unit));
	return quantity;
}

static void pack_heading(struct packer *packer, const struct writer *writer)
{
	const struct measure *measure = packer->measure;
	Pprof__Profile profile = PPROF__PROFILE__INIT;
	Pprof__Quantity period_type = PPROF__QUANTITY__INIT;

	for (size_t i = 0; i < column_count(measure); i++) {
		Pprof__Quantity column = quantity_of(packer, &measure->columns[i]);

		PACK_ITEM(packer, columns, &column);
		if (i == measure->main_column)
			profile.main_column_string = column.name_string;
	}
	if (measure->title)
		PACK_ITEM(packer, comment_strings, pprof_string(packer->tables, measure->title));
	if (measure->period_type.name)
		period_type = quantity_of(packer, &measure->period_type);
	profile.period_type = &period_type;
	profile.period = measure->period;
	profile.start_ns = (int64_t)writer->start_ns;
	profile.duration_ns = (int64_t)writer->duration_ns;
	pprof__profile__pack_to_buffer(&profile, &packer->buffer);
}

static int pack_sample(struct packer *packer, int number)
{
	struct path path = paths_get(&packer->tables->samples, number);
	const int *trailer = path.steps + path.length - PPROF_TRAILER;
	size_t label_count = trailer[PPROF_LABEL_COUNT];
	const int *words = trailer - 2 * label_count;
	CLEANUP(freep) Pprof__Label *labels = calloc(label_count + 2, sizeof(*labels));
	CLEANUP(freep) Pprof__Label **list = calloc(label_count + 2, sizeof(*list));
	CLEANUP(freep) uint64_t *ids = calloc(path.length, sizeof(*ids));
	struct path_sums sums = paths_sums(&packer->tables->samples, number);
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	if (!labels || !list || !ids)
		return -ENOMEM;
	sample.n_labels = label_count + (trailer[PPROF_PID] ? 1 + !!trailer[PPROF_TID] : 0);
	for (size_t i = 0; i < sample.n_labels; i++) {
		list[i] = &labels[i];
		pprof__label__init(list[i]);
		if (i < label_count) {
			labels[i].key_string = words[2 * i];
			labels[i].text_string = words[2 * i + 1];
		} else {
			labels[i].key_string = i == label_count ? packer->pid_key : packer->tid_key;
			labels[i].number = trailer[i == label_count ? PPROF_PID : PPROF_TID];
		}
	}
	while (words > path.steps)
		ids[sample.n_location_ids++] = *--words;
	sample.labels = list;
	sample.location_ids = ids;
	sample.n_values = column_count(packer->measure);
	sample.values = sums.of;
	PACK_ITEM(packer, samples, &sample);
	return 0;
}

static int pack_mapping(struct packer *packer, int number)
{
	const struct pprof_mapping *from = intern_key(&packer->tables->mappings, number);
	bool has_lines = *(bool *)intern_value(&packer->tables->mappings, number);
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	mapping.id = number + 1;
	/* A mapping of the whole address space tells pprof that addresses are the file's own. */
	mapping.end = UINT64_MAX;
	mapping.path_string = from->path;
	mapping.build_id_string = from->build_id;
	/* Also where names are missing: pprof would put the nearest exported one in their place. */
	mapping.has_functions = true;
	mapping.has_files = mapping.has_lines = mapping.has_inlined_frames = has_lines;
	PACK_ITEM(packer, mappings, &mapping);
	return 0;
}

/* pprof takes the first mapping for the main program. */
static int pack_other_mapping(struct packer *packer, int number)
{
	return number == packer->main_mapping ? 0 : pack_mapping(packer, number);
}

/* Adds one if no frame is in that file. Returns -1 if the program is unknown. */
static int find_main_mapping(struct pprof_tables *tables, const char *path)
{
	struct pprof_mapping wanted = {.path = pprof_string(tables, path)};

	for (int i = 0; path && i < tables->mappings.count; i++)
		if (((const struct pprof_mapping *)intern_key(&tables->mappings, i))->path ==
		    wanted.path)
			return i;
	return path ? intern(&tables->mappings, &wanted, sizeof(wanted)) : -1;
}

static int pack_location(struct packer *packer, int number)
{
	const struct pprof_location *from = intern_key(&packer->tables->locations, number);
	CLEANUP(freep) Pprof__Line *lines = calloc(from->line_count + 1, sizeof(*lines));
	CLEANUP(freep) Pprof__Line **list = calloc(from->line_count + 1, sizeof(*list));
	Pprof__Location location = PPROF__LOCATION__INIT;

	if (!lines || !list)
		return -ENOMEM;
	for (size_t i = 0; i < from->line_count; i++) {
		list[i] = &lines[i];
		pprof__line__init(list[i]);
		lines[i].function_id = from->lines[i].function_id;
		lines[i].line = from->lines[i].line;
	}
	location.id = number + 1;
	location.mapping_id = from->mapping_id;
	location.address = from->address;
	location.n_lines = from->line_count;
	location.lines = list;
	PACK_ITEM(packer, locations, &location);
	return 0;
}

static int pack_function(struct packer *packer, int number)
{
	const struct pprof_function *from = intern_key(&packer->tables->functions, number);
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.id = number + 1;
	function.name_string = from->name;
	function.file_string = from->file;
	PACK_ITEM(packer, functions, &function);
	return 0;
}

/* Strings must be UTF-8 here, and pprof prints them to a terminal as they are. */
static int pack_string(struct packer *packer, int number)
{
	CLEANUP(freep) char *text = readable(intern_key(&packer->tables->strings, number));

	if (!text)
		return -ENOMEM;
	PACK_ITEM(packer, strings, text);
	return 0;
}

static int pack_each(struct packer *packer, int count,
		     int (*pack)(struct packer *packer, int number))
{
	int r = packer->tables->error;

	for (int i = 0; i < count && r == 0; i++)
		r = pack(packer, i);
	return r;
}

static int write_profile(const struct writer *writer, struct pprof_tables *tables)
{
	struct packer packer = {{append},
				writer->out,
				writer->measure,
				tables,
				pprof_string(tables, "pid"),
				writer->by_thread ? pprof_string(tables, "tid") : 0,
				find_main_mapping(tables, main_program_path(&writer->program))};
	int r;

	pack_heading(&packer, writer);
	r = pack_each(&packer, tables->samples.count, pack_sample);
	if (r == 0 && packer.main_mapping >= 0)
		r = pack_mapping(&packer, packer.main_mapping);
	r = r ?: pack_each(&packer, tables->mappings.count, pack_other_mapping);
	r = r ?: pack_each(&packer, tables->locations.count, pack_location);
	r = r ?: pack_each(&packer, tables->functions.count, pack_function);
	return r ?: pack_each(&packer, tables->strings.count, pack_string) ?: tables->error;
}

static int add(struct writer *writer, const struct sample *sample)
{
	struct pprof_tables *tables = writer_state(writer, sizeof(*tables));

	if (!tables)
		return -ENOMEM;
	pprof_tables_add(tables, writer, sample);
	return tables->error
		       ?: main_program_add(&writer->program, sample->stack, sample->pid,
					   sample->values[0]);
}

static int finish(struct writer *writer)
{
	CLEANUP(freep) struct pprof_tables *tables = writer_state(writer, sizeof(*tables));
	int r;

	if (!tables)
		return -ENOMEM;
	r = write_profile(writer, tables);
	pprof_tables_free(tables);
	main_program_free(&writer->program);
	return r;
}

const struct format format_pprof = {
	.name = "pprof",
	.endings = {".pb", ".pprof", ".prof"},
	.binary = true,
	.add = add,
	.finish = finish,
};
