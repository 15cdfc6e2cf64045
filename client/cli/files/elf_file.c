#include "client/cli/files/elf_file.h"

#include <elf.h>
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

/* These three fields are all of a traced file that stackctl reads with its privileges. */
static bool is_loadable_here(int fd)
{
	Elf64_Ehdr header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_machine == arch_elf_machine &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

int elf_file_open(struct elf_file *file, int root_fd, const char *path)
{
	CLEANUP(closep) int fd = open_regular(root_fd, path);

	if (fd < 0)
		return fd;
	if (!is_loadable_here(fd))
		return -ENOEXEC;
	file->fd = TAKE_FD(fd);
	file->is_open = true;
	snprintf(file->path, sizeof(file->path), "%s", path);
	return 0;
}

bool elf_file_is_same(const struct elf_file *a, const struct elf_file *b)
{
	struct stat first, second;

	return a->is_open && b->is_open && fstat(a->fd, &first) == 0 &&
	       fstat(b->fd, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

void elf_file_close(struct elf_file *file)
{
	if (file->is_open)
		close(file->fd);
	file->is_open = false;
}
