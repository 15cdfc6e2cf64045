# Prints its own backtrace, and waits there for its input.
use strict;

$| = 1;

sub report {
    my @frames;
    for (my $i = 0; my @call = caller $i; $i++) {
        push @frames, ((caller $i + 1)[3] // "") . ":$call[2]";
    }
    print "@frames\n";
    return 1;
}

sub inner {
    sysread STDIN, my $byte, report();
}

sub outer {
    inner();
    return;
}

outer();
