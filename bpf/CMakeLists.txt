stackd_bpf_object(tracer tracer.bpf.c)
