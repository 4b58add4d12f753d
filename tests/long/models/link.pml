/* Two ranks on one shm link. It mirrors shm_link.h, shm_link.c and pool.c in src/transport/shm: the
 * ring of cells, and the `released` count with its copy in each cell. Payloads ride in the cells,
 * in travelling and home slots (-DSLOTS), or in the halves of a pool (-DPOOL). Ranks wait on
 * doorbells (bell.pml), or they poll (-DPOLL).
 *
 * The ranks agree on each of ROUNDS: one sends, both send, or one sends and the other answers in
 * place. In the first STREAMED rounds only rank 0 sends. A receiver must read what was sent, no
 * sender may write to what is unreleased, and both must finish. With two cells, a free cell implies
 * a free home slot or half; so it takes three cells to test those checks.
 *
 * Assumed, beyond memory.pml: a payload is one word, and so are a cell's plain fields together; a
 * pool has one reader; counts do not wrap; a run has one kind of payload. Lending, pushing and
 * giving up are left out. */

#ifndef CELLS
#define CELLS 2
#endif
#ifndef ROUNDS
#define ROUNDS 3
#endif
#ifndef STREAMED
#define STREAMED 0
#endif
#define TRAVELLERS 2
#define HALF 2 /* words; a message takes one or both */

/* Addresses. Those of a direction go by its sender. */
#define BELL(rank) (rank)
#define RELEASED(rank) (2 + (rank))
#define SEQUENCE(rank, count) (4 + (rank) * CELLS + (count) % CELLS)
#define ATOMICS (4 + 2 * CELLS)
#define HEADER(rank, count) (SEQUENCE(rank, count) + 2 * CELLS)
#define TINY(rank, count) (SEQUENCE(rank, count) + 4 * CELLS)
#define STAGE (4 + 6 * CELLS)
#define HOME(rank, n) (STAGE + TRAVELLERS + 2 * (rank) + (n))
#define POOL_AT(rank, offset) (STAGE + 2 * HALF * (rank) + (offset))
#if defined(SLOTS) || defined(POOL)
#define WORDS (STAGE + 4 * HALF)
#else
#define WORDS STAGE
#endif
#define THREADS 2

#include "memory.pml"
#include "bell.pml"

#define peer (1 - me)
#define payload_of(rank, count) (1 + 2 * (count) + (rank))
#ifdef SLOTS
#define travels(address) (address < STAGE + TRAVELLERS)
#else
#define travels(address) false
#endif

/* A header is 16 * place + released. Place 1 is the cell itself, and 0 is nowhere. */
#define place_of(address) (address < STAGE -> 1 : address - STAGE + 2)
#define address_of(place) (place == 1 -> TINY(peer, released) : STAGE + place - 2)

mtype = { ONE_WAY, BOTH_WAYS, ANSWERED };
mtype kind[ROUNDS]; /* chosen by the first rank to reach the round, as is its first sender */
bit starter[ROUNDS];
bool unreleased[WORDS]; /* for the assertions only */

inline ring_peer() {
#ifdef POLL
    skip
#else
    ring(BELL(peer))
#endif
}

/* reader_has_released, until it is true */
inline await_released(count) {
    if
    :: known_released < count ->
        await(BELL(me), RELEASED(me), count);
        d_step { known_released = got; got = 0 }
    :: else
    fi
}

inline reserve_slot() {
    if
    :: answer && travels(peeked) -> reserved = peeked; answering = true
    :: !(answer && travels(peeked)) && held_count -> reserved = STAGE + held[held_count - 1]
    :: else ->
        side = busy_until[1] < busy_until[0];
#ifndef REUSE_UNCHECKED
        await_released(busy_until[side]);
#endif
        reserved = HOME(me, side)
    fi
}

/* `side` is the half that is being filled. A message of two words is checked by its first. */
inline reserve_in_pool() {
    if :: size = 1 :: size = HALF fi;
    if
    :: used + size > HALF ->
#ifndef REUSE_UNCHECKED
        await_released(busy_until[1 - side]);
#endif
        side = 1 - side; used = 0
    :: used && used + size <= HALF && memory[RELEASED(me)] >= busy_until[1 - side] ->
        await_released(busy_until[1 - side]); /* an early change, which never waits */
        side = 1 - side; used = 0
    :: used + size <= HALF
    fi;
    reserved = POOL_AT(me, side * HALF + used);
    used = used + size; size = 0
}

