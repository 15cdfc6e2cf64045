/* A program that embeds LuaJIT: host SCRIPT ARGUMENT... */
#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>

int luaopen_probe(lua_State *L);

int main(int argc, char **argv)
{
	lua_State *L = luaL_newstate();

	luaL_openlibs(L);
	lua_getglobal(L, "package");
	lua_getfield(L, -1, "preload");
	lua_pushcfunction(L, luaopen_probe);
	lua_setfield(L, -2, "probe");
	if (luaL_loadfile(L, argv[1]))
		return 1;
	for (int i = 2; i < argc; i++)
		lua_pushstring(L, argv[i]);
	if (!lua_pcall(L, argc - 2, 0, 0))
		return 0;
	fprintf(stderr, "%s\n", lua_tostring(L, -1));
	return 1;
}
