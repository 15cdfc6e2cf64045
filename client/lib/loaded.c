/* Asks the kernel about loaded programs and maps: see loaded.h. */
#include "client/lib/loaded.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "proto/bpf_objects.h"

static int get_info(int fd, const char *kind, void *info, uint32_t size)
{
	if (is_other_than_bpf(fd, kind) || bpf_obj_get_info_by_fd(fd, info, &size))
		return -(errno = EBADF);
	return 0;
}

int loaded_add_program(struct loaded *loaded, int fd, const char *name)
{
	struct loaded_program *program =
		reallocarray(loaded->programs, loaded->program_count + 1, sizeof(*program));
	struct bpf_prog_info info;

	if (!program)
		return fail_no_memory();
	loaded->programs = program;
	program += loaded->program_count;
	*program = (struct loaded_program){.fd = fd};
	memset(&info, 0, sizeof(info));
	info.nr_map_ids = MAX_PROGRAM_MAPS;
	info.map_ids = (uintptr_t)program->map_ids;
	if (get_info(fd, "prog", &info, sizeof(info)))
		return fail(-EBADF, "descriptor %d is not a loaded BPF program", fd);
	program->id = info.id;
	program->map_count = MIN(info.nr_map_ids, MAX_PROGRAM_MAPS);
	snprintf(program->name, sizeof(program->name), "%s", name ? name : info.name);
	loaded->program_count++;
	return 0;
}

static int add_map(struct loaded *loaded, int fd, const char *name)
{
	struct loaded_map *map = reallocarray(loaded->maps, loaded->map_count + 1, sizeof(*map));

	if (!map)
		return fail_no_memory();
	loaded->maps = map;
	map += loaded->map_count;
	memset(map, 0, sizeof(*map));
	if (get_info(fd, "map", &map->info, sizeof(map->info)))
		return fail(-EBADF, "descriptor %d is not a BPF map", fd);
	map->fd = fd;
	snprintf(map->name, sizeof(map->name), "%s", name ? name : map->info.name);
	loaded->map_count++;
	return 0;
}

int loaded_add_object(struct loaded *loaded, const struct object *object)
{
	const struct stackd_libbpf *libbpf = object->libbpf;
	int err = 0;

	OBJECT_FOR_EACH_MAP(object, map) {
		err = add_map(loaded, libbpf->map_fd(map), libbpf->map_name(map));
		if (err && err != -EBADF) /* libbpf creates only the maps that are wanted */
			return err;
	}
	OBJECT_FOR_EACH_PROGRAM(object, program) {
		int fd = libbpf->program_fd(program);

		err = fd < 0 ? 0 : loaded_add_program(loaded, fd, libbpf->program_name(program));
		if (err)
			return err;
	}
	return 0;
}

int loaded_add_maps(struct loaded *loaded, const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int err = add_map(loaded, fds[i], NULL);

		if (err)
			return err;
		if (!loaded_program_uses(loaded->programs, &loaded->maps[loaded->map_count - 1]))
			loaded->map_count--;
	}
	return 0;
}

int loaded_open_maps(struct loaded *loaded)
{
	const struct loaded_program *program = loaded->programs;

	loaded->owns_maps = true;
	for (size_t i = 0; i < program->map_count; i++) {
		CLEANUP(closep) int fd = bpf_map_get_fd_by_id(program->map_ids[i]);
		int err;

		if (fd < 0)
			return fail(-errno, "cannot open the maps of program '%s' (%m)%s",
				    program->name,
				    failure == -EPERM
					    ? ": that needs CAP_SYS_ADMIN, so pass them to "
					      "stackd_bind_program_maps()"
					    : "");
		err = add_map(loaded, fd, NULL);
		if (err)
			return err;
		fd = -1;
	}
	return 0;
}

void loaded_clear(struct loaded *loaded)
{
	for (size_t i = 0; loaded->owns_maps && i < loaded->map_count; i++)
		closep(&loaded->maps[i].fd);
	free(loaded->maps);
	free(loaded->programs);
}

const struct loaded_map *loaded_find_map(const struct loaded *loaded, const char *name)
{
	for (size_t i = 0; i < loaded->map_count; i++)
		if (!strcmp(loaded->maps[i].name, name))
			return &loaded->maps[i];
	return NULL;
}

bool loaded_program_uses(const struct loaded_program *program, const struct loaded_map *map)
{
	for (size_t i = 0; i < program->map_count; i++)
		if (program->map_ids[i] == map->info.id)
			return true;
	return false;
}
