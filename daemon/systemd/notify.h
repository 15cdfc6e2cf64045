/* What the daemon tells its service manager. Without one, these do nothing. */
#pragma once

/* `status` is shown by `systemctl status`. */
void notify_ready(const char *status);
void notify_reloading(void);
void notify_stopping(void);
