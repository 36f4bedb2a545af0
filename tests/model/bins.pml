/* The protocol of src/heap/cache/bin.h, cache.c and idle.c, for one bin and without a double free.
 *
 * The owner allocates, frees and ages its bin without end, and may stall anywhere. A taker closes the cache,
 * takes its slots and zeroes its stack, as often as it likes. Each step makes at most one access that others
 * can race with.
 *
 *   Each slot is in exactly one place: live, in the bin, in hand or in its span. That is checked in full
 *   whenever the owner is between calls and the lock is free, and for one slot whenever it changes hands.
 *   Nobody follows a zeroed entry, and `top` stays within the stack.
 *
 * The owner's stores of an entry and of `top` wait in a buffer, in order, while it loads the mark and goes
 * on. Assumed: those that are in the buffer when the cache is closed leave it before the grace period ends.
 *
 * An entry is one word here, and the spans are a set; slots.pml has the tokens, which would only hide a slot
 * that is given twice. Each BUG_ removes a step. */

#define SLOTS 3
#define DEPTH 2
#define TOP DEPTH /* memory[] is the stack, and then `top` */
#define NOWHERE 255

mtype = {OPEN, CLOSED, TAKEN, LIVE, IN_SPAN, CACHED};

byte memory[DEPTH + 1]; /* slots count from 1, so a zeroed entry is none */
byte limit, taken_to, in_hand, hand_place = NOWHERE;
mtype mark = TAKEN;
bool locked;

chan buffer = [3] of {byte, byte};
byte own_top;      /* `top` as the owner sees it: no other thread writes it */
byte before_close; /* how many of the buffered stores are older than the closing */

/* What only the properties know. CACHED is in the bin or in hand. */
mtype where[SLOTS + 1] = IN_SPAN;

#define IS_AT(place, slot) (mark != TAKEN && place < own_top && memory[place] == slot)
#define IS_IN_ONE_PLACE(slot) (IS_AT(0, slot) + IS_AT(1, slot) == (where[slot] == CACHED))
#define PICK(place, then) \
    if :: d_step { where[1] == place -> slot = 1; then } :: d_step { where[2] == place -> slot = 2; then } \
       :: d_step { where[3] == place -> slot = 3; then } fi

inline hand_over(which, to) { d_step { assert(which != 0 && where[which] == CACHED); where[which] = to } }

/* Under the lock the taker reads nothing, and the unlock comes after these stores. */
inline set_top(value) { d_step { own_top = value; memory[TOP] = own_top } }

/* gh_bin_move_top. */
inline move_top(top) {
#ifdef BUG_MARK_BEFORE_TOP
    ok = mark == OPEN;
#endif
    d_step { buffer!TOP, top; own_top = top };
#ifndef BUG_MARK_BEFORE_TOP
    ok = mark == OPEN;
#endif
    d_step { if :: !ok -> in_hand = slot; hand_place = place :: else fi }
}

/* gh_bin_pop. Waiting for a buffered entry stands in for reading it from the buffer. */
inline pop() {
    d_step { own_top > 0 -> place = own_top - 1 };
#ifdef BUG_READ_AFTER_MOVING
    move_top(place);
    d_step { !(buffer??[eval(place), _]) -> slot = memory[place] };
#else
    d_step { !(buffer??[eval(place), _]) -> slot = memory[place] };
    move_top(place);
#endif
    if :: ok -> hand_over(slot, LIVE) :: else fi
}

