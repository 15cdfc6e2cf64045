# Probes once.
use Probe;

wait_for_test();
probe();
