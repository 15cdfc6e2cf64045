"""The parts of tests/bench/peers.py."""
