/* The doorbell's two sides, for the other models to include after memory.pml. It mirrors
 * src/base/doorbell.h and src/base/wait.c.
 *
 * A bell is a futex word: bit 0 says that somebody listens, and the rest counts rings. A ringer has
 * no fence between its store and its look at the bell, so it may miss a new listener who in turn
 * misses the store. Therefore a sleep is short, unless the previous one timed out on the same
 * value. The code's backstop timer is left out, so that a lost wake-up is a deadlock.
 *
 * Assumed: a store that was buffered when a short sleep began has drained when that times out. A
 * store counts as buffered by the time its thread loads the bell, so the compiler must keep the two
 * in order (see the mutant LOAD_BEFORE_STORE). The count of rings does not wrap. */

byte asleep_on[THREADS]; /* 1 + the bell's address; 0 if awake */

#define BELL_LOCALS byte value, timed_out_on, got

#if defined(NO_SHORT_SLEEP)
#define is_short false
#elif defined(ANY_TIMEOUT_COUNTS)
#define is_short (timed_out_on == 0)
#else
#define is_short (timed_out_on != value)
#endif

/* `value` is what the ringer loaded from the bell. */
inline wake_listeners(bell) {
    if
    :: atomic {
            value & 1 ->
#ifndef RELAXED_SWAP
            drained;
#endif
            got = memory[bell] == value; /* compare and swap */
            memory[bell] = memory[bell] + got;
            value = 0
        }
        if
        :: d_step { /* futex_wake */
                got && drained;
                each(t_, THREADS) {
                    asleep_on[t_] = (asleep_on[t_] == bell + 1 -> 0 : asleep_on[t_])
                }
                got = 0
            }
        :: !got
        fi
    :: d_step { !(value & 1) -> value = 0 }
    fi
}

inline ring(bell) {
#ifdef FENCED
    drained;
#endif
    load_relaxed(bell, value);
    wake_listeners(bell)
}

inline listen(bell) {
    d_step { drained; memory[bell] = memory[bell] | 1; value = memory[bell] }
}

inline futex_wait(bell) {
    atomic {
        drained;
        got = 0;
        asleep_on[me] = (memory[bell] == value -> bell + 1 : 0);
        if :: asleep_on[me] && is_short -> set_timer(1) :: else fi
    }
    atomic {
        if
        :: !asleep_on[me] -> timed_out_on = 0
        :: asleep_on[me] && is_short && timer_may_expire -> timed_out_on = value
#ifdef SIGNAL_COUNTS_AS_TIMEOUT
        :: asleep_on[me] && is_short -> timed_out_on = value
#else
        :: asleep_on[me] && is_short -> timed_out_on = 0 /* a signal */
#endif
        fi;
        asleep_on[me] = 0;
        value = 0;
        set_timer(0)
    }
}

#ifdef LOOK_WITHOUT_ACQUIRE
#define look(address) load_relaxed(address, got)
#else
#define look(address) load_acquire(address, got)
#endif

/* Leaves the counter at `address` in `got`, once it has reached `least`. */
inline await(bell, address, least) {
#ifdef POLL
    atomic { memory[address] >= least; look(address) }
#else
    look(address); /* the last of the spins */
    do
    :: d_step { got >= least -> value = 0 }; break
    :: got < least ->
#ifdef LOOK_BEFORE_LISTENING
        look(address); listen(bell);
#else
        listen(bell); look(address);
#endif
        if :: got < least -> futex_wait(bell) :: else fi
    od;
    skip
#endif
}
