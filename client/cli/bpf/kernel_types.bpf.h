/* The few fields of kernel types that stackctl's programs read. CO-RE finds their offsets. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[];
};

struct mm_struct {
	unsigned long exec_vm;
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct super_block {
	__u32 s_dev;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	__u32 i_generation;
};

struct dentry {
	struct qstr {
		const unsigned char *name;
	} d_name;
};

struct file {
	struct path {
		struct dentry *dentry;
	} f_path;
	struct inode *f_inode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct linux_binprm {
	struct file *file;
};

struct task_struct {
	unsigned int __state;
	struct sched_entity se;
	struct mm_struct *mm;
	int pid;
	int tgid;
	char comm[16];
	__u64 start_time;
	unsigned int ptrace;
	struct task_struct *parent;
	struct task_struct *group_leader;
	struct files_struct *files;
	struct pid *thread_pid;
	struct signal_struct *signal;
	__u64 self_exec_id;
};

#pragma clang attribute pop
