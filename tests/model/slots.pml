/* The protocol of src/heap/spans/slot.h and shard.c, for two threads that each have a cache.
 *
 * Each thread, in any order and without end, allocates, frees anyone's block, refills its bin, and flushes
 * its own bin or takes from the other's. When the first span has ended a second starts, with the same array
 * of states, the same unit, or both. Each step makes at most one access that others can race with.
 *
 *   No two live blocks overlap, no slot of an ended span is handed out, and no span ends under a live block.
 *   No free is reported. Between calls each slot is in one place, the count is exact, and no span is empty.
 *
 * With DOUBLE_FREE one block is freed by both threads at once, and only the first line must hold. A run is
 * then over at a report, or when the slot is allocated again before one of the two frees has written: that
 * one is a "second free after the address was handed out again".
 *
 * Each BUG_ removes a step. Assumed: the random bits of different spans' stamps differ, and so do the tokens of
 * any two pairs of span and cache; a version does not come round during one free.
 *
 * A correct program needs nothing more. A double free also needs two things that the code does not enforce,
 * and docs/guarantees.md says so. That no load passes a store: each REORDER_ lets one. And that no cache is
 * taken while its thread is stalled inside the pop of that very slot: TAKE_DURING_POP allows it.
 *
 * A bin is a bag here; bins.pml has the stack. There is one shard, and a span is one group in one unit. */

#define SLOTS 2
#define NOBODY 2

/* A slot's number, from 0 to 3, tells its span. It stands for a gh_cached, whose token is its cache's. */
#define NO_SLOT 4
#define SPAN(slot) ((slot) / SLOTS)
#define UNIT(slot) (SPAN(slot) * other_unit)
#define STATE(slot) states[SPAN(slot) * other_array * SLOTS + (slot) % SLOTS]
#define BLOCK(slot) live[UNIT(slot) * SLOTS + (slot) % SLOTS]
#define CACHED(cache, slot) bins[(cache) * 2 * SLOTS + (slot)]
#define LIVE 1
#define TOKEN(cache, slot) (2 + 2 * SPAN(slot) + (cache))
#define TICKET_IS_GOOD(slot) (!ended && SPAN(slot) == span)
#define FIRST (span * SLOTS)
#define ZEROES ((STATE(FIRST) == 0) + (STATE(FIRST + 1) == 0))
#define PLACES(slot) (BLOCK(slot) + CACHED(0, slot) + CACHED(1, slot) + (STATE(slot) == 0))
#define BIN_IS_EMPTY (CACHED(me, 0) + CACHED(me, 1) + CACHED(me, 2) + CACHED(me, 3) == 0)
#define PICK(condition, then) \
    if :: d_step { condition(0) -> slot = 0; then } :: d_step { condition(1) -> slot = 1; then } \
       :: d_step { condition(2) -> slot = 2; then } :: d_step { condition(3) -> slot = 3; then } fi

byte states[2 * SLOTS], bins[4 * SLOTS];
bit span, other_unit, other_array; /* the newest span, and where the second differs from the first */
bool ended, open_group, locked;
byte free_slots;
bool same_stamp[2];        /* the stamp is still what this thread's free read */
byte flushing = NOBODY;    /* whose cache is locked for a flush */
byte popping[2] = NO_SLOT; /* the entry just above the top, while its pop is unfinished */

/* What only the properties know. */
bool live[2 * SLOTS], is_over, has_doubled;
byte freeing[2] = NO_SLOT; /* from the call to the write of the token */
byte calls;

#ifdef DOUBLE_FREE
#define MAY_DOUBLE (!has_doubled)
#else
#define MAY_DOUBLE false
#endif

inline report() { d_step { assert(has_doubled); is_over = true } }

inline move_version() { d_step { same_stamp[0] = false; same_stamp[1] = false } }

/* gh_slot_claim. It sets `ok`. */
inline claim() {
#ifdef REORDER_CLAIM
    ok = same_stamp[me];
    d_step { STATE(slot) = TOKEN(me, slot); freeing[me] = NO_SLOT; same_stamp[me] = false }
#else
    d_step { STATE(slot) = TOKEN(me, slot); freeing[me] = NO_SLOT };
    d_step { ok = same_stamp[me]; same_stamp[me] = false }
#endif
}

/* gh_spans_confirm. Only its load of the state can race, so one step holds the lock. */
inline confirm() {
#if defined(BUG_NO_VERSION_CHECK)
    ok = true
#elif defined(BUG_CONFIRM_ANY_SPAN)
    d_step { !locked -> ok = STATE(slot) == TOKEN(me, slot) }
#elif defined(BUG_CONFIRM_UNLOCKED)
    ok = TICKET_IS_GOOD(slot) && STATE(slot) == TOKEN(me, slot)
#else
    d_step { !locked -> ok = TICKET_IS_GOOD(slot) && STATE(slot) == TOKEN(me, slot) }
#endif
}

/* gh_slot_find, and then gh_fast_free with gh_heap_finish_free, or free_slot. The first step reads the stamp.
 * The canary fails the check of a block of another span. */
