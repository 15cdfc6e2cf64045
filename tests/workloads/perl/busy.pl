# Works with the standard library until it is killed.
use v5.36;
use JSON::PP;
use List::Util 'first';
use Math::BigInt lib => 'Calc';
use Pod::Simple::HTML;

my $json = JSON::PP->new->canonical;
my @records = map { { id => $_, name => "record $_", tags => [1 .. $_ % 7] } } 1 .. 60;

sub round_trip {
    return $json->decode($json->encode(\@records));
}

sub render {
    my $parser = Pod::Simple::HTML->new;
    $parser->output_string(\my $text);
    $parser->parse_file($INC{'List/Util.pm'});
}

sub factorial {
    my $product = Math::BigInt->new(1);
    $product *= $_ for 1 .. 200;
}

sub by_name {
    return $a->{name} cmp $b->{name};
}

sub search ($id) {
    my @sorted = sort by_name @records;
    return first { eval { $_->{id} == $id } } @sorted;
}

kill STOP => $$;
while (1) {
    round_trip();
    render();
    factorial();
    search($_) for 1 .. 200;
    eval "sub { $_ + shift }" for 1 .. 100;
}
