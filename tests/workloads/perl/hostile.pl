# Probes with each word of its interpreter's structures overwritten.
use v5.36;
use Probe;

sub victim {
    my @areas = Probe::structures();
    srand 1;
    while (my ($start, $size) = splice @areas, 0, 2) {
        for (my $address = $start; $address < $start + $size; $address += 8) {
            Probe::hit_scribbled($address, $_) for 0, ~0, 2**31 - 1, $start, int rand 2**47;
        }
    }
}

wait_for_test();
probe();
victim();
probe();
