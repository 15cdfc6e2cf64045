/* Files in other roots, on filesystems that disguise their inodes, and on one that has stalled. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/objects/files.h"
#include "tests/unit/objects/rig.h"

static pid_t start_in_chroot(const char *root)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(chroot(root) < 0 || raise(SIGSTOP));
	rig_own_child(pid);
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	return pid;
}

/* Perf records give a path within the process's root. */
static struct object_locator in_jail(const char *name, struct file_view *view)
{
	struct object_locator locator;
	char path[32];

	snprintf(path, sizeof(path), "jail/%s", name);
	locator = mapped_by_exited(path);
	locator.path = strrchr(locator.path, '/');
	locator.view = view;
	locator.generation = 0;
	return locator;
}

static void test_roots_are_held_and_lent_to_descendants(void **state)
{
	struct file_view *parent, *child, *grandchild;
	pid_t pid;

	(void)state;
	shell("mkdir jail; cp " ALPHA " jail/a; cp " OMEGA " jail/b; cp " ALPHA " jail/c");
	pid = start_in_chroot("jail");
	parent = rig_view(pid, NULL);
	child = rig_view(unused_pid(), parent);
	grandchild = rig_view(unused_pid(), child);
	assert_function(open_ok(in_jail("a", grandchild)), sample_address(), "alpha");

	kill(pid, SIGKILL);
	waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
	assert_function(open_ok(in_jail("b", parent)), sample_address(), "omega");
	assert_int_equal(open_error(in_jail("c", rig_view(pid, NULL))), -ENOENT);
}

static void test_without_any_root_the_inode_is_enough(void **state)
{
	struct object_locator locator;

	(void)state;
	shell("truncate -s 16M image; mkfs.ext4 -q image; mkdir mnt; mount -o loop image mnt;"
	      "cp " ALPHA " mnt/lib");
	locator = mapped_by_exited("mnt/lib");
	locator.path = "/in/a/root/that/nobody/holds";
	locator.generation++;
	assert_int_equal(open_error(locator), -ENOENT);
	locator.generation--;
	assert_function(open_ok(locator), sample_address(), "alpha");
}

static void assert_told_apart(const char *alpha, const char *omega)
{
	struct object_locator first = mapped_by_exited(alpha), second = mapped_by_exited(omega);
	struct object_locator crossed = first;
	uint64_t tasks;

	crossed.path = second.path;
	crossed.generation = first.inode == second.inode ? first.generation : 0;
	crossed.inode += first.inode == second.inode;
	assert_int_not_equal(open_error(crossed), 0);

	assert_function(open_ok(first), sample_address(), "alpha");
	assert_function(open_ok(second), sample_address(), "omega");
	tasks = metric("worker_tasks");
	assert_function(open_ok(mapped(alpha)), sample_address(), "alpha");
	assert_int_equal(metric("worker_tasks"), tasks);
}

static void check_overlay(const char *prepare_lower, const char *options)
{
	shell("mkdir lower upper work mnt; %s; cp " ALPHA " lower/a; cp " ALPHA " lower/copied;"
	      "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,%s none mnt;"
	      "umount -l lower 2>/dev/null || true; cp " OMEGA " mnt/b; cp " OMEGA " mnt/copied",
	      prepare_lower, options);
	next_tick();
	assert_told_apart("mnt/a", "mnt/b");
	assert_function(open_ok(mapped_by_exited("mnt/copied")), sample_address(), "omega");
}

static void test_overlay_on_one_filesystem(void **state)
{
	(void)state;
	check_overlay("true", "xino=off");
}

static void test_overlay_on_two_filesystems(void **state)
{
	(void)state;
	check_overlay("mount -t tmpfs none lower", "xino=off");
}

static void test_overlay_with_extended_inode_numbers(void **state)
{
	(void)state;
	check_overlay("mount -t tmpfs none lower", "xino=on");
}

/* Both files have the same inode number and, in a mapping, the same device. */
static void test_btrfs_subvolumes(void **state)
{
	(void)state;
	shell("truncate -s 128M image; mkfs.btrfs -q image >/dev/null; mkdir mnt;"
	      "mount -o loop image mnt; btrfs -q subvolume create mnt/one;"
	      "btrfs -q subvolume create mnt/two; cp " ALPHA " mnt/one/a; cp " OMEGA " mnt/two/a");
	next_tick();
	assert_told_apart("mnt/one/a", "mnt/two/a");
}

