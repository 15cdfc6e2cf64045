# What the Perl workloads share. Their first argument is perl_probe.c as a library.
package Probe;

use v5.32;
use warnings;
use DynaLoader;
use Exporter 'import';

our @EXPORT = qw(probe report wait_for_test);

BEGIN {
    my $library = DynaLoader::dl_load_file(shift @ARGV) or die DynaLoader::dl_error();
    DynaLoader::dl_install_xsub('Probe::boot', DynaLoader::dl_find_symbol($library, 'boot_Probe'))->();
}

my $count = 0;

sub wait_for_test { kill STOP => $$ }

# Prints the caller's frames as `caller` has them, and returns a number for the probe. The arguments
# are subs and C functions, which must be on the stack just so often and in this order.
sub report {
    my $thread = $INC{'threads.pm'} ? threads->tid : 0;
    my $number = 100_000 * $thread + $count++;
    my @frames;
    for (my $level = 0; my (undef, $file, $line) = caller $level; $level++) {
        utf8::encode(my $name = (caller $level + 1)[3] // '(main)');
        push @frames, qq(["$name", "$file", $line]);
    }
    # Outside these phases, and in a thread, no main program is running.
    pop @frames if $thread || ${^GLOBAL_PHASE} !~ /^(INIT|RUN)$/;
    local $" = ', ';
    my @order = map { qq("$_") } @_;
    syswrite STDOUT, qq([$$, $number, {"order": [@order], "frames": [@frames]}]\n);
    return $number;
}

sub probe { hit(report(@_)) }

1;
