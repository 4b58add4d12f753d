/* Waiters and ringers on one doorbell: see bell.pml for the protocol, the C files that it mirrors
 * and the assumptions. Each ringer publishes in a sequence word of its own, and each waiter takes
 * the messages of one ringer. A lost wake-up leaves a waiter asleep: an invalid end state. */

#define RINGERS 2
#define WAITERS RINGERS
#ifndef MESSAGES
#define MESSAGES 2
#endif

#define BELL 0
#define SEQUENCE(ringer) (1 + (ringer))
#define WORDS (1 + RINGERS)
#define ATOMICS WORDS
#define THREADS (RINGERS + WAITERS)

#include "memory.pml"
#include "bell.pml"

/* The second ringer has one message, to keep the search small. */
#define messages_of(ringer) ((ringer) == 0 -> MESSAGES : 1)

active [RINGERS] proctype ringer() {
    BELL_LOCALS;
    byte sent;

    do
    :: d_step { sent < messages_of(me) -> sent++ }
#ifdef LOAD_BEFORE_STORE
        load_relaxed(BELL, value); store_release(SEQUENCE(me), sent); wake_listeners(BELL)
#else
        store_release(SEQUENCE(me), sent); ring(BELL)
#endif
    :: sent == messages_of(me) -> break
    od
}

active [WAITERS] proctype waiter() {
    BELL_LOCALS;
    byte taken;

    do
    :: taken < messages_of(me - RINGERS) ->
        await(BELL, SEQUENCE(me - RINGERS), taken + 1);
        d_step { taken++; got = 0 }
    :: else -> break
    od;
    timed_out_on = 0
}

MEMORY_PROCESS
