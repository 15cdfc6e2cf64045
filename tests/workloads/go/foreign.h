#pragma once

void goCallback(int depth);

void c_leaf(void);
void c_relay(int depth);
void c_start_thread(void);
void c_work(void);
void c_scribble(void *garbage);
