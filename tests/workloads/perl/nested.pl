# Does little but enter and leave callbacks within callbacks, until it is killed.
use v5.36;
no warnings 'void';
use List::Util 'first';

package Number {
    use overload '+' => \&outer, '-' => \&inner;

    sub inner { 0 }
    sub outer { $_[0] - 1 for 1 .. 5 }
}

my $number = bless [], 'Number';

sub compare { $a <=> $b }
sub sorting { my @sorted = sort compare 3, 1, 4, 1, 5; $number + 1; 0 }
sub never   { 0 }
sub search  { &first(\&never, 1 .. 5); &first(\&sorting, 1); 0 }

kill STOP => $$;
&first(\&search, 1 .. 100) while 1;