inline reserve_and_write() {
#ifndef CELL_UNCHECKED
    await_released(posted + 1 - CELLS);
#endif
#if defined(SLOTS)
    reserve_slot();
#elif defined(POOL)
    reserve_in_pool();
#else
    reserved = TINY(me, posted);
#endif
    atomic {
        assert(answering || !unreleased[reserved]);
        store_plain(reserved, payload_of(me, posted))
    }
}

inline post() {
    atomic {
        assert(!unreleased[HEADER(me, posted)]);
        unreleased[HEADER(me, posted)] = true;
        unreleased[reserved] = true;
#ifdef HEADER_OVERSTATES
        store_plain(HEADER(me, posted), 16 * place_of(reserved) + released + 1);
#else
        store_plain(HEADER(me, posted), 16 * place_of(reserved) + released);
#endif
#ifdef PUBLISH_WITHOUT_RELEASE
        store_plain(SEQUENCE(me, posted), posted + 1);
#else
        store_release(SEQUENCE(me, posted), posted + 1);
#endif
        posted++;
        if
        :: answering || reserved < STAGE -> answering = false
        :: !answering && travels(reserved) -> held[0] = reserved == STAGE; held_count--
        :: else -> busy_until[side] = posted
        fi;
        reserved = 0
    }
    ring_peer()
}

inline peek() {
    begin_reading();
    await(BELL(me), SEQUENCE(peer, released), released + 1);
    atomic {
        assert(got == released + 1);
        load_plain(HEADER(peer, released), got);
        assert(got >= 16);
        peeked = address_of(got / 16);
        got = (got - known_released) & 15; /* the news in shm_accept */
        known_released = known_released + (got <= posted - known_released -> got : 0);
        load_plain(peeked, got);
        assert(got == payload_of(peer, released));
        end_reading();
        got = 0;
        /* Forgetting what has been read merges states. */
        memory[peeked] = 0; memory[HEADER(peer, released)] = 0
    }
}

inline release() {
    atomic {
        store_release(RELEASED(peer), released + 1);
        unreleased[peeked] = false;
        unreleased[HEADER(peer, released)] = false;
        if
#ifdef KEEP_ANSWERED_SLOT
        :: travels(peeked) ->
#else
        :: travels(peeked) && !answering ->
#endif
            assert(held_count < TRAVELLERS);
            held[held_count] = peeked - STAGE; held_count++
        :: else
        fi;
        released++;
        peeked = 0
    }
#ifndef RELEASE_WITHOUT_RING
    ring_peer()
#endif
}

active [THREADS] proctype rank() {
    BELL_LOCALS;
    byte round, posted, released, known_released, reserved, peeked, used, size;
    byte held_count = 1, busy_until[2]; /* of the home slots, or of the halves */
    bit held[TRAVELLERS] = me, side, answering, answer, sends, receives;

    do
    :: atomic {
            round < ROUNDS;
            got = kind[round];
            if
            :: !got && round < STREAMED -> got = ONE_WAY
            :: !got && round >= STREAMED ->
                if
                :: got = ONE_WAY; starter[round] = 0
                :: round > 0 -> got = ONE_WAY; starter[round] = 1 /* by symmetry, not at first */
                :: got = BOTH_WAYS
#ifdef SLOTS
                :: got = ANSWERED; starter[round] = 0
                :: round > 0 -> got = ANSWERED; starter[round] = 1
#endif
                fi
            :: else
            fi;
            answer = got == ANSWERED && starter[round] != me;
            sends = got != ONE_WAY || starter[round] == me;
            receives = !answer && (got != ONE_WAY || !sends);
            if
            :: kind[round] -> kind[round] = 0; starter[round] = 0
            :: else -> kind[round] = got
            fi;
            got = 0;
            round++
        }
        if
        :: answer -> peek(); reserve_and_write(); release(); post()
        :: !answer && sends -> reserve_and_write(); post()
        :: else
        fi;
        if :: receives -> peek(); release() :: else fi
    :: round == ROUNDS -> break
    od
}

MEMORY_PROCESS
