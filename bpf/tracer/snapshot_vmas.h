/*
 * Sends, with a snapshot, the executable mappings that its registers and words point into. Those of
 * generated code also get their pages sent: see snapshot_code.h.
 *
 * By the time the daemon reads /proc, the process may be gone. perf's records then say nothing of
 * what was mapped before we began to follow or was moved by mremap(), and of a file in a container
 * they give an overlay's inode, which ended with the container.
 *
 * bpf_find_vma() works only once while interrupts are off (kernel/bpf/mmap_unlock_work.h), and not
 * while any thread changes a mapping. The kernel's tree is then read without its lock.
 */
#pragma once

#include <linux/magic.h>

#include "bpf/tracer/raw_ring.h"
#include "bpf/tracer/snapshot_code.h"
#include "bpf/tracer/vma_tree.h"
#include "bpf/tracer/window.h"
#include "bpf/unwind/walk.h"

#define VMAS_MAX_WORDS 32768
#define VMAS_MAX_MAPPINGS 64
#define VMAS_MAX_NAMES 64
#define VMAS_RECENT 16

/* Where only generated code is looked for: in a process that has some, and in one that may. */
#define CODE_MAX_WORDS 4096
#define CODE_FEW_WORDS 256

/* Most words of a stack are small numbers or text, and not worth a search. */
#define LOWEST_CODE 0x10000
#define HIGHEST_CODE (1ULL << 48)

#define KERNEL_MINOR_BITS 20	 /* MINORBITS in include/linux/kdev_t.h */
#define CTIME_QUERIED (1U << 31) /* I_CTIME_QUERIED in include/linux/fs.h */
#define BLOCK_BYTES 512

struct vma_search {
	/* Mappings of any kind that were found, so that no word in them is looked up again. */
	struct raw_range recent[VMAS_RECENT];
	__u32 found;
	__u32 sent;
	__u32 is_code; /* whether the mapping found last is executable */
	__u32 stopped;
	__u32 wants_vmas, wants_code;
	__u64 generated; /* a bit for each of `recent` whose pages are wanted */
	struct code_pages code;
	__u64 file, special; /* its `vm_file` and `vm_private_data` */
	__u64 dentry, mount; /* how far up its path we are */
	struct raw_range words;

	struct vma_cursor cursor;
	/* As in struct raw_vma. */
	struct raw_header header;
	struct snapshot_vma mapping;
};

/* The search is kept in the walk's last frames. A deferred walk may use only this many. */
#define VMAS_SPARED_FRAMES \
	(WALK_MAX_FRAMES - sizeof(struct vma_search) / sizeof(struct walk_frame) - 1)

_Static_assert(VMAS_SPARED_FRAMES >= 1024 && VMAS_SPARED_FRAMES < WALK_MAX_FRAMES,
	       "the promised depth is left");

static __always_inline struct vma_search *vma_search_of(struct scratch *work)
{
	return (struct vma_search *)&work->walk.frames[VMAS_SPARED_FRAMES];
}

static __always_inline bool add_name(struct snapshot_vma *mapping, const void *name)
{
	__u64 size = mapping->names_size;
	long length;

	if (size >= VMA_PATH_SIZE)
		return false;
	length = bpf_probe_read_kernel_str(&mapping->names[wrap(size, VMA_PATH_SIZE)],
					   VMA_NAME_SIZE, name);
	if (length > 0)
		mapping->names_size += length;
	return length > 0;
}

/* One step towards the process's root, as prepend_path() in fs/d_path.c takes it. */
LOOP_CALLBACK_ON(climb_path, struct vma_search *search)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	struct dentry *dentry = (void *)search->dentry;
	struct vfsmount *vfs = (void *)search->mount;
	__u64 mnt_offset = bpf_core_field_offset(struct mount, mnt);
	struct mount *mount = (void *)vfs - mnt_offset;

	if (dentry == BPF_CORE_READ(task, fs, root.dentry) &&
	    vfs == BPF_CORE_READ(task, fs, root.mnt))
		return true;
	if (dentry == BPF_CORE_READ(vfs, mnt_root)) {
		search->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		search->mount = (__u64)BPF_CORE_READ(mount, mnt_parent) + mnt_offset;
		return search->mount == (__u64)vfs;
	}
	search->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
	return !add_name(&search->mapping, BPF_CORE_READ(dentry, d_name.name)) ||
	       search->dentry == (__u64)dentry;
}

static __always_inline __u64 time_ns_of(__u64 seconds, __u64 nanoseconds)
{
	return seconds * 1000000000 + (nanoseconds & ~(__u64)CTIME_QUERIED);
}

static __always_inline __u64 read_timespec(struct timespec64 *time)
{
	return time_ns_of(BPF_CORE_READ(time, tv_sec), BPF_CORE_READ(time, tv_nsec));
}