#define MAY_FREE(slot) (TICKET_IS_GOOD(slot) && BLOCK(slot) || freeing[1 - me] == slot && MAY_DOUBLE)
inline free() {
    PICK(MAY_FREE, calls++; has_doubled = has_doubled || !BLOCK(slot); BLOCK(slot) = false;
                   freeing[me] = slot; same_stamp[me] = true);
    if :: STATE(slot) == LIVE && TICKET_IS_GOOD(slot) :: else -> report() fi;
    claim();
    if :: ok :: else -> confirm() fi;
    if :: d_step { ok && flushing != me -> CACHED(me, slot)++ } :: !ok -> report() fi
}

/* gh_bin_pop. */
#define MAY_POP(slot) (CACHED(me, slot) && flushing != me)
inline allocate() {
    PICK(MAY_POP, calls++; CACHED(me, slot)--; popping[me] = slot);
    d_step {
#ifdef BUG_NO_TOKEN_CHECK
        ok = true;
#else
        ok = STATE(slot) == TOKEN(me, slot);
#endif
        is_over = ok && freeing[1 - me] == slot
    };
    d_step {
        if
        :: ok -> assert(TICKET_IS_GOOD(slot) && !BLOCK(slot)); STATE(slot) = LIVE; BLOCK(slot) = true
        :: else
        fi;
        popping[me] = NO_SLOT
    }
}

/* gh_spans_take and take_slots, with gh_span_create, which does not clear the array. */
inline refill() {
    atomic {
        !locked && BIN_IS_EMPTY && (ended -> span == 0 : open_group) -> locked = true; calls++;
        if
        :: ended ->
           if :: other_unit = 1 :: other_array = 1 :: skip fi;
           span = 1; ended = false; free_slots = SLOTS; open_group = true
        :: else
        fi
    };
    move_version();
    mask = (STATE(FIRST) == 0) + 2 * (STATE(FIRST + 1) == 0);
    do
    :: d_step {
           mask -> slot = FIRST + !(mask & 1); mask = mask & (mask - 1);
           STATE(slot) = TOKEN(me, slot); CACHED(me, slot)++; free_slots = free_slots - (free_slots > 0)
       };
       if :: mask -> break :: skip fi
    :: d_step { !mask -> open_group = false; free_slots = 0 }; break
    od;
    atomic { locked = false; mask = 0 }
}

/* review and gh_span_end_if_empty. */
inline review() {
    if
    :: free_slots >= SLOTS ->
#ifndef BUG_TRUST_THE_COUNT
       free_slots = STATE(FIRST) == 0;
       free_slots = free_slots + (STATE(FIRST + 1) == 0);
#endif
       if
       :: free_slots >= SLOTS ->
          d_step { assert(!BLOCK(FIRST) && !BLOCK(FIRST + 1)); ended = true; move_version() }
       :: else
       fi
    :: else
    fi
}

/* gh_spans_give and put_slots, which checks only the first ticket of those in one unit. */
#ifdef TAKE_DURING_POP
#define MAY_GIVE(cache, slot) CACHED(cache, slot)
#else
#define MAY_GIVE(cache, slot) (CACHED(cache, slot) && popping[cache] != slot)
#endif
#define MAY_FLUSH(slot) (!locked && MAY_GIVE(me, slot))
#define MAY_TAKE(slot) (!locked && MAY_GIVE(1 - me, slot))
#define MAY_FOLLOW(slot) (MAY_GIVE(flushing, slot) && UNIT(slot) == UNIT(FIRST))
inline give() {
    if
    :: TICKET_IS_GOOD(slot) ->
#ifndef REORDER_FLUSH
       move_version();
#endif
       do
       :: ok = STATE(slot) == TOKEN(flushing, slot);
#ifdef REORDER_FLUSH
          move_version();
#endif
          d_step { if :: ok -> STATE(slot) = 0; free_slots++; open_group = true :: else fi; ok = false };
          if :: PICK(MAY_FOLLOW, CACHED(flushing, slot)--) :: slot = 0; break fi
       od;
#ifndef BUG_NO_REVIEW
       review()
#endif
    :: else
    fi;
    atomic { locked = false; flushing = NOBODY }
}

proctype thread(bit me) provided (!is_over) {
    byte slot, mask;
    bool ok;
    do
    :: if
       :: free()
       :: allocate()
       :: refill()
       :: PICK(MAY_FLUSH, calls++; locked = true; flushing = me; CACHED(me, slot)--); give()
       :: PICK(MAY_TAKE, calls++; locked = true; flushing = 1 - me; CACHED(1 - me, slot)--); give()
       fi;
       d_step {
           calls--; slot = 0; ok = false;
           assert(calls || has_doubled || ended ||
                  PLACES(FIRST) == 1 && PLACES(FIRST + 1) == 1 && free_slots == ZEROES && ZEROES < SLOTS &&
                  open_group == (ZEROES > 0))
       }
    od
}

init {
    d_step { states[0] = LIVE; states[1] = LIVE; live[0] = true; live[1] = true };
    atomic { run thread(0); run thread(1) }
}
