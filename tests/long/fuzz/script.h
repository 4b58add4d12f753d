/* Plays a fuzzer's input to an event loop's owner, as frames from peers that know the secret. No
 * socket is opened, no thread is started, and the clock moves only while somebody waits. */
#ifndef TESTS_LONG_FUZZ_SCRIPT_H
#define TESTS_LONG_FUZZ_SCRIPT_H

#include "net/event_loop.h"

void script_begin(const uint8_t *data, size_t bytes);

/* Plays one event. False if none is left. */
bool script_play(struct event_loop *loop);

/* Each target defines these two: the lengths that its frames should have, which chance would seldom
 * find, and what happens in a wait once no event is left. */
enum { SCRIPT_LENGTHS = 8 };
extern const uint16_t script_lengths[SCRIPT_LENGTHS];
void script_finale(struct event_loop *loop);

/* A new proven connection that the other end has dialled. */
struct connection *script_accept(struct event_loop *loop);

#endif