#define INODE_TIME(inode, name)                                                                    \
	(bpf_core_field_exists((inode)->name##_sec)                                                \
		 ? time_ns_of(BPF_CORE_READ(inode, name##_sec), BPF_CORE_READ(inode, name##_nsec)) \
	 : bpf_core_field_exists((inode)->name) ? read_timespec(&(inode)->name)                    \
						: read_timespec(&(inode)->__##name))

/*
 * A write leaves a FUSE inode's times and blocks as they were until somebody asks the server, and
 * moves only its size. See fuse_write_update_attr() in fs/fuse/file.c.
 */
static __always_inline bool has_old_times(struct inode *inode)
{
	return BPF_CORE_READ(inode, i_sb, s_magic) == FUSE_SUPER_MAGIC &&
	       BPF_CORE_READ(inode, i_blocks) * BLOCK_BYTES < (__u64)BPF_CORE_READ(inode, i_size);
}

/* The times tell the daemon whether the file has changed since, whatever clock has stamped them. */
static __always_inline void read_file_identity(struct vma_search *search)
{
	struct file *file = (void *)search->file;
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 device = BPF_CORE_READ(inode, i_sb, s_dev);

	search->mapping.inode = BPF_CORE_READ(inode, i_ino);
	search->mapping.mtime_ns = INODE_TIME(inode, i_mtime);
	search->mapping.ctime_ns = INODE_TIME(inode, i_ctime);
	if (has_old_times(inode))
		search->mapping.ctime_ns = 0;
	search->mapping.generation = BPF_CORE_READ(inode, i_generation);
	search->mapping.major = device >> KERNEL_MINOR_BITS;
	search->mapping.minor = device & ((1 << KERNEL_MINOR_BITS) - 1);
	search->dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	search->mount = (__u64)BPF_CORE_READ(file, f_path.mnt);
}

GLOBAL_SUBPROG int send_vma(struct scratch *work)
{
	struct vm_special_mapping *special;
	struct vma_search *search;
	__u64 size;

	if (!work)
		return 0;
	search = vma_search_of(work);
	special = (void *)search->special;
	search->mapping.names_size = 0;
	read_file_identity(search); /* all zero without one */
	if (search->file)
		bpf_loop(VMAS_MAX_NAMES, climb_path, &search, 0);
	else
		add_name(&search->mapping, BPF_CORE_READ(special, name));
	size = offsetof(struct raw_vma, mapping.names) + search->mapping.names_size;
	work->snapshot.bytes += size;
	if (!raw_output(&search->header, at_most(size, sizeof(struct raw_vma)), 0) ||
	    ++search->sent == VMAS_MAX_MAPPINGS)
		search->stopped = true;
	return 0;
}

static long take_vma(struct task_struct *task __attribute__((unused)), struct vm_area_struct *vma,
		     void *data)
{
	struct vma_search *search = *(struct vma_search **)data;

	search->mapping.start = BPF_CORE_READ(vma, vm_start);
	search->mapping.end = BPF_CORE_READ(vma, vm_end);
	search->mapping.page_offset = BPF_CORE_READ(vma, vm_pgoff);
	search->is_code = BPF_CORE_READ(vma, vm_flags) & VM_EXEC;
	search->file = (__u64)BPF_CORE_READ(vma, vm_file);
	search->special = (__u64)BPF_CORE_READ(vma, vm_private_data);
	return 0;
}

/*
 * As bpf_find_vma() with take_vma(). A mapping that is being split or merged has other bounds than
 * the tree gives it, and one that was freed meanwhile may be another process's by now.
 */
GLOBAL_SUBPROG int take_vma_unlocked(struct vma_search *search, __u64 address)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct vm_area_struct *vma;

	if (!search)
		return -ENOENT;
	vma_find_code(&search->cursor, address);
	vma = (void *)search->cursor.vma;
	if (!vma)
		return -ENOENT;
	take_vma(NULL, vma, &search);
	if (BPF_CORE_READ(vma, vm_mm) != BPF_CORE_READ(task, mm) ||
	    search->mapping.start != search->cursor.start ||
	    search->mapping.end != search->cursor.last + 1)
		return -ENOENT;
	return 0;
}

/* Whether the mapping found last is anonymous, or of a memfd or another file without a name. */
static __always_inline bool may_be_generated(const struct vma_search *search)
{
	struct file *file = (void *)search->file;

	return search->is_code &&
	       (file ? !BPF_CORE_READ(file, f_inode, i_nlink) : !search->special);
}

/* Returns whether it found code that is still to be sent. */
GLOBAL_SUBPROG int find_new_code(struct scratch *work, __u64 address)
{
	struct vma_search *search;
	__u64 index;
	long error;

	if (!work)
		return false;
	address = arch_strip_return(&work->walk, address);
	if (address < LOWEST_CODE || address >= HIGHEST_CODE)
		return false;
	search = vma_search_of(work);
	for (int i = 0; i < VMAS_RECENT; i++) {
		const struct raw_range *recent = &search->recent[i];

		if (address - recent->start >= recent->end - recent->start)
			continue;
		if (runtime_is_on(RUNTIME_NUMBER_jit) && (search->generated >> i & 1))
			queue_code(&search->code, address, recent->start, recent->end);
		return false;
	}
	error = find_current_vma(address, take_vma, &search);
	if (error == -EBUSY)
		error = take_vma_unlocked(search, address);
	if (error)
		return false;
	index = wrap(search->found++, VMAS_RECENT);
	search->recent[index] = (struct raw_range){search->mapping.start, search->mapping.end};
	search->generated &= ~(1ULL << index);
	if (runtime_is_on(RUNTIME_NUMBER_jit) && search->wants_code && may_be_generated(search)) {
		search->generated |= 1ULL << index;
		queue_code(&search->code, address, search->mapping.start, search->mapping.end);
	}
	return search->is_code && search->wants_vmas;
}

static __always_inline long search_address(struct scratch *work, __u64 address)
{
	if (!vma_search_of(work)->stopped && find_new_code(work, address))
		send_vma(work);
	return vma_search_of(work)->stopped != 0;
}

/* The pc, the other registers, and the return addresses that uretprobes have taken. */
LOOP_CALLBACK_ON(search_register, struct scratch *work)
{
	const struct walk_start *start = &work->walk.start;
	__u64 reg = index - 1ULL, pending = reg - ARCH_REG_COUNT,
	      address = start->regs[ARCH_REG_PC];

	if (reg < ARCH_REG_COUNT)
		address = ELEMENT(start->regs, reg);
	else if (pending < WALK_MAX_RETURNS)
		address = ELEMENT(start->returns, pending).original;
	return search_address(work, address);
}

LOOP_CALLBACK_ON(search_stack_word, struct scratch *work)
{
	struct raw_range *words = &vma_search_of(work)->words;
	__u64 word;

	if (words->start >= words->end)
		return true;
	if (!walk_read(&work->walk, words->start, &word)) {
		words->start = (words->start | (WALK_PAGE_SIZE - 1)) + 1;
		return false;
	}
	words->start += sizeof(word);
	return search_address(work, word);
}

GLOBAL_SUBPROG int search_range(struct scratch *work, __u64 index, __u32 max_words)
{
	if (!work)
		return 0;
	vma_search_of(work)->words = ELEMENT(work->snapshot.ranges, index);
	bpf_loop(max_words, search_stack_word, &work, 0);
	return 0;
}

/* The code at which the walk lacked a rule goes first, so that each snapshot teaches one. */
static __always_inline void send_wanted_code(struct scratch *work, struct vma_search *search)
{
	const struct walk *walk = &work->walk;

	if (!runtime_is_on(RUNTIME_NUMBER_jit) || walk->end != WALK_NEEDS_FULL ||
	    walk->role >> 16 != RUNTIME_NUMBER_jit)
		return;
	work->snapshot.jit_pc = walk->pc;
	work->snapshot.jit_module = walk->module;
	if (vma_find_code(&search->cursor, walk->pc))
		queue_code(&search->code, walk->pc, search->cursor.start, search->cursor.last + 1);
	else
		queue_code(&search->code, walk->pc, 0, 0);
	jit_send_pages(work, &search->code);
}

/*
 * Call this after the snapshot's pages are sent, and before its record. A sample must be quick, so
 * it searches its stack for mappings only if the daemon has published nothing of the process.
 */
GLOBAL_SUBPROG int send_snapshot_vmas(struct scratch *work, __u32 is_published, __u32 is_current)
{
	const struct activity *now;
	struct vma_search *search;
	bool has_code, wants_code;
	__u32 words = VMAS_MAX_WORDS;

	if (!work)
		return 0;
	work->snapshot.jit_pc = 0;
	wants_code = may_follow_code(work);
	now = array_at(&activity, work->header.pid % ACTIVITY_SLOTS);
	has_code = (work->process.flags & PROCESS_MAY_GENERATE) ||
		   (!is_current && now && now->may_generate);
	if (is_current && !(wants_code && has_code))
		return 0;
	search = vma_search_of(work);
	__builtin_memset(search, 0, offsetof(struct vma_search, code.pages));
	vma_cursor_reset(&search->cursor);
	search->header = work->header;
	search->header.type = RAW_VMA;
	search->wants_vmas = !is_current;
	search->wants_code = wants_code;
	send_wanted_code(work, search);
	bpf_loop(1 + ARCH_REG_COUNT + work->walk.start.return_count, search_register, &work, 0);
	if (is_current || (takes_samples && is_published)) {
		search->wants_vmas = false;
		words = !wants_code ? 0 : has_code ? CODE_MAX_WORDS : CODE_FEW_WORDS;
	}
	for (int i = 0; i < SNAPSHOT_RANGES; i++)
		search_range(work, i, words);
	return runtime_is_on(RUNTIME_NUMBER_jit) ? jit_send_pages(work, &search->code) : 0;
}
