/* Weak memory, for the other models to include. It stands for the C11 atomics that they mirror.
 *
 * A store waits in its thread's buffer. Stores to different words drain in any order, but a release
 * store drains only after all earlier ones. A load passes its thread's stores to other words. A
 * plain load may be stale: it may give what the word held at begin_reading or at the thread's
 * latest acquire, whichever is later. A fence, a read-modify-write and a system call first drain
 * the buffer.
 *
 * Assumed: a store reaches all other threads at once, as on x86 and ARMv8; no store passes an
 * earlier load; loads of atomic words are never stale; a buffer holds BUFFER stores.
 *
 * Define THREADS, WORDS and ATOMICS, the number of leading words that are atomic. The threads must
 * be the first processes, and the model must end with MEMORY_PROCESS. */

#define BUFFER 4
#define me _pid

typedef Store {
    byte word, content;
    bit is_release;
    byte timers /* a bit for each thread whose timer started while this store was here */
}

typedef Thread {
    Store buffer[BUFFER];
    byte buffered;
    bit is_reading;
    byte stale[WORDS]; /* 1 + the older content; 0 if there is none */
    byte due           /* stores that must drain before this thread's timer expires */
}

byte memory[WORDS];
Thread thread[THREADS];
hidden byte i_, t_;

#define self thread[me]
#define drained (self.buffered == 0)
#define each(i, count) for (i : 0 .. (count) - 1)

inline enqueue(address, what, release) {
    d_step {
        self.buffered < BUFFER;
        self.buffer[self.buffered].word = address;
        self.buffer[self.buffered].content = what;
        self.buffer[self.buffered].is_release = release;
        self.buffered++
    }
}

#define store_plain(address, what) enqueue(address, what, 0)
#define store_release(address, what) enqueue(address, what, 1)

inline forward_own_stores(address, result) {
    each(i_, self.buffered) {
        result = (self.buffer[i_].word == address -> self.buffer[i_].content : result)
    }
    skip
}

inline load_relaxed(address, result) {
    d_step { result = memory[address]; forward_own_stores(address, result) }
}

inline forget_stale() {
    each(i_, WORDS) { self.stale[i_] = 0 }
    skip
}

inline load_acquire(address, result) {
    d_step { result = memory[address]; forward_own_stores(address, result); forget_stale() }
}

/* Around plain loads and the wait for their flag. Tracking stale words only here saves states. */
#define begin_reading() self.is_reading = true
#define end_reading() d_step { self.is_reading = false; forget_stale() }

inline load_plain(address, result) {
    atomic {
        if
        :: self.stale[address] -> result = self.stale[address] - 1
        :: result = memory[address]; self.stale[address] = 0
        fi;
        d_step { skip; forward_own_stores(address, result) }
    }
}

/* A timer may expire once the stores that were buffered at its start have drained. */
#define timer_may_expire (self.due == 0)

inline set_timer(running) {
    d_step {
        self.due = 0;
        each(t_, THREADS) {
            each(i_, thread[t_].buffered) {
                thread[t_].buffer[i_].timers =
                    thread[t_].buffer[i_].timers & ~(1 << me) | running << me;
                self.due = self.due + running
            }
        }
        skip
    }
}

#define entry(t, n) thread[t].buffer[n]
#define passes(t, n, earlier) (n <= earlier || entry(t, n).word != entry(t, earlier).word)
#define may_drain(t, n) (n < thread[t].buffered && (n == 0 || !entry(t, n).is_release) && \
                         passes(t, n, 0) && passes(t, n, 1) && passes(t, n, 2))

inline drain(t, n) {
    d_step {
        may_drain(t, n);
        each(t_, THREADS) {
            thread[t_].due = thread[t_].due - (entry(t, n).timers >> t_ & 1);
            i_ = entry(t, n).word;
            if
            :: t_ == t -> thread[t_].stale[i_] = 0
            :: t_ != t && thread[t_].is_reading && i_ >= ATOMICS && !thread[t_].stale[i_] ->
                thread[t_].stale[i_] = memory[i_] + 1
            :: else
            fi
        }
        memory[entry(t, n).word] = entry(t, n).content;
        thread[t].buffered--;
        for (i_ : n .. thread[t].buffered) {
#define move_up(field) entry(t, i_).field = (i_ < thread[t].buffered -> entry(t, i_ + 1).field : 0)
            move_up(word); move_up(content); move_up(is_release); move_up(timers)
        }
        skip
    }
}

/* One for each thread, to drain its buffer. */
#define owner (_pid - THREADS)
#define MEMORY_PROCESS active [THREADS] proctype drainer() { \
    end: do :: drain(owner, 0) :: drain(owner, 1) :: drain(owner, 2) :: drain(owner, 3) od }
