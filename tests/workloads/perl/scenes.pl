# Runs the scenes that its arguments name.
use v5.36;
no warnings 'recursion';
use utf8;
use experimental qw(try defer);
use Config;
use List::Util 'first';
use Probe;
use Sub::Util;

package Shape {
    use overload '""' => \&text, fallback => 1;

    sub new ($class) { bless {}, $class }
    sub text (@) { ::probe(qw(Shape::text Perl_amagic_call main::magic)); 'shape' }
    sub TIESCALAR ($class) { $class->new }
    sub FETCH ($) { ::probe(qw(Shape::FETCH Perl_mg_get main::magic)) }
    sub DESTROY ($) { ::probe(qw(Shape::DESTROY Perl_sv_clear main::magic)) }
}

package Base {
    sub inherited ($self) { $self->missing }
    sub AUTOLOAD { ::probe() }
}

sub leaf { probe(@_) }
sub jump { goto &leaf }

sub calls {
    my sub lexical { leaf() }
    my $closure = sub { lexical() };
    local @Derived::ISA = 'Base';
    local *alias = \&leaf;
    for (1, 2) {
        $closure->();
    }
    Derived->inherited;
    jump();
    alias();
}

# The only statement of a block has no cop that runs.
sub branches {
    for my $turn (0 .. 3, 0 .. 3) {
        if ($turn == 0) {
            leaf();
        } elsif ($turn == 1) {
            Probe::hit(report());
        } elsif ($turn == 2) {
            my $sum = 1 + do {
                leaf() // 0;
            };
        } else {
            leaf();
        }
    }
}

sub evals {
    eval { leaf() };
    eval "\n\nleaf(); eval { leaf() }; 1" or die $@;
    eval "BEGIN { leaf() } 1" or die $@;
    eval { die "caught\n" };
    leaf();
    try { leaf(); die "caught\n" } catch ($error) { leaf() }
    {
        defer { leaf(qw(main::leaf Perl_leave_scope main::evals)) }
    }
    local @INC = sub (@) { \"main::leaf();\nBEGIN { main::leaf() }\n1;" };
    require Generated;
}

sub compare { leaf(qw(main::compare Perl_sortsv_flags main::sorts)); $a <=> $b }
sub difference { leaf(qw(main::difference Perl_sortsv_flags main::sorts)); $a - $b }

sub sorts {
    my @sorted = sort {
        leaf(qw(main::leaf Perl_sortsv_flags main::sorts));
        $a <=> $b
    } 3, 1, 2;
    @sorted = sort compare 3, 1, 2;
    @sorted = sort { difference() } 3, 1, 2;
    @sorted = sort { eval { leaf(qw(main::leaf Perl_sortsv_flags main::sorts)) }; 0 } 1, 2;
}

sub blocks {
    my $pattern = qr/a(?{ leaf(qw(main::leaf Perl_regexec_flags main::blocks)) })/;
    'a' =~ $pattern;
    'a' =~ /a(?{ leaf(qw(main::leaf Perl_regexec_flags main::blocks)) })/;
    (my $text = 'aa') =~ s/a/leaf(); 'b'/ge;
    my @mapped = map { leaf() } 1, 2;
    first { leaf(); 0 } 1, 2;
    Probe::repeat(sub { leaf(qw(main::__ANON__ perl_repeat main::blocks)) });
    Probe::repeat(\&between);
}

# The inner sub is among the contexts, but is not running.
sub between {
    Probe::repeat(sub { 1 }, report(qw(perl_repeat main::between perl_repeat main::blocks)));
}

sub magic {
    my $text = '' . Shape->new;
    tie my $tied, 'Shape';
    $text = $tied;
    untie $tied;
    local $SIG{USR1} = sub (@) { leaf(qw(main::__ANON__ Perl_despatch_signals main::magic)) };
    kill USR1 => $$;
    local $SIG{__WARN__} = sub (@) { leaf() };
    warn "heard\n";
}

# An eval in a callback starts a further run loop, which stays when the eval has ended.
sub catching (@order) {
    eval { leaf(@order) };
    leaf(@order);
    eval { die "caught\n" };
    leaf(@order);
}

sub deferring (@order) {
    {
        defer { catching(@order) }
    }
    1;
}

sub middle {
    eval { 1 };
    my @outer = qw(main::middle perl_relay main::callbacks);
    Probe::relay(\&catching, qw(main::catching perl_relay), @outer);
    Probe::guard(\&catching, qw(main::catching perl_relay), @outer);
    Probe::relay(\&Probe::hit, report('perl_relay', @outer));
    Probe::relay(\&Probe::relay, \&leaf, qw(main::leaf perl_relay perl_relay), @outer);
    Probe::evaluate("leaf(qw[main::leaf perl_evaluate @outer])");
    Probe::evaluate("BEGIN { leaf(qw[main::BEGIN perl_evaluate @outer]) }");
    Probe::relay(\&deferring, qw(main::catching Perl_leave_scope main::deferring perl_relay), @outer);
}

sub callbacks { Probe::relay(\&middle) }

sub descend ($depth) {
    return Probe::relay(\&descend, $depth - 1) if $depth;
    probe(qw(main::descend perl_relay) x 100);
}

sub passes { Probe::relay(\&descend, 99) }

sub recurse ($depth) {
    $depth ? recurse($depth - 1) : Probe::hit(report());
}

sub recursion { recurse(500) }
sub abyss     { recurse(2000) }

package Café { sub crème { ::leaf() } }
package 日本 { sub 名前 { ::leaf() } }
package Doomed { sub orphan { ::leaf() } }

sub names {
    Café::crème();
    日本::名前();
    Sub::Util::set_subname('名' x 100, sub { leaf() })->();
    my $orphan = Doomed->can('orphan');
    undef %Doomed::;
    $orphan->();
    eval qq{#line 70000 "/no such/café.pl"\nleaf()};
}

# Each round's code takes the memory of the last, and differs only in a line that has no cop.
sub reuse {
    for my $round (1 .. 20) {
        my $gap = "\n" x $round;
        eval qq{#line 1 "same.pl"\nsub again_$round { if (\$round) {$gap leaf() } } again_$round()};
        delete $::{"again_$round"};
    }
}

sub classes {
    return if $] < 5.038;
    eval <<~'END' or die $@;
        use experimental 'class';
        class Point {
            field $x = ::leaf();
            ADJUST { ::leaf() }
            method show { Probe::hit(::report()) }
        }
        Point->new->show;
        1;
        END
}

sub repeats { leaf() for 1 .. 3 }

sub forks {
    for (1, 2) {
        my $child = fork // die $!;
        if (!$child) {
            leaf();
            exec 'true';
        }
        waitpid $child, 0;
    }
}

sub in_threads {
    return if !$Config{useithreads};
    require threads;
    $_->join for map { threads->create(sub { calls(); callbacks() }) } 1, 2;
    leaf();
}

my $at_end;
sub phases { $at_end = 1 }

BEGIN { wait_for_test() }
BEGIN { leaf() if grep { $_ eq 'phases' } @ARGV }
INIT  { leaf() if grep { $_ eq 'phases' } @ARGV }
END   { leaf() if $at_end }

main->can($_)->() for @ARGV;
