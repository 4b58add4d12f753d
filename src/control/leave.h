/* This module takes a rank out of the control plane, at destroy (control_leave) or at exit. */
#ifndef CONTROL_LEAVE_H
#define CONTROL_LEAVE_H

#include "control/control.h"

/* Fails the communicator if this process is exiting with a status other than 0. */
void control_raise_bad_exit(struct control *control);

/* Arranges to learn this process's exit status before the library's destructors run. */
int leave_watch_exit(void);

/* The handler for on_exit that does so. Register it again after any other handler that leaves. */
void leave_note_exit(int status, void *unused);

#endif