static void test_an_unused_file_soon_frees_its_filesystem(void **state)
{
	struct object *object;

	(void)state;
	shell("mkdir mnt; mount -t tmpfs none mnt; cp " ALPHA " mnt/lib");
	object = open_ok(mapped_by_exited("mnt/lib"));
	assert_function(object, sample_address(), "alpha");
	assert_function(open_ok(mapped(OMEGA)), sample_address(), "omega");
	assert_int_equal(umount("mnt"), -1);
	rig_unref(object);
	RUN_UNTIL((objects_tick(rig.objects), umount("mnt") == 0));
	assert_int_not_equal(metric("workers"), 0);
}

static pid_t mount_fuse(void)
{
	char *argv[] = {"bindfs", "-f", "-o", "attr_timeout=0", "files", "mnt", NULL};
	pid_t server;

	shell("mkdir files mnt; cd files; tee $(seq 0 99) <" ALPHA " >/dev/null");
	next_tick();
	assert_int_equal(posix_spawnp(&server, argv[0], NULL, NULL, argv, environ), 0);
	rig_own_child(server);
	RUN_UNTIL(access("mnt/0", F_OK) == 0);
	return server;
}

static struct object_locator on_fuse(size_t number)
{
	char path[32];

	snprintf(path, sizeof(path), "mnt/%zu", number);
	return mapped_by_exited(path);
}

static void stall(pid_t server)
{
	kill(server, SIGSTOP);
	waitpid(server, NULL, WUNTRACED);
}

static void test_a_stalled_filesystem_delays_no_other_file(void **state)
{
	static struct opening openings[80];
	struct object_locator locators[ARRAY_SIZE(openings)];
	struct object *held[20];
	pid_t server = mount_fuse();
	struct bytes full;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		held[i] = open_ok(on_fuse(ARRAY_SIZE(locators) + i));
	for (size_t i = 0; i < ARRAY_SIZE(locators); i++)
		locators[i] = on_fuse(i);
	stall(server);

	/* Searching, parsing and closing all hang now, and the workers have to start afresh. */
	for (size_t i = 0; i < ARRAY_SIZE(locators); i++)
		open_begin(&locators[i], &openings[i]);
	for (size_t i = 1; i < ARRAY_SIZE(held); i++)
		assert_int_equal(object_full_table(held[i], &full), -EINPROGRESS);
	rig_unref(held[0]);
	objects_trim(rig.objects);
	assert_function(open_ok(mapped(OMEGA)), sample_address(), "omega");
	assert_int_equal(object_full_table(held[1], &full), -EINPROGRESS);

	for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
		RUN_UNTIL(openings[i].done);
		assert_int_equal(openings[i].error, -ETIMEDOUT);
	}
	assert_in_range(metric("stalled_file_operations"), 1, 12);

	kill(server, SIGCONT);
	RUN_UNTIL(metric("stalled_file_operations") == 0);
	assert_function(open_ok(locators[0]), sample_address(), "alpha");
	RUN_UNTIL(object_full_table(held[1], &full) == 0);
}

static void test_workers_on_a_stalled_filesystem_time_out(void **state)
{
	struct object *held[20];
	pid_t server = mount_fuse();
	struct bytes table;
	uint64_t place;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		held[i] = open_ok(on_fuse(i));
	stall(server);
	rig.settings.worker_timeout_ms = 200;
	rig_configure();
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		object_table(held[i], &table, &place);
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		assert_int_equal(table_error(held[i]), -ETIMEDOUT);
	assert_in_range(metric("workers"), 0, 8);

	rig.settings.worker_timeout_ms = 60000;
	rig_configure();
	assert_function(open_ok(mapped(OMEGA)), sample_address(), "omega");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_roots_are_held_and_lent_to_descendants),
		RIG_TEST(test_without_any_root_the_inode_is_enough),
		RIG_TEST(test_overlay_on_one_filesystem),
		RIG_TEST(test_overlay_on_two_filesystems),
		RIG_TEST(test_overlay_with_extended_inode_numbers),
		RIG_TEST(test_btrfs_subvolumes),
		RIG_TEST(test_an_unused_file_soon_frees_its_filesystem),
		RIG_TEST(test_a_stalled_filesystem_delays_no_other_file),
		RIG_TEST(test_workers_on_a_stalled_filesystem_time_out),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
