/* perl on libperl. It uses PL_thr_key, so the linker moves that variable out of the library. */
#include <EXTERN.h>
#include <perl.h>

void boot_DynaLoader(pTHX_ CV *cv);

static void add_loader(pTHX)
{
	newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
}

int main(int argc, char **argv, char **env)
{
	PerlInterpreter *my_perl;
	pthread_key_t other;

	/* Leaves Perl a key beyond those that glibc has in the thread's own block. */
	for (int i = 0; i < 40; i++)
		pthread_key_create(&other, NULL);
	PERL_SYS_INIT3(&argc, &argv, &env);
	my_perl = perl_alloc();
	if (pthread_getspecific(PL_thr_key) != my_perl)
		return 1;
	perl_construct(my_perl);
	PL_exit_flags |= PERL_EXIT_DESTRUCT_END;
	if (!perl_parse(my_perl, add_loader, argc, argv, NULL))
		perl_run(my_perl);
	return perl_destruct(my_perl);
}
