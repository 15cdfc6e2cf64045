#include "client/cli/files/elf_file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "client/cli/arch/arch.h"

int open_regular(int root_fd, const char *path)
{
	/* O_PATH first, because merely opening a FIFO or a device can block or act. */
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = root_fd >= 0 ? RESOLVE_IN_ROOT : 0,
	};
	CLEANUP(closep)
	int handle = (int)syscall(SYS_openat2, root_fd >= 0 ? root_fd : AT_FDCWD, path, &how,
				  sizeof(how));
	struct stat status;
	char again[32];
	int fd;

	if (handle < 0 || fstat(handle, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -ENOEXEC;
	snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
	fd = open(again, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static bool is_loadable_here(Elf *elf)
{
	GElf_Ehdr header;

	return elf && gelf_getehdr(elf, &header) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_machine == arch_elf_machine &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

int elf_file_open(struct elf_file *file, int root_fd, const char *path)
{
	CLEANUP(closep) int fd = open_regular(root_fd, path);
	Elf *elf;

	if (fd < 0)
		return fd;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!is_loadable_here(elf)) {
		elf_end(elf);
		return -ENOEXEC;
	}
	file->elf = elf;
	file->fd = TAKE_FD(fd);
	snprintf(file->path, sizeof(file->path), "%s", path);
	snprintf(file->fd_path, sizeof(file->fd_path), "/proc/self/fd/%d", file->fd);
	return 0;
}

void elf_file_close(struct elf_file *file)
{
	if (!file->elf)
		return;
	elf_end(file->elf);
	file->elf = NULL;
	closep(&file->fd);
}

bool elf_file_offset(const struct elf_file *file, uint64_t address, uint32_t flags,
		     uint64_t *offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags &&
		    address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
			*offset = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

Elf_Data *elf_file_section(const struct elf_file *file, uint32_t type, const char *name,
			   GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return NULL;
	while ((section = elf_nextscn(file->elf, section))) {
		if (gelf_getshdr(section, header) && header->sh_type == type &&
		    (!name || streq(elf_strptr(file->elf, names, header->sh_name) ?: "", name)))
			return elf_getdata(section, NULL);
	}
	return NULL;
}
