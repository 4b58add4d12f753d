/* The control thread serves all of the process's muxes (mux.h). It runs while there is one,
 * and for that time it also answers `lccl-info status` (status_socket.h). */
#ifndef CONTROL_THREAD_H
#define CONTROL_THREAD_H

#include "control/mux.h"

/* Call these two without the mux's lock. Dropping takes a mux that is not served too. */
int control_thread_serve(struct control_mux *mux);
void control_thread_drop(struct control_mux *mux);

/* With the lock, after a change to the mux's connections or to what is due. */
void control_thread_wake(const struct control_mux *mux);

#endif