/* gh_cache_enter and gh_cache_open. Taking a lock empties the buffer. */
inline enter() {
    atomic { !locked && empty(buffer) -> locked = true };
    if
    :: mark == TAKEN ->
       if
#if defined(BUG_NO_SLOT_IN_HAND)
       :: false
#elif defined(BUG_IGNORE_TAKEN_TO)
       :: hand_place != NOWHERE -> hand_over(in_hand, IN_SPAN)
#elif defined(BUG_NO_COPY_IN_HAND)
       :: hand_place != NOWHERE && hand_place >= taken_to -> hand_over(memory[hand_place], IN_SPAN)
#else
       :: hand_place != NOWHERE && hand_place >= taken_to -> hand_over(in_hand, IN_SPAN)
#endif
       :: else
       fi;
       set_top(0); limit = 0
#ifndef BUG_NO_PUTTING_BACK
    :: mark != TAKEN && hand_place != NOWHERE -> set_top(hand_place + 1)
#endif
    :: else
    fi;
    d_step { hand_place = NOWHERE; in_hand = 0; mark = OPEN }
}

inline flush_oldest() {
    d_step { hand_over(memory[0], IN_SPAN); memory[0] = memory[1]; set_top(own_top - 1) }
}

inline grow() { if :: limit < DEPTH -> limit++ :: skip fi }

/* pop_or_refill. A refill may find no memory. */
inline allocate_locked() {
    if
    :: own_top == 0 ->
       grow();
       do
       :: own_top == 0 || own_top < limit ->
          if :: PICK(IN_SPAN, where[slot] = CACHED; memory[own_top] = slot; set_top(own_top + 1)) :: break fi
       :: else -> break
       od
    :: else
    fi;
    if :: own_top > 0 -> set_top(own_top - 1); hand_over(memory[own_top], LIVE) :: else fi
}

/* gh_cache_put. */
inline free_locked() {
    if :: own_top >= limit -> grow() :: else fi;
    if
    :: limit == 0 -> hand_over(slot, IN_SPAN)
    :: else ->
       if :: own_top >= limit -> flush_oldest() :: else fi;
       d_step { memory[own_top] = slot; set_top(own_top + 1) }
    fi
}

active proctype owner() {
    byte slot, place;
    bool ok;
    do
    :: if
       :: pop(); if :: ok :: else -> enter(); allocate_locked(); locked = false fi
       :: enter(); allocate_locked(); locked = false
       :: PICK(LIVE, where[slot] = CACHED; place = own_top);
          if
          :: place < limit -> /* gh_fast_free, and then gh_release_tick */
             buffer!place, slot;
             move_top(place + 1);
             if :: ok :: else -> enter(); locked = false fi
          :: enter(); free_locked(); locked = false
          fi
       :: enter(); /* gh_cache_age */
          do :: own_top > 0 -> flush_oldest() :: else -> break od;
          atomic { limit = 0; locked = false }
       fi;
       d_step { slot = 0; place = 0; ok = false; assert(own_top <= DEPTH) }
    :: d_step {
           !locked && empty(buffer) -> assert(IS_IN_ONE_PLACE(1) && IS_IN_ONE_PLACE(2) && IS_IN_ONE_PLACE(3))
       }
    od
}

active proctype processor() {
    byte at, value;
end:
    do
    :: d_step {
           buffer?at, value; memory[at] = value;
           before_close = before_close - (before_close > 0); at = 0; value = 0
       }
    od
}

#ifdef BUG_NO_GRACE_PERIOD
#define GRACE_IS_OVER true
#else
#define GRACE_IS_OVER (before_close == 0)
#endif

/* close_cache, and take with gh_cache_take_all and gh_cache_drop_stacks. */
active proctype taker() {
    byte place;
    do
    :: d_step { !locked && mark == OPEN -> mark = CLOSED; before_close = len(buffer) }
    :: d_step { !locked && (mark == TAKEN || mark == CLOSED && GRACE_IS_OVER) -> locked = true };
       if
       :: mark == CLOSED ->
          taken_to = memory[TOP];
          do :: place < taken_to -> hand_over(memory[place], IN_SPAN); place++ :: else -> break od;
          atomic { mark = TAKEN; place = 0 }
       :: else
       fi;
       /* The first stacks share a page with the cache itself, and are not dropped. */
       if :: memory[0] = 0; memory[1] = 0 :: skip fi;
       locked = false
    od
}
