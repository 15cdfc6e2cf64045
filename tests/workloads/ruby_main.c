/* Runs Ruby from a library that it opens itself. The first argument names that. */
#include <dlfcn.h>

#define FUNCTION(type, name) ((type(*)())dlsym(library, name))

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);

	if (!library)
		return 1;
	argc--, argv++;
	FUNCTION(void, "ruby_sysinit")(&argc, &argv);
	FUNCTION(void, "ruby_init_stack")(&library);
	FUNCTION(void, "ruby_init")();
	return FUNCTION(int, "ruby_run_node")(FUNCTION(void *, "ruby_options")(argc, argv));
}
