# For the top level of a file that is not the main one.
Probe.hit
