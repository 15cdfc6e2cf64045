/* The module `probe` of scenes.lua. Its frames come from lua_getinfo(), as debug.getinfo()'s do. */
#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

/* The coroutines that wait for the running one, from the outermost on. */
static lua_State *waiting[64];
static int waiting_count;
static long count;
static void *generated;

KEEP void lua_probe(long number)
{
	__asm__ volatile("" : : "r"(number));
}

static void print_string(const char *text)
{
	putchar('"');
	for (; *text; text++)
		printf(*text == '"' ? "\\%c" : "%c", *text);
	putchar('"');
}

/* As debug.traceback() does it, but paths are whole, and C functions without a name are left out.
 */
static void print_frames(lua_State *L, int *printed)
{
	lua_Debug info;

	for (int level = 0; lua_getstack(L, level, &info) && lua_getinfo(L, "Sln", &info);
	     level++) {
		const char *file = *info.source == '@' ? info.source + 1 : info.short_src;
		char anonymous[4096];

		if (!info.name && *info.what == 'C')
			continue;
		snprintf(anonymous, sizeof(anonymous), "<%s:%d>", file, info.linedefined);
		printf((*printed)++ ? ", [" : "[");
		print_string(info.name ?: *info.what == 'm' ? "main chunk" : anonymous);
		printf(", ");
		print_string(file);
		printf(", %d]", info.currentline > 0 ? info.currentline : 0);
	}
}

static int report(lua_State *L)
{
	int printed = 0;

	printf("[%d, %ld, [", getpid(), ++count);
	print_frames(L, &printed);
	for (int i = waiting_count; i--;)
		print_frames(waiting[i], &printed);
	printf("]]\n");
	fflush(stdout);
	lua_probe(count);
	return 0;
}

/* Comes before a coroutine is resumed, with true, and after, with false. */
static int set_waiting(lua_State *L)
{
	if (lua_toboolean(L, 1))
		waiting[waiting_count++] = L;
	else
		waiting_count--;
	return 0;
}

KEEP int probe_call(lua_State *L)
{
	lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
	return lua_gettop(L);
}

KEEP int probe_resume(lua_State *L)
{
	lua_resume(lua_tothread(L, 1), 0);
	return 0;
}

static int yield(lua_State *L)
{
	return lua_yield(L, 0);
}

int luaopen_probe(lua_State *L);

/* Runs source code in a new VM. */
KEEP int probe_other_vm(lua_State *L)
{
	lua_State *other = luaL_newstate();

	luaL_openlibs(other);
	luaopen_probe(other);
	lua_setglobal(other, "probe");
	if (luaL_dostring(other, lua_tostring(L, 1)))
		return luaL_error(L, "%s", lua_tostring(other, -1));
	lua_close(other);
	return 0;
}

static int stop(lua_State *L)
{
	return raise(SIGSTOP);
}

/* These are for the FFI. */
KEEP int probe_relay(int (*callback)(int), int argument)
{
	return callback(argument) + 1;
}

/* Calls lua_probe(0) from x86-64 code that is in no file, and has no frame pointer. */
KEEP void probe_generated(void)
{
	/* push $0 three times; mov %rdi, %rax; xor %edi, %edi; call *%rax; add $24, %rsp; ret */
	static const char code[] =
		"\x6a\0\x6a\0\x6a\0\x48\x89\xf8\x31\xff\xff\xd0\x48\x83\xc4\x18\xc3";

	memcpy(generated, code, sizeof(code));
	((void (*volatile)(void (*)(long)))generated)(lua_probe);
	count++;
}

int luaopen_probe(lua_State *L)
{
	static const luaL_Reg functions[] = {{"report", report},   {"set_waiting", set_waiting},
					     {"call", probe_call}, {"resume", probe_resume},
					     {"yield", yield},	   {"other_vm", probe_other_vm},
					     {"stop", stop},	   {0}};

	generated = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
			 -1, 0);
	lua_newtable(L);
	luaL_register(L, NULL, functions);
	return 1;
}
